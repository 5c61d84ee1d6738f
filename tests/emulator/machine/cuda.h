// The part of CUDA C++ that NVRTC provides without headers.
#pragma once
#include "entry.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static  // Blocks take turns.

#define threadIdx emu::thread_index
#define blockIdx emu::block_index
#define blockDim emu::block_size
#define gridDim emu::grid_size

#define EMU_VECTORS(name, T)                                                       \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };                               \
  struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };    \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }                       \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
EMU_VECTORS(char, signed char) EMU_VECTORS(uchar, unsigned char)
EMU_VECTORS(short, short) EMU_VECTORS(ushort, unsigned short)
EMU_VECTORS(int, int) EMU_VECTORS(uint, unsigned)
EMU_VECTORS(long, long) EMU_VECTORS(ulong, unsigned long)
EMU_VECTORS(longlong, long long) EMU_VECTORS(ulonglong, unsigned long long)
EMU_VECTORS(float, float) EMU_VECTORS(double, double)

inline unsigned __float_as_uint(float x) { return emu::bits<unsigned>(x); }
inline int __float_as_int(float x) { return emu::bits<int>(x); }
inline float __uint_as_float(unsigned x) { return emu::bits<float>(x); }
inline float __int_as_float(int x) { return emu::bits<float>(x); }
inline long long __double_as_longlong(double x) { return emu::bits<long long>(x); }
inline double __longlong_as_double(long long x) { return emu::bits<double>(x); }

#define EMU_MATH(name, parameters, ...)                                                    \
  inline float name##f parameters(float) { return __builtin_##name##f(__VA_ARGS__); }      \
  inline float name parameters(float) { return __builtin_##name##f(__VA_ARGS__); }         \
  inline double name parameters(double) { return __builtin_##name(__VA_ARGS__); }
#define EMU_X(T) (T x)
#define EMU_XY(T) (T x, T y)
#define EMU_XYZ(T) (T x, T y, T z)
#define EMU_UNARY(name) EMU_MATH(name, EMU_X, x)
#define EMU_BINARY(name) EMU_MATH(name, EMU_XY, x, y)
EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(expm1) EMU_UNARY(log) EMU_UNARY(log2) EMU_UNARY(log1p)
EMU_UNARY(sin) EMU_UNARY(cos) EMU_UNARY(tan) EMU_UNARY(asin) EMU_UNARY(acos) EMU_UNARY(atan)
EMU_UNARY(sinh) EMU_UNARY(cosh) EMU_UNARY(tanh) EMU_UNARY(asinh) EMU_UNARY(acosh) EMU_UNARY(atanh)
EMU_UNARY(erf) EMU_UNARY(erfc) EMU_UNARY(sqrt) EMU_UNARY(cbrt) EMU_UNARY(fabs) EMU_UNARY(log10)
EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(trunc) EMU_UNARY(rint) EMU_UNARY(round)
EMU_BINARY(pow) EMU_BINARY(fmod) EMU_BINARY(atan2) EMU_BINARY(copysign) EMU_BINARY(hypot)
EMU_BINARY(fmin) EMU_BINARY(fmax) EMU_BINARY(nextafter)
EMU_MATH(fma, EMU_XYZ, x, y, z)

#define EMU_FLOATS(T)                                              \
  inline T rsqrt(T x) { return 1 / sqrt(x); }                      \
  inline T abs(T x) { return fabs(x); }                            \
  inline T min(T x, T y) { return fmin(x, y); }                    \
  inline T max(T x, T y) { return fmax(x, y); }                    \
  inline bool isnan(T x) { return __builtin_isnan(x); }            \
  inline bool isinf(T x) { return __builtin_isinf(x); }            \
  inline bool isfinite(T x) { return __builtin_isfinite(x); }      \
  inline bool signbit(T x) { return __builtin_signbit(x); }
EMU_FLOATS(float) EMU_FLOATS(double)
inline float rsqrtf(float x) { return rsqrt(x); }
inline float __expf(float x) { return exp(x); }
inline float __fdividef(float x, float y) { return x / y; }

#define EMU_ORDER(Result, X, Y)                                                       \
  inline Result min(X x, Y y) { return (Result)x < (Result)y ? x : y; }               \
  inline Result max(X x, Y y) { return (Result)x < (Result)y ? y : x; }
#define EMU_INTEGERS(T)                                                               \
  EMU_ORDER(T, T, T) EMU_ORDER(unsigned T, unsigned T, unsigned T)                    \
  EMU_ORDER(unsigned T, T, unsigned T) EMU_ORDER(unsigned T, unsigned T, T)           \
  inline T abs(T x) { return x < 0 ? -x : x; }
EMU_INTEGERS(int) EMU_INTEGERS(long) EMU_INTEGERS(long long)
inline unsigned __umulhi(unsigned x, unsigned y) { return emu::u64(x) * y >> 32; }

inline void __syncthreads() { emu::sync_block(0); }
inline void __syncwarp(unsigned lanes = ~0u) { emu::sync_warp(lanes); }
inline void __threadfence() {}
inline void __trap() { emu::fail("the kernel trapped"); }
inline unsigned long __cvta_generic_to_shared(const void *p) { return emu::shared_address(p); }
template <class T> inline T __ldg(const T *p) { return *p; }

template <class T> inline T __shfl_sync(unsigned lanes, T value, int lane) {
  emu::u64 word = 0;
  __builtin_memcpy(&word, &value, sizeof value);
  word = emu::shuffle(lanes, word, lane & 31);
  __builtin_memcpy(&value, &word, sizeof value);
  return value;
}
template <class T> inline T __shfl_xor_sync(unsigned lanes, T value, int flipped) {
  return __shfl_sync(lanes, value, threadIdx.x ^ flipped);
}

// No other thread runs in between.
template <class T, class U, class V> inline T atomicCAS(T *p, U expected, V value) {
  T old = *p;
  if (old == T(expected)) *p = value;
  return old;
}
template <class T, class U> inline T atomicAdd(T *p, U value) {
  T old = *p;
  *p = old + T(value);
  return old;
}
