/* cores WEIGHTS CORES: prints the default number of threads. It is linked with --wrap, so that the
 * machine has that many cores, and its /proc and /sys are in the current folder. */
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static int cores;

FILE *__real_fopen(const char *, const char *);
FILE *__wrap_fopen(const char *path, const char *mode) {
  return __real_fopen(path + (path[0] == '/'), mode);
}

int __wrap_sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *mask) {
  CPU_ZERO_S(bytes, mask);
  for (int i = 0; i < cores; i++) CPU_SET_S(2 * i, bytes, mask);
  return process;
}

int main(int argc, char **argv) {
  net_model *model;
  cores = atoi(argv[argc - 1]);
  if (net_load(argv[1], 0, &model)) return 1;
  printf("%d", net_threads(model));
  return 0;
}
