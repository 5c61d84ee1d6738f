/* Runs the launches of a plan, one task after another. Compile with -DLAUNCHES=symbol,symbol,...

   Standard input is an image of all memory, which goes to standard output once the kernels have
   run. It starts with 64-bit words, in which every address is an offset into the image:

     the image's size, the status, the address of the dimensions, the address of scratch,
     and for each launch: its tasks, the number of its buffers, and their addresses. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef void kernel(void **buffers, const int64_t *dims, int64_t task, void *scratch,
                    int32_t *status, int64_t previous);
kernel LAUNCHES;
static kernel *const launches[] = {LAUNCHES};

int main(void) {
  int64_t size;
  if (fread(&size, sizeof size, 1, stdin) != 1) return 1;
  char *image = aligned_alloc(64, size);
  if (fread(image + sizeof size, size - sizeof size, 1, stdin) != 1) return 1;

  int64_t *word = (int64_t *)image + 1;
  int32_t *status = (int32_t *)word++;
  const int64_t *dims = (int64_t *)(image + *word++);
  void *scratch = image + *word++;
  for (size_t i = 0; i < sizeof launches / sizeof *launches && !*status; i++) {
    int64_t tasks = *word++, count = *word++;
    void *buffers[count];
    for (int64_t k = 0; k < count; k++) buffers[k] = image + *word++;
    for (int64_t task = 0; task < tasks; task++)
      launches[i](buffers, dims, task, scratch, status, task - 1);
  }
  return fwrite(image, size, 1, stdout) != 1;
}
