// Runs a grid: each warp goes as far as it can before the next one gets its turn.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <deque>

#include "machine.h"

// Saves the registers that a callee must keep on this stack, and takes them from the other.
extern "C" void switch_stack(void **save, void *resume);
asm(R"(
  .pushsection .text
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  pop %rax
  jmp *%rax
  .popsection
)");

namespace emu {

Index thread_index, block_index, block_size, grid_size;
Launch launch;

namespace {

constexpr size_t STACK_BYTES = 576 << 10, STACK_GUARD = 32 << 10;
constexpr int SAVED_REGISTERS = 6;

struct Thread {
  void *stack;
  const char *reason;
  u32 mbarrier;
};
struct Warp { u32 living, ready, behind; };

Thread threads[MOST_THREADS];
Warp warps[MOST_THREADS / 32];
u32 living;
std::deque<u32> warps_behind;
void *scheduler_stack;
bool in_thread;
sigjmp_buf on_failure;
char failure[4096];

u32 in_order(u32 n, u32 count) { return launch.is_reversed ? count - 1 - n : n; }

void leave() {
  warps[me() / 32].ready &= ~(1u << me() % 32);
  switch_stack(&threads[me()].stack, scheduler_stack);
}

void thread_main() {
  launch.call(launch.arguments);
  check_wgmmas_awaited();
  warps[me() / 32].living &= ~(1u << me() % 32);
  living--;
  excuse_from_barriers();
  leave();
}

void *fresh_stack(u32 thread) {
  static char *stacks[MOST_THREADS];
  char *&stack = stacks[thread];
  if (!stack) {
    void *pages = mmap(0, STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) fail("there is no memory for a thread's stack");
    stack = static_cast<char *>(pages);
    mprotect(stack + STACK_GUARD, STACK_BYTES - STACK_GUARD, PROT_READ | PROT_WRITE);
  }
  // Staggered, or all would compete for the same sets of the cache.
  void **top = reinterpret_cast<void **>(stack + STACK_BYTES - thread % 32 * 320);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void *>(thread_main);
  return top - 2 - SAVED_REGISTERS;
}

bool run_warp(u32 number) {
  u32 &ready = warps[number].ready;
  if (!ready) return false;
  in_thread = true;
  while (ready) {
    u32 lane = launch.is_reversed ? 31 - __builtin_clz(ready) : __builtin_ctz(ready);
    thread_index.x = 32 * number + lane;
    switch_stack(&scheduler_stack, threads[me()].stack);
  }
  in_thread = false;
  return true;
}

bool catch_up() {
  if (warps_behind.empty()) return false;
  Warp &warp = warps[warps_behind.front()];
  warps_behind.pop_front();
  warp.ready |= warp.behind;
  warp.behind = 0;
  return true;
}

std::string describe_thread(u32 n) {
  if (!(warps[n / 32].living >> n % 32 & 1)) return "returned";
  const Thread &thread = threads[n];
  return thread.reason + (thread.mbarrier ? " " + describe_mbarrier(thread.mbarrier) : "");
}

[[noreturn]] void report_deadlock() {
  std::string report;
  for (u32 first = 0, last; first < launch.threads; first = last + 1) {
    std::string state = describe_thread(first);
    for (last = first; last + 1 < launch.threads && describe_thread(last + 1) == state;) last++;
    report += "\n  threads " + std::to_string(first) + "-" + std::to_string(last) + ": " + state;
  }
  fail("deadlock%s", report.c_str());
}

void run_block() {
  poison_shared();
  reset_barriers();
  reset_wavefronts();
  reset_mbarriers();
  reset_copies();
  reset_wgmmas();
  warps_behind.clear();
  living = launch.threads;
  u32 count = (living + 31) / 32;
  for (u32 n = 0; n < count; n++) {
    u32 lanes = ALL_LANES >> (32 - std::min(32u, living - 32 * n));
    warps[n] = {lanes, lanes, 0};
  }
  for (u32 n = 0; n < living; n++) threads[n].stack = fresh_stack(n);
  while (living) {
    bool has_run = false;
    for (u32 n = 0; n < count; n++) has_run |= run_warp(in_order(n, count));
    if (!has_run && !catch_up() && !deliver_awaited_signal()) report_deadlock();
  }
  check_signals_delivered();
  check_shared_margin();
}

void on_signal(int number, siginfo_t *info, void *) {
  if (number == SIGFPE) fail("an integer division by zero, or one that overflows");
  if (number == SIGILL) fail("code that should be unreachable was reached");
  fail("a stray access %s", describe_place(info->si_addr).c_str());
}

// While it exists, what would end the process is a failure of the launch.
class SignalTrap {
  static constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL}, COUNT = std::size(SIGNALS);
  struct sigaction previous[COUNT];
  stack_t previous_stack;

 public:
  SignalTrap() {
    static char spare[1 << 17];  // The thread's own stack may be what ran out.
    stack_t stack = {spare, 0, sizeof spare};
    sigaltstack(&stack, &previous_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int n = 0; n < COUNT; n++) sigaction(SIGNALS[n], &action, &previous[n]);
  }
  ~SignalTrap() {
    for (int n = 0; n < COUNT; n++) sigaction(SIGNALS[n], &previous[n], nullptr);
    sigaltstack(&previous_stack, nullptr);
  }
};

}  // namespace

u32 living_lanes(u32 warp) { return warps[warp].living; }
u32 living_threads() { return living; }
void wake_lanes(u32 warp, u32 lanes) { warps[warp].ready |= lanes; }

void suspend(const char *reason, u32 mbarrier) {
  threads[me()].reason = reason;
  threads[me()].mbarrier = mbarrier;
  leave();
}

void fall_behind() {
  Warp &warp = warps[me() / 32];
  if (!warp.behind) warps_behind.push_back(me() / 32);
  warp.behind |= 1u << me() % 32;
  leave();
}

void fail(const char *format, ...) {
  int used = in_thread ? sprintf(failure, "block %u, thread %u: ", block_index.x, me())
                       : sprintf(failure, "block %u: ", block_index.x);
  va_list values;
  va_start(values, format);
  vsnprintf(failure + used, sizeof failure - used, format, values);
  va_end(values);
  siglongjmp(on_failure, 1);
}

// Returns what went wrong, if anything.
extern "C" __attribute__((visibility("default"))) const char *run_grid(const Launch *given) {
  launch = *given;
  block_size = {launch.threads, 1, 1};
  grid_size = {launch.blocks, 1, 1};
  in_thread = false;
  guard_shared();
  SignalTrap trap;
  if (sigsetjmp(on_failure, 1)) return failure;
  for (u32 n = 0; n < launch.blocks; n++) {
    block_index.x = in_order(n, launch.blocks);
    run_block();
  }
  return nullptr;
}

}  // namespace emu
