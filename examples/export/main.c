/* Calls nearest.fg from C. docs/export.md has the commands that build it. */
#include <stdio.h>
#include <stdlib.h>

#include "nearest.h"

static void check(nearest_status status) {
  if (status != NEAREST_SUCCESS) {
    fprintf(stderr, "error: %s\n", nearest_last_error());
    exit(1);
  }
}

int main(int argc, char **argv) {
  static const float points[] = {0, 0, 10, 0, 0, 10};
  static const float queries[] = {3, 4, 10, 2};
  if (argc != 2) {
    fprintf(stderr, "usage: %s nearest.weights\n", argv[0]);
    return 2;
  }

  nearest_model *model;
  check(nearest_load(argv[1], 0, &model));

  nearest_dims dims = {.n = 3, .m = 2};
  nearest_shapes shapes;
  check(nearest_get_shapes(&dims, &shapes));

  nearest_inputs inputs = {.points = points, .queries = queries};
  nearest_outputs outputs = {
      .point = malloc(shapes.outputs.point.bytes),
      .distance = malloc(shapes.outputs.distance.bytes),
  };
  check(nearest_run(model, &dims, &inputs, &outputs));
  for (int i = 0; i < dims.m; i++)
    printf("query %d is %g from point %d\n", i, outputs.distance[i], (int)outputs.point[i]);

  free(outputs.point);
  free(outputs.distance);
  nearest_free(model);
  return 0;
}
