/* The model '${graph}', as `fusec export` wrote it. It goes with lib${name}.so or lib${name}.a,
 * and ${name}.weights, from the same export.
 *
 * System: ${triple}
 * Instruction sets: ${features}
 */
#ifndef FUSEC_EXPORT_${name}_H
#define FUSEC_EXPORT_${name}_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The named dimensions of one call. Each is zero or more.${requirements} */
typedef struct ${name}_dims {
${dims}
} ${name}_dims;

/* Tensors are contiguous and row-major. An empty one may be NULL. f16 and bf16 are their bits. */
typedef struct ${name}_inputs {
${inputs}
} ${name}_inputs;

/* The caller allocates these. None may overlap an input or another output. */
typedef struct ${name}_outputs {
${outputs}
} ${name}_outputs;

typedef struct ${name}_shape {
  size_t elements;
  size_t bytes;
  size_t rank;
  int64_t extents[${most_axes}]; /* 1 beyond the rank */
} ${name}_shape;

typedef struct ${name}_shapes {
${shapes}
} ${name}_shapes;

typedef enum ${name}_status {
  ${NAME}_SUCCESS = 0,
  ${NAME}_ERROR_ARGUMENT = 1,    /* a NULL pointer, an overlap, or a bad number of threads */
  ${NAME}_ERROR_SIZE = 2,        /* a size is negative, or does not fit in 64 bits */
  ${NAME}_ERROR_REQUIREMENT = 3, /* the model does not take these dimensions */
  ${NAME}_ERROR_DATA = 4,        /* an input holds a bad value, such as an index out of range */
  ${NAME}_ERROR_MEMORY = 5,      /* an allocation failed */
  ${NAME}_ERROR_CPU = 6,         /* this CPU lacks an instruction set */
  ${NAME}_ERROR_FILE = 7,        /* the weights file cannot be read */
  ${NAME}_ERROR_WEIGHTS = 8      /* the weights are truncated, altered or from another export */
} ${name}_status;

/* The weights, and the memory that calls reuse. */
typedef struct ${name}_model ${name}_model;

/* Reads and checks ${name}.weights. A call will use up to `threads` threads, its caller included:
 * 1 to ${most_threads}, or 0 for one on each usable core. After an error, *model is NULL. */
${name}_status ${name}_load(const char *path, int threads, ${name}_model **model);

/* The same, from the file's contents. They are copied, so they need not stay or be aligned. */
${name}_status ${name}_load_from_memory(const void *weights, size_t bytes, int threads,
    ${name}_model **model);

/* The most threads that a call uses. */
int ${name}_threads(const ${name}_model *model);

/* The shape of every input and output at these dimensions. */
${name}_status ${name}_get_shapes(const ${name}_dims *dims, ${name}_shapes *shapes);

/* Computes the outputs. Any number of threads may run one model at once, and so may the child of a
 * fork. After an error the outputs hold nothing of use, and the model still works. */
${name}_status ${name}_run(${name}_model *model, const ${name}_dims *dims,
    const ${name}_inputs *inputs, const ${name}_outputs *outputs);

/* Frees a model that no call is using, and ends the idle worker threads. NULL is ignored. */
void ${name}_free(${name}_model *model);

/* The message of this thread's latest error, or "". It is valid until the thread's next error. */
const char *${name}_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
