/* service WEIGHTS SCENARIO. It is linked with --wrap for posix_memalign and pthread_create. */
#include "calls.h"

#include <errno.h>
#include <pthread.h>
#include <sys/wait.h>

static net_model *model;
static const char *weights;
static result expected[MOST_BATCH + 1];
static int allocations, allocations_left = -1, refuse_threads, stop;

int __real_posix_memalign(void **, size_t, size_t);
int __wrap_posix_memalign(void **block, size_t alignment, size_t bytes) {
  __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED);
  if (allocations_left >= 0 && allocations_left-- == 0) return ENOMEM;
  return __real_posix_memalign(block, alignment, bytes);
}

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *id, const pthread_attr_t *how, void *(*f)(void *), void *x) {
  if (!refuse_threads || refuse_threads++ % 2) return __real_pthread_create(id, how, f, x);
  memset(id, 0xff, sizeof *id);
  return EAGAIN;
}

static void call_and_compare(net_model *which, int batch) {
  result out;
  assert(call(net_run, which, batch, 0, &out) == NET_SUCCESS);
  assert(memcmp(&out, &expected[batch], sizeof out) == 0);
}

static void *serve(void *seed) {
  result out;
  assert(*net_last_error() == 0);
  for (size_t i = 0; i < 40 || !__atomic_load_n(&stop, __ATOMIC_RELAXED); i++) {
    call_and_compare(model, 1 + (7 * i + (size_t)seed) % MOST_BATCH);
    if (i % 8 == 0) assert(call(net_run, model, 5, 49, &out) == NET_ERROR_DATA);
  }
  return NULL;
}

static void while_serving(void (*action)(void)) {
  pthread_t threads[6];
  for (size_t i = 0; i < 6; i++) assert(pthread_create(&threads[i], NULL, serve, (void *)i) == 0);
  for (int i = 0; i < 10; i++) action();
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  for (size_t i = 0; i < 6; i++) pthread_join(threads[i], NULL);
  assert(*net_last_error() == 0);
}

static void use_another_model(void) {
  net_model *other;
  assert(net_load(weights, 3, &other) == NET_SUCCESS);
  call_and_compare(other, MOST_BATCH);
  net_free(other);
}

static void use_a_child(void) {
  int status;
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    call_and_compare(model, MOST_BATCH);
    assert(thread_count() == 4);
    net_free(model);
    exit(0);
  }
  assert(waitpid(child, &status, 0) == child && status == 0);
}

static void repeat_sizes(void) {
  call_and_compare(model, MOST_BATCH);
  int before = allocations;
  for (int batch = MOST_BATCH; batch > 0; batch--) call_and_compare(model, batch);
  assert(before > 0 && allocations == before);
}

/* Fails the first allocation, then the second, and so on until all of them have had their turn. */
static void run_out_of_memory(void) {
  int turn = 0;
  for (net_status status = NET_ERROR_MEMORY; status; turn++) {
    net_model *other;
    net_dims dims = {.batch = 1, .seq = 1};
    net_shapes shapes;
    result out;
    allocations_left = turn;
    status = net_load(weights, 2, &other);
    assert(!status == !!other);
    if (!status) status = net_get_shapes(&dims, &shapes);
    if (!status) status = call(net_run, other, 2, 0, &out);
    if (!status) status = call(net_run, other, MOST_BATCH, 0, &out);
    allocations_left = -1;
    assert(!status || (status == NET_ERROR_MEMORY && strstr(net_last_error(), "out of memory")));
    if (other) call_and_compare(other, MOST_BATCH);
    net_free(other);
  }
  assert(turn > 5);
}

int main(int argc, char **argv) {
  assert(argc == 3 && net_load(weights = argv[1], 1, &model) == NET_SUCCESS);
  for (int batch = 1; batch <= MOST_BATCH; batch++)
    assert(call(net_run, model, batch, 0, &expected[batch]) == NET_SUCCESS);
  assert(thread_count() == 1);
  net_free(model);

  assert(net_load(weights, 4, &model) == NET_SUCCESS);
  if (strcmp(argv[2], "threads") == 0) while_serving(use_another_model);
  else if (strcmp(argv[2], "fork") == 0) while_serving(use_a_child);
  else if (strcmp(argv[2], "repeats") == 0) repeat_sizes();
  else if (strcmp(argv[2], "no_memory") == 0) run_out_of_memory();
  else if (strcmp(argv[2], "no_threads") == 0) refuse_threads = 1, repeat_sizes();
  else abort();
  net_free(model);
  await_being_alone();
  puts("done");
  return 0;
}
