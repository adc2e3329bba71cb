// The dialect on NVIDIA, built from the instructions that the target has.
#pragma once

// The host pass of nvcc parses the kernels too, so it is given the newest target.
#ifdef __CUDA_ARCH__
#define CAPABILITY __CUDA_ARCH__
#else
#define CAPABILITY 900
#endif

#define DEEP_LOADS 1
#define TIGHT_REGISTERS (CAPABILITY >= 1000) // the same source takes more of them on Blackwell
#define DOT_INSTRUCTION 1
#define TENSOR_CORES (CAPABILITY >= 750)
#define WMMA 0
#define TENSOR_BFLOAT (CAPABILITY >= 800)
#define ASYNCHRONOUS_COPIES (CAPABILITY >= 800)
#define OVERLAPPED_LAUNCHES (CAPABILITY >= 900)

// A kernel takes one struct. blocks is how many should fit a processor at once.
#define KERNEL(threads, blocks) extern "C" __global__ void __launch_bounds__(threads, blocks)

#ifndef EMULATED
#include "ptx.cuh"
#endif

DEVICE u32 shuffle_xor(u32 value, int mask) { return __shfl_xor_sync(0xffffffffu, value, mask); }
DEVICE int dot4(u32 a, u32 b, int sum) { return __dp4a(int(a), int(b), sum); }
DEVICE float sine_of_turns(float turns) { return __sinf(turns * 6.28318531f); }
DEVICE float cosine_of_turns(float turns) { return __cosf(turns * 6.28318531f); }

// look_up_nibbles replaces the low nibbles of a word's bytes, and then the high
// ones, with the bytes of a table. A permute takes a nibble for each result, and
// picks from eight bytes.
DEVICE TwoWords look_up_nibbles(const Words &table, u32 word) {
  u32 within = word & 0x77777777, side = (word & 0x88888888) >> 1 | 0x32103210, bytes[2];
  UNROLL for (int i = 0; i < 2; i++) {
    u32 first = __byte_perm(table.at[0], table.at[1], within >> 16 * i);
    u32 second = __byte_perm(table.at[2], table.at[3], within >> 16 * i);
    bytes[i] = __byte_perm(first, second, side >> 16 * i);
  }
  return {{__byte_perm(bytes[0], bytes[1], 0x6420), __byte_perm(bytes[0], bytes[1], 0x7531)}};
}

// select_bytes returns eight bytes of a table. The nibble at selector_shift(i) picks the ith, and is under 8.
constexpr DEVICE int selector_shift(int i) { return 4 * i; }
DEVICE TwoWords select_bytes(TwoWords table, u32 selectors) {
  return {{permute(table.at[0], table.at[1], selectors), permute(table.at[0], table.at[1], selectors >> 16)}};
}

// settle keeps later loads from moving above the computation of a value.
DEVICE void settle(float &) { asm volatile("" ::: "memory"); }

// From Hopper on, a kernel starts while the one before it still runs. Until a
// thread has called await_inputs it may read only weights and the batch's
// tables, and write only shared memory. Every thread must call it, or a later
// kernel could overtake an earlier one. No pointer is __restrict__, since that
// would let the compiler move loads above the call.
DEVICE void await_inputs() {
#if OVERLAPPED_LAUNCHES
  wait_for_previous_grid();
  release_next_grid();
#endif
}

#if TENSOR_CORES
// Products of a 16-row tile a and an 8-column tile b. Both are made of halves
// of 16 bytes a row. Lane 4g+t holds word t of each:
//
//   a[0], a[1]   rows g and g+8, first half      b[0]   column g, first half
//   a[2], a[3]   rows g and g+8, second half     b[1]   column g, second half
//   c[0], c[1]   row g, columns 2t and 2t+1      c[2], c[3]   row g+8

// multiply_16_bytes adds the product of one half, as signed bytes.
DEVICE void multiply_16_bytes(int *c, const u32 *a, u32 b) {
#if CAPABILITY >= 800
  mma_m16n8k16_s8(c, a, b);
#else
  mma_m8n8k16_s8(c, a[0], b);
  mma_m8n8k16_s8(c + 2, a[1], b);
#endif
}

DEVICE void multiply_32_bytes(int *c, const u32 *a, const u32 *b) {
#if CAPABILITY >= 800
  mma_m16n8k32_s8(c, a, b);
#else
  multiply_16_bytes(c, a, b[0]);
  multiply_16_bytes(c, a + 2, b[1]);
#endif
}

DEVICE void multiply_halves(float *c, const u32 *a, const u32 *b) {
#if CAPABILITY >= 800
  mma_m16n8k16_f16(c, a, b);
#else
  mma_m16n8k8_f16(c, a, b[0]);
  mma_m16n8k8_f16(c, a + 2, b[1]);
#endif
}
#endif
