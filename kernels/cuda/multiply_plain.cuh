// The prefill product without tensor cores, over the panels of panels.cuh: dp4a
// for quantized weights, multiply-add for floats. A thread has one row of each
// tile of 4 pairs, by 8 tokens.
#pragma once
#include "multiply_tensor.cuh"

constexpr u64 PLAIN_TYPES = COMPILED_TYPES & ~TENSOR_TYPES;
constexpr int THREAD_PAIRS = 4, THREAD_TOKENS = 8;

template <class F>
DEVICE void multiply_slab_plainly(float (&sums)[2 * THREAD_PAIRS][THREAD_TOKENS], const Stage &stage, int s, int first_row, int first_token) {
  // As many rows as stay in registers; halves widen to twice their size there.
  constexpr int HELD = F::slab_values == 16 ? 2 : 4;
  UNROLL for (int first = 0; first < 2 * THREAD_PAIRS; first += HELD) {
    Slab w[HELD];
    UNROLL for (int i = 0; i < HELD; i++) {
      int row = first_row + (first + i) * TILE_ROWS;
      w[i] = {{stage.weights[s][0][row], stage.weights[s][1][row]}, {}};
      if constexpr (F::quantized) w[i].scales = stage.weight_scales[s][row];
    }
    UNROLL for (int t = 0; t < THREAD_TOKENS; t++) {
      Slab x = {{stage.tokens[s][0][first_token + t], stage.tokens[s][1][first_token + t]}, {}};
      if constexpr (F::quantized) x.scales = stage.token_scales[s][first_token + t];
      UNROLL for (int i = 0; i < HELD; i++) sums[first + i][t] = add_dot<F>(sums[first + i][t], w[i], x);
    }
    // Without this the compiler keeps all tokens in registers for the next rows, and spills.
    asm volatile("" ::: "memory");
  }
}

KERNEL(PANEL_THREADS, 1) multiply_plain(Product a) {
  __shared__ Stage stages[2];
  Matrix m = matrix_of_block(a);
  int lane = threadIdx.x % TILE_ROWS, first_pair = threadIdx.x / TILE_ROWS % 2 * THREAD_PAIRS;
  int first_token = threadIdx.x / 16 * THREAD_TOKENS;
  bool busy = int(blockIdx.x) * PANEL + first_token < a.in.rows;
  float sums[2 * THREAD_PAIRS][THREAD_TOKENS] = {};
  with_format<PLAIN_TYPES>(m.type, [&](auto format) {
    using F = decltype(format);
    for_each_slab<F>(a, m, stages, [&](const Stage &stage, int s) {
      if (busy) multiply_slab_plainly<F>(sums, stage, s, 2 * TILE_ROWS * first_pair + lane, first_token);
    });
  });
  UNROLL for (int p = 0; p < THREAD_PAIRS; p++) {
    finish_pair<THREAD_TOKENS>(
        a, m, first_pair + p, lane, [&](int t) { return first_token + t; }, [&](int t, int side) { return sums[2 * p + side][t]; });
  }
}
