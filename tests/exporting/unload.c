/* unload LIBRARY WEIGHTS: closes the library while its workers spin, and while they sleep. */
#include "calls.h"

#include <dlfcn.h>
#include <sys/wait.h>

int main(int argc, char **argv) {
  static result out;
  assert(argc == 3);
  for (int round = 0; round < 6; round++) {
    net_status (*load)(const char *, int, net_model **);
    runner *run;
    net_model *model;
    void *library = dlopen(argv[1], RTLD_NOW);
    assert(library);
    *(void **)&load = dlsym(library, "net_load");
    *(void **)&run = dlsym(library, "net_run");
    assert(load(argv[2], 4, &model) == NET_SUCCESS);
    assert(call(run, model, MOST_BATCH, 0, &out) == NET_SUCCESS);
    assert(thread_count() == 4);
    usleep(round % 2 * 20000);
    assert(dlclose(library) == 0 && !dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD));
    await_being_alone();

    int status; /* the hook for forks went with the library */
    if (fork() == 0) _exit(0);
    assert(wait(&status) > 0 && status == 0);
  }
  puts("done");
  return 0;
}
