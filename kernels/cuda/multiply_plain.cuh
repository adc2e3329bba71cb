// The prefill product without tensor cores, over the panels of panels.cuh: dp4a
// for quantized weights, multiply-add for floats. A thread has one row of each
// tile of 4 pairs, by 8 tokens.
#pragma once
#include "multiply_tensor.cuh"

constexpr u64 PLAIN_TYPES = COMPILED_TYPES & ~TENSOR_TYPES;
constexpr int THREAD_PAIRS = 4, THREAD_ROWS = 2 * THREAD_PAIRS, THREAD_TOKENS = 8;

// multiply_rows adds a slab's products to the sums of ROWS rows, a tile apart.
template <class F, int ROWS>
DEVICE void multiply_rows(float (*sums)[THREAD_TOKENS], const Stage &stage, int s, int first_row, int first_token) {
  Slab w[ROWS] = {};
  UNROLL for (int i = 0; i < ROWS; i++) {
    UNROLL for (int h = 0; h < 2; h++) w[i].half[h] = stage.weights[s][h][first_row + i * TILE_ROWS];
    if constexpr (F::quantized) w[i].scales = stage.weight_scales[s][first_row + i * TILE_ROWS];
  }
  UNROLL for (int t = 0; t < THREAD_TOKENS; t++) {
    Slab x = {{stage.tokens[s][0][first_token + t], stage.tokens[s][1][first_token + t]}, {}};
    if constexpr (F::quantized) x.scales = stage.token_scales[s][first_token + t];
    UNROLL for (int i = 0; i < ROWS; i++) sums[i][t] = add_dot<F>(sums[i][t], w[i], x);
    // Otherwise the compiler loads every token first, keeps them for the next rows, and spills.
    UNROLL for (int i = 0; i < ROWS && t % 2 == 1; i++) settle(sums[i][t - 1]), settle(sums[i][t]);
  }
}

template <class F>
DEVICE void multiply_slab_plainly(float (&sums)[THREAD_ROWS][THREAD_TOKENS], const Stage &stage, int s, int first_row, int first_token) {
  // As many rows as stay in registers; halves widen to twice their size there.
  constexpr int HELD = F::slab_values == 16 ? 2 : 4;
  if constexpr (F::quantized && !DOT_INSTRUCTION) {
    // Unrolled, this would not fit Vega's instruction cache. Registers cannot be
    // indexed, so the two halves of the sums change places instead.
    ROLLED for (int first = 0; first < THREAD_ROWS; first += HELD) {
      multiply_rows<F, HELD>(sums, stage, s, first_row + first * TILE_ROWS, first_token);
      UNROLL for (int i = 0; i < HELD * THREAD_TOKENS; i++) {
        float &low = sums[i % HELD][i / HELD], &high = sums[HELD + i % HELD][i / HELD], old = low;
        low = high, high = old;
      }
    }
  } else {
    repeat<THREAD_ROWS / HELD>([&](int i) {
      multiply_rows<F, HELD>(sums + i * HELD, stage, s, first_row + i * HELD * TILE_ROWS, first_token);
    });
  }
}

DEVICE void multiply_plainly(const Product &a, Stage (&stages)[2]) {
  const Matrix &m = matrix_of_block(a);
  Share share = share_of_block(a, PANEL);
  if (share.first >= share.end) return;
  int lane = threadIdx.x % TILE_ROWS, first_pair = threadIdx.x / TILE_ROWS % 2 * THREAD_PAIRS;
  int first_token = threadIdx.x / 16 * THREAD_TOKENS;
  bool busy = share.first + first_token < share.end;
  float sums[THREAD_ROWS][THREAD_TOKENS] = {};
  with_format<PLAIN_TYPES>(m.type, [&](auto format) {
    using F = decltype(format);
    for_each_stage<F>(a, m, share, stages, [&](const Stage &stage) {
      if (!busy) return;
      ROLLED for (int s = 0; s < STAGE_SLABS; s++) multiply_slab_plainly<F>(sums, stage, s, 2 * TILE_ROWS * first_pair + lane, first_token);
    });
  });
  UNROLL for (int p = 0; p < THREAD_PAIRS; p++) {
    finish_pair<THREAD_TOKENS>(
        a, m, share, first_pair + p, lane, [&](int t) { return first_token + t; }, [&](int t, int side) { return sums[2 * p + side][t]; });
  }
}

// If a lambda of the kernel itself captured a, clang 15 would copy it to memory.
KERNEL(PANEL_THREADS, 1) multiply_plain(Product a) {
  __shared__ Stage stages[2];
  multiply_plainly(a, stages);
}
