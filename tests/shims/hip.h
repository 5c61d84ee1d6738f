// What HIP C++ adds to CUDA's. That a text uses nothing that HIP lacks is for hiprtc to tell.
#pragma once
#include "cuda.h"

#define warpSize int(emu::wavefront_lanes)

template <class T> inline T __shfl_xor(T value, int flipped) {
  emu::u64 word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  word = emu::exchange_in_wavefront(word, threadIdx.x % warpSize ^ flipped);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}
