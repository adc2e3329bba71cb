// The product of the panels of panels.cuh without matrix hardware: dp4a or packed
// shorts for quantized weights, multiply-add for floats. A thread has one row of
// each tile of 2 or 4 pairs, by 4 or 8 tokens.
#pragma once
#include "multiply_tensor.cuh"
#if !DOT_INSTRUCTION
#include "multiply_shorts.cuh"
#endif

constexpr u64 PLAIN_TYPES = COMPILED_TYPES & ~TENSOR_TYPES;

template <int TOKENS> union PlainStages {
  Stage<TOKENS> slabs[2];
#if !DOT_INSTRUCTION
  ShortStage<TOKENS> shorts[2];
#endif
};

// multiply_rows adds a slab's products to the sums of ROWS rows, a tile apart, and OWN tokens.
template <class F, int ROWS, int OWN, int TOKENS>
DEVICE void multiply_rows(float (*sums)[OWN], const Stage<TOKENS> &stage, int s, int first_row, int first_token) {
  Slab w[ROWS] = {};
  UNROLL for (int i = 0; i < ROWS; i++) {
    UNROLL for (int h = 0; h < 2; h++) w[i].half[h] = stage.weights[s][h][first_row + i * TILE_ROWS];
    if constexpr (F::quantized) w[i].scales = stage.weight_scales[s][first_row + i * TILE_ROWS];
  }
  UNROLL for (int t = 0; t < OWN; t++) {
    Slab x = {{stage.tokens[s][0][first_token + t], stage.tokens[s][1][first_token + t]}, {}};
    if constexpr (F::quantized) x.scales = stage.token_scales[s][first_token + t];
    UNROLL for (int i = 0; i < ROWS; i++) sums[i][t] = add_dot<F>(sums[i][t], w[i], x);
    // Otherwise the compiler loads every token first, keeps them for the next rows, and spills.
    UNROLL for (int i = 0; i < ROWS && t % 2 == 1; i++) settle(sums[i][t - 1]), settle(sums[i][t]);
  }
}

template <class F, int ROWS, int OWN, int TOKENS>
DEVICE void multiply_stage(float (&sums)[ROWS][OWN], const Stage<TOKENS> &stage, int first_row, int first_token) {
  // As many rows as stay in registers; halves widen to twice their size there.
  constexpr int HELD = F::slab_values == 16 ? 2 : 4;
  ROLLED for (int s = 0; s < STAGE_SLABS; s++) {
    repeat<ROWS / HELD>([&](int i) { multiply_rows<F, HELD>(sums + i * HELD, stage, s, first_row + i * HELD * TILE_ROWS, first_token); });
  }
}

template <int TOKENS> DEVICE void multiply_plainly(const Product &a, PlainStages<TOKENS> &stages) {
  constexpr int PAIRS = TOKENS == 32 ? 2 : 4, ROW_WAYS = PANEL_PAIRS / PAIRS;
  constexpr int OWN = TOKENS * ROW_WAYS * TILE_ROWS / PANEL_THREADS;
  const Matrix &m = matrix_of_block(a);
  Share share = share_of_block(a, TOKENS);
  if (share.first >= share.end) return;
  int lane = threadIdx.x % TILE_ROWS, first_pair = threadIdx.x / TILE_ROWS % ROW_WAYS * PAIRS;
  int first_row = 2 * TILE_ROWS * first_pair + lane, first_token = threadIdx.x / TILE_ROWS / ROW_WAYS * OWN;
  bool busy = share.first + first_token < share.end;
  float sums[2 * PAIRS][OWN] = {};
  with_format<PLAIN_TYPES>(m.type, [&](auto format) {
    using F = decltype(format);
#if !DOT_INSTRUCTION
    if constexpr (F::quantized) {
      for_each_short_stage<F>(a, m, share, stages.shorts, [&](const ShortStage<TOKENS> &stage) {
        if (busy) multiply_lines<F>(sums, stage, first_row, first_token);
      });
    } else
#endif
      for_each_stage<F>(a, m, share, stages.slabs, [&](const Stage<TOKENS> &stage) {
        if (busy) multiply_stage<F>(sums, stage, first_row, first_token);
      });
  });
  UNROLL for (int p = 0; p < PAIRS; p++) {
    finish_pair<OWN>(
        a, m, share, first_pair + p, lane, [&](int t) { return first_token + t; }, [&](int t, int side) { return sums[2 * p + side][t]; });
  }
}

// If a lambda of the kernel itself captured a, clang 15 would copy it to memory.
#define MULTIPLY_PLAIN(TOKENS)                                  \
  KERNEL(PANEL_THREADS, 1) multiply_plain_##TOKENS(Product a) { \
    __shared__ PlainStages<TOKENS> stages;                      \
    multiply_plainly(a, stages);                                \
  }
MULTIPLY_PLAIN(32)
MULTIPLY_PLAIN(64)
MULTIPLY_PLAIN(128)
