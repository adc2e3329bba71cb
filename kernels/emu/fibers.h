// Runs a grid on one CPU thread: a block at a time, a fiber for each GPU thread.
// Each warp runs until it meets a barrier, and blocks alternate between first
// and last warp first, so a missing barrier shows. Shared memory starts as NaN.
#pragma once
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "grid.h"

#ifndef __x86_64__
#error "the emulator switches fibers with x86-64 instructions"
#endif

#define __shared__ static __attribute__((section("emulated_shared")))
extern "C" __attribute__((visibility("hidden"))) char __start_emulated_shared[], __stop_emulated_shared[];

static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emu {

constexpr int MOST_THREADS = 256, MOST_WORDS = 16, MOST_COPIES = 32;
// Not a multiple of the page size, so that the stacks' tops use different cache sets.
constexpr size_t STACK_BYTES = 64 * 1024 + 320;

struct Context { void *stack, *resume, *frame; };

// The C library's swapcontext makes a system call, and is 50 times slower.
static inline __attribute__((always_inline)) void switch_context(Context *from, Context *to) {
  asm volatile(
      "lea 1f(%%rip), %%rax\n mov %%rsp, (%0)\n mov %%rax, 8(%0)\n mov %%rbp, 16(%0)\n"
      "mov (%1), %%rsp\n mov 16(%1), %%rbp\n jmp *8(%1)\n 1:"
      : "+D"(from), "+S"(to)
      :
      : "rax", "rbx", "rcx", "rdx", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15", "xmm0", "xmm1", "xmm2",
        "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
        "xmm15", "memory", "cc");
}

enum State { AT_EXCHANGE, AT_BARRIER, FINISHED };

struct Fiber {
  Context context;
  State state;
  int turn;     // which of two mailboxes its next exchange uses
  bool awaited; // whether it has waited for the previous grid
  int copies;   // started and not yet finished
};

typedef uint32_t Mailbox[WARP][MOST_WORDS];

static Fiber fibers[MOST_THREADS];
static Mailbox mailboxes[MOST_THREADS / WARP][2];
static Context scheduler;
static const Grid *running;

static inline Fiber &self() { return fibers[threadIdx.x]; }
static inline int lane() { return threadIdx.x % WARP; }

static inline __attribute__((always_inline)) void pause_at(State state) {
  self().state = state;
  switch_context(&self().context, &scheduler);
}

// exchange publishes a value, waits for the whole warp, and returns every lane's.
template <class T> static inline __attribute__((always_inline)) const Mailbox &exchange(const T &value) {
  static_assert(sizeof value <= MOST_WORDS * 4);
  Mailbox &box = mailboxes[threadIdx.x / WARP][self().turn ^= 1];
  memcpy(box[lane()], &value, sizeof value);
  pause_at(AT_EXCHANGE);
  return box;
}

static void fiber_main() {
  running->kernel->call(running->argument);
  pause_at(FINISHED);
}

// run_warp returns how many lanes wait at a barrier, or -1 if only some joined an exchange.
static int run_warp(int first, bool backwards) {
  for (;;) {
    int count[3] = {};
    for (int i = 0; i < WARP; i++) {
      threadIdx.x = first + (backwards ? WARP - 1 - i : i);
      if (self().state != FINISHED) switch_context(&scheduler, &self().context);
      count[self().state]++;
    }
    if (count[AT_EXCHANGE] == 0) return count[AT_BARRIER];
    if (count[AT_EXCHANGE] != WARP) return -1;
  }
}

static const char *run_block(bool backwards) {
  static char *stacks = (char *)mmap(nullptr, MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  int threads = blockDim.x;
  memset(__start_emulated_shared, 0xff, __stop_emulated_shared - __start_emulated_shared);
  // A function starts with a return address on an aligned stack.
  for (int t = 0; t < threads; t++) fibers[t] = {{stacks + (t + 1) * STACK_BYTES - 8, (void *)fiber_main, nullptr}, AT_BARRIER};
  for (int waiting = threads; waiting > 0;) {
    waiting = 0;
    for (int first = 0; first < threads; first += WARP) {
      int lanes = run_warp(backwards ? threads - WARP - first : first, backwards);
      if (lanes < 0) return "only some lanes of a warp joined an exchange";
      waiting += lanes;
    }
    if (waiting != 0 && waiting != threads) return "only some threads of a block reached a barrier";
  }
  for (int t = 0; t < threads; t++) {
    if (running->overlap && !fibers[t].awaited) return "a thread did not wait for the previous grid";
    if (fibers[t].copies != 0) return "a thread did not wait for its copies";
  }
  return nullptr;
}

static bool run_grid(const Grid &grid) {
  running = &grid, gridDim = grid.blocks, blockDim = dim3(grid.threads);
  const char *problem = grid.threads % WARP || grid.threads > MOST_THREADS ? "a block is not whole warps, or is too large" : nullptr;
  uint64_t blocks = uint64_t(gridDim.x) * gridDim.y * gridDim.z;
  for (uint64_t i = 0; i < blocks && !problem; i++) {
    blockIdx = dim3(i % gridDim.x, i / gridDim.x % gridDim.y, i / gridDim.x / gridDim.y);
    problem = run_block(i % 2);
  }
  if (problem) fprintf(stderr, "emulator: %s: %s\n", grid.kernel->name, problem);
  return !problem;
}

} // namespace emu
