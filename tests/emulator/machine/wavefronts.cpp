// AMD's wavefronts, of 32 or 64 lanes that go in step: all of them must come to each exchange.
#include <algorithm>

#include "machine.h"

namespace emu {

u32 wavefront_lanes = 64;

namespace {

struct Offer { u64 value; u32 source; u64 result; };
Offer *offers[MOST_THREADS];
u32 arrivals[MOST_THREADS / 32];

}  // namespace

u64 exchange_in_wavefront(u64 value, u32 source) {
  u32 first = me() - me() % wavefront_lanes;
  u32 count = std::min(wavefront_lanes, launch.threads - first), &arrived = arrivals[first / 32];
  if (source >= count) fail("a shuffle reads lane %u of the %u in its wavefront", source, count);
  Offer own = {value, first + source, 0};
  offers[me()] = &own;
  if (++arrived < count) {
    suspend("a wavefront's exchange");
    return own.result;
  }
  arrived = 0;
  for (u32 thread = first; thread < first + count; thread++) {
    offers[thread]->result = offers[offers[thread]->source]->value;
    wake(thread);
  }
  return own.result;
}

void reset_wavefronts() { memset(arrivals, 0, sizeof arrivals); }

}  // namespace emu
