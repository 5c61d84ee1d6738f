// What translated kernels call. Every kernel is compiled with it, so it stays small.
#pragma once
#include <initializer_list>

#pragma GCC visibility push(default)
namespace emu {

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
template <class T> using List = std::initializer_list<T>;

template <class To, class From> inline To bits(From from) { return __builtin_bit_cast(To, from); }

// scheduler.cpp
struct Index { u32 x, y, z; };
extern Index thread_index, block_index, block_size, grid_size;
[[noreturn]] void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

// barriers.cpp
void sync_block(u32 barrier, u32 threads = 0);
void sync_warp(u32 lanes);
u64 shuffle(u32 lanes, u64 value, u32 source);

// wavefronts.cpp
extern "C" u32 wavefront_lanes;
u64 exchange_in_wavefront(u64 value, u32 source);

// memory.cpp
extern u8 window[];
constexpr u32 SHARED_START = 1 << 16;  // Within `window`. What lies before it is a guard.
u64 shared_address(const void *pointer);

// numbers.cpp
enum Type { f16, bf16, tf32 };
float widen(Type type, u32 bits);
u32 narrow(Type type, double value);
float extreme_or_nan(bool greatest, float a, float b);
float exp2_flushed(float x);

// mbarrier.cpp
void mbarrier_init(u32 address, u32 count);
void mbarrier_arrive(u32 address, u32 expected_bytes);
bool mbarrier_test(u32 address, u32 parity);

// copies.cpp and tensor_copies.cpp
void copy_async(u32 target, u64 source, u32 size, u32 source_size);
void copy_commit();
void copy_wait(u32 groups_left);
void copy_arrive(u32 barrier, bool is_counted);
void copy_tensor(u32 target, u64 map, List<u32> start, u32 barrier, List<u32> offsets);

// mma.cpp
void load_matrices(List<void *> to, u32 row, bool transposed);
void mma(Type type, List<void *> d, List<u32> a, List<u32> b, List<float> c);

// wgmma.cpp
struct Factor {
  u64 descriptor;
  int scale;
  bool mn_major;
  List<u32> registers;  // In place of the descriptor.
};
void wgmma(Type type, List<void *> d, const Factor &a, const Factor &b, bool accumulates);
void wgmma_fence();
void wgmma_commit();
void wgmma_wait(u32 groups_left);

}  // namespace emu
#pragma GCC visibility pop
