// The part of <metal_stdlib> that kernels use, and nothing that it lacks. g++ runs kernels with
// it. clang reads them with it as C++ for OpenCL, which has the same address spaces.
#pragma once

#ifdef __OPENCL_CPP_VERSION__

#define device __global
#define constant __constant
#define threadgroup __local
#define thread __private
#define MSL_BODY(...) ;
// These mean something only to OpenCL.
#define global global_name
#define local local_name
#define generic generic_name
#define pipe pipe_name
#define read_only read_only_name
#define read_write read_write_name
#define write_only write_only_name
#define vec_step vec_step_name
#define addrspace_cast addrspace_cast_name
#define atomic_int metal_atomic_int
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#define MSL_VECTOR(T, lanes, ...) typedef T T##lanes __attribute__((ext_vector_type(lanes)));

#else

#include "entry.h"
#define device
#define constant const
#define threadgroup
#define thread
#define kernel
#define MSL_BODY(...) { __VA_ARGS__; }
#define MSL_VECTOR(T, lanes, ...) struct alignas(lanes * sizeof(T)) T##lanes { T __VA_ARGS__; };
typedef _Float16 half;

namespace emu {
// One of the 31 entries of a launch, for a parameter of any type.
struct Binding {
  void *address;
  template <class T> operator T *() const { return static_cast<T *>(address); }
};
}  // namespace emu

#endif

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#define MSL_VECTORS(T) MSL_VECTOR(T, 2, x, y) MSL_VECTOR(T, 4, x, y, z, w)
MSL_VECTORS(uint) MSL_VECTORS(int) MSL_VECTORS(ulong) MSL_VECTORS(long) MSL_VECTORS(float)

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")

template <class To, class From> inline To as_type(From x) { return __builtin_bit_cast(To, x); }

namespace metal {

// With a second overload, as in Metal, arguments of mixed types are ambiguous.
#define MSL_MATHS(name, parameters, ...)                                       \
  inline float name parameters(float) MSL_BODY(return __builtin_##name##f(__VA_ARGS__)) \
  inline half name parameters(half) MSL_BODY(return __builtin_##name##f(__VA_ARGS__))
#define MSL_X(T) (T x)
#define MSL_XY(T) (T x, T y)
#define MSL_XYZ(T) (T x, T y, T z)
#define MSL_UNARY(name) MSL_MATHS(name, MSL_X, x)
#define MSL_BINARY(name) MSL_MATHS(name, MSL_XY, x, y)
MSL_UNARY(fabs) MSL_UNARY(floor) MSL_UNARY(ceil) MSL_UNARY(rint) MSL_BINARY(copysign)
namespace precise { MSL_UNARY(sqrt) }
MSL_MATHS(fma, MSL_XYZ, x, y, z)
inline bool isnan(float x) MSL_BODY(return x != x)

#define MSL_ORDER(T)                                     \
  inline T min(T x, T y) MSL_BODY(return y < x ? y : x)  \
  inline T max(T x, T y) MSL_BODY(return x < y ? y : x)
MSL_ORDER(char) MSL_ORDER(short) MSL_ORDER(int) MSL_ORDER(long) MSL_ORDER(float)
MSL_ORDER(uchar) MSL_ORDER(ushort) MSL_ORDER(uint) MSL_ORDER(ulong)

enum class mem_flags { mem_none, mem_device, mem_threadgroup };
constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }
inline void threadgroup_barrier(mem_flags) MSL_BODY(emu::sync_block(0))

// No other thread runs in between.
struct atomic_int { int value; };
enum memory_order { memory_order_relaxed };
inline int atomic_load_explicit(threadgroup atomic_int *x, memory_order) MSL_BODY(return x->value)
inline void atomic_store_explicit(threadgroup atomic_int *x, int value, memory_order)
  MSL_BODY(x->value = value)
inline int atomic_fetch_add_explicit(threadgroup atomic_int *x, int term, memory_order)
  MSL_BODY(return (x->value += term) - term)

// It fails every other time without a reason, as a weak exchange may.
inline bool atomic_compare_exchange_weak_explicit(
    device atomic_int *x, thread int *expected, int value, memory_order, memory_order) MSL_BODY(
  static bool is_spurious;
  if ((is_spurious = !is_spurious) || x->value != *expected) return *expected = x->value, false;
  return x->value = value, true
)

}  // namespace metal
