/* Calls of the tests' model that need no input from outside. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "net.h"

enum { MOST_BATCH = 24, SEQ = 33, WIDTH = 37 };

typedef struct {
  float y[MOST_BATCH * SEQ * WIDTH];
  uint16_t top[MOST_BATCH * WIDTH];
} result;

typedef net_status runner(net_model *, const net_dims *, const net_inputs *, const net_outputs *);

static net_status call(runner *run, net_model *model, int batch, int first_id, result *out) {
  int64_t ids[MOST_BATCH * SEQ];
  float scale[MOST_BATCH];
  bool keep[SEQ];
  for (int i = 0; i < batch * SEQ; i++) ids[i] = first_id + i % 41;
  for (int i = 0; i < batch; i++) scale[i] = 1.0f / (i + 1);
  for (int i = 0; i < SEQ; i++) keep[i] = i % 3;
  net_dims dims = {.batch = batch, .seq = SEQ};
  net_inputs inputs = {.ids = ids, .scale = scale, .keep = keep};
  net_outputs outputs = {.y = out->y, .top = out->top};
  memset(out, 0, sizeof *out);
  return run(model, &dims, &inputs, &outputs);
}

static int thread_count(void) {
  int count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *each; (each = readdir(tasks));) count += each->d_name[0] != '.';
  closedir(tasks);
  return count;
}

/* A thread stays listed for a moment after it is joined. */
static void await_being_alone(void) {
  while (thread_count() > 1) usleep(1000);
}
