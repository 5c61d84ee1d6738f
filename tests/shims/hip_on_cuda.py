"""Runs HIP C++ on a CUDA device, where its threads are really concurrent."""

_PRELUDE = """\
#define __shfl_xor(value, distance) __shfl_xor_sync(0xffffffffu, value, distance)
#define __builtin_bit_cast(type, value) type##_from_bits(value)
#define _Float16 Half
struct Half {
  unsigned short bits;
  __device__ Half() {}
  __device__ explicit Half(float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); }
  __device__ explicit operator float() const {
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
  }
};
static __device__ Half _Float16_from_bits(unsigned short x) { Half y; y.bits = x; return y; }
static __device__ unsigned short ushort_from_bits(Half x) { return x.bits; }
// NVIDIA's f32 pow misses our bound.
#define pow(x, y) pow((double)(x), (double)(y))
"""


class HipOnCuda:
    """Enough of a device for `isolated_runner`, which sets all of a kernel's arguments at once."""

    def __init__(self, device):
        self._device = device

    def __getattr__(self, name):
        return getattr(self._device, name)

    @staticmethod
    def translated(text):
        return _PRELUDE + text

    def build(self, text, wide):
        return self._device.build(self.translated(text), wide)

    def set_arguments(self, arguments):
        first_task = arguments[0][0], len(arguments), bytes(8)
        self._device.set_arguments([*arguments, first_task])
