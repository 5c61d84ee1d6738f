// How a launch finds a kernel and passes its arguments.
#pragma once
#include "instructions.h"

namespace emu {

// What device.py reads of a kernel.
struct Entry {
  void (*call)(void **arguments);
  u32 most_threads, parameter_count;
  const u32 *parameter_bytes;
};

template <class T> T load(const void *unaligned) {
  T value;
  __builtin_memcpy(&value, unaligned, sizeof value);
  return value;
}

template <auto kernel> struct Caller;
template <class... Parameters, void (*kernel)(Parameters...)> struct Caller<kernel> {
  static constexpr u32 count = sizeof...(Parameters), bytes[] = {sizeof(Parameters)..., 0};
  template <int... n> static void call(void **arguments) {
    kernel(load<Parameters>(arguments[n])...);
  }
  static constexpr Entry entry(u32 most_threads, u32 = 0) {
    return {call<__integer_pack(int(count))...>, most_threads, count, bytes};
  }
};

}  // namespace emu
