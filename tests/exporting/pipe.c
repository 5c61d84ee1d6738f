/* pipe WEIGHTS THREADS [BATCH SEQ]...: for each pair, reads the inputs and writes the outputs. */
#include <stdio.h>
#include <stdlib.h>

#include "net.h"

static void check(net_status status) {
  if (status) {
    fputs(net_last_error(), stderr);
    exit(status);
  }
}

static void *read_tensor(net_shape shape) {
  void *data = shape.bytes ? malloc(shape.bytes) : NULL;
  if (data && fread(data, 1, shape.bytes, stdin) != shape.bytes) abort();
  return data;
}

static void write_tensor(void *data, net_shape shape) {
  fwrite(shape.extents, sizeof *shape.extents, shape.rank, stdout);
  fwrite(data, 1, shape.bytes, stdout);
  free(data);
}

int main(int argc, char **argv) {
  net_model *model;
  check(net_load(argv[1], atoi(argv[2]), &model));
  for (int i = 3; i < argc; i += 2) {
    net_dims dims = {.batch = atoll(argv[i]), .seq = atoll(argv[i + 1])};
    net_shapes shapes;
    check(net_get_shapes(&dims, &shapes));
    int64_t *ids = read_tensor(shapes.inputs.ids);
    float *scale = read_tensor(shapes.inputs.scale);
    bool *keep = read_tensor(shapes.inputs.keep);
    net_inputs inputs = {.ids = ids, .scale = scale, .keep = keep};
    net_outputs outputs = {.y = calloc(shapes.outputs.y.elements, sizeof *outputs.y),
                           .top = calloc(shapes.outputs.top.elements, sizeof *outputs.top)};
    check(net_run(model, &dims, &inputs, &outputs));
    write_tensor(outputs.y, shapes.outputs.y);
    write_tensor(outputs.top, shapes.outputs.top);
    free(ids);
    free(scale);
    free(keep);
  }
  net_free(model);
  return 0;
}
