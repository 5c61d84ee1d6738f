// What the parts of the machine share. It runs one block at a time, and each thread as a fiber.
#pragma once
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "instructions.h"

namespace emu {

constexpr u32 MOST_THREADS = 1024, ALL_LANES = ~0u;
constexpr u8 POISON = 0xFF;  // NaN in every type.

struct Span { u64 start, size; };
struct Launch {
  void (*call)(void **arguments);
  void **arguments;
  const Span *allocations;
  u32 allocation_count, blocks, threads, shared_bytes, is_reversed;
};
extern Launch launch;

// scheduler.cpp
inline u32 me() { return thread_index.x; }
u32 living_lanes(u32 warp);
u32 living_threads();
// Until another thread wakes this one. The reason is for the report of a deadlock.
void suspend(const char *reason, u32 mbarrier = 0);
void wake_lanes(u32 warp, u32 lanes);
inline void wake(u32 thread) { wake_lanes(thread / 32, 1u << thread % 32); }
// Lets all others go as far as they can, to expose whatever this thread released too early.
void fall_behind();

// barriers.cpp
// Waits for those lanes. True for one of them, which goes on first and finds all `parts` valid.
bool meet(const char *instruction, u32 lanes, void *part = nullptr);
template <class Part> Part &part_of(u32 lane) {
  extern void *parts[MOST_THREADS];
  return *static_cast<Part *>(parts[me() / 32 * 32 + lane]);
}
// For `.aligned` instructions, which no lane may skip.
bool meet_whole_warp(const char *instruction, void *part = nullptr);
void excuse_from_barriers();
void reset_barriers();

// wavefronts.cpp
void reset_wavefronts();

// memory.cpp
u8 *shared_bytes(const char *instruction, u32 address, u32 size, u32 alignment);
const u8 *global_bytes(const char *instruction, u64 address, u32 size);
std::string describe_place(const void *pointer);
long shared_offset(u32 address);
void guard_shared();
void poison_shared();
void check_shared_margin();
// Rows of 16 bytes are not swizzled.
inline u32 swizzle(u32 address, u32 row_bytes) {
  return address ^ (address >> 7 & (row_bytes / 16 - 1)) << 4;
}

// mbarrier.cpp
// Asynchronous work, which is done only when nothing else can go on and the barrier has waiters.
struct Signal {
  u32 barrier, arrivals, bytes;
  std::function<void()> work;
};
void signal_later(Signal signal);
void expect_arrival(u32 address);
bool deliver_awaited_signal();
std::string describe_mbarrier(u32 address);
void check_signals_delivered();
void reset_mbarriers();

// copies.cpp
void reset_copies();

// numbers.cpp and mma.cpp
constexpr u32 MOST_DEPTH = 16;
inline u32 depth_of(Type type) { return type == tf32 ? 8 : 16; }
// A register holds two neighbours along k, or one tf32.
void unpack(Type type, u32 word, u32 position, float *line, u32 stride);
void unpack_a(Type type, u32 lane, List<u32> registers, float (*rows)[MOST_DEPTH]);

// wgmma.cpp
void check_wgmmas_awaited();
void reset_wgmmas();

}  // namespace emu
