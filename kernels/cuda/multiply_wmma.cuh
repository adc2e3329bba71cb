// The product of panels with AMD's WMMA, for 16-bit float weights, whose slab is one
// line of a WMMA. The eight waves lie four along the rows and two along the tokens,
// so each has 2 pairs of tiles by 1, 2 or 4 runs of 16 tokens. The tokens are the left
// lines. The right lines are one side of both pairs, so a lane has both sides of its row.
#pragma once
#include "panels.cuh"

constexpr u64 TENSOR_TYPES = COMPILED_TYPES & (1ull << F16 | 1ull << BF16);

template <class F, int RUNS, int TOKENS>
DEVICE void multiply_slab(EightSums (&sums)[RUNS][2], const Stage<TOKENS> &stage, int s, int row, int first_token) {
  Fragment weights[2];
  UNROLL for (int side = 0; side < 2; side++) weights[side] = load_fragment([&](int h) { return stage.weights[s][h][row + side * TILE_ROWS]; });
  UNROLL for (int run = 0; run < RUNS; run++) {
    Fragment tokens = load_fragment([&](int h) { return stage.tokens[s][h][first_token + 16 * run + left_line()]; });
    UNROLL for (int side = 0; side < 2; side++) {
      if constexpr (F::type == F16) {
        multiply_halves(sums[run][side], tokens, weights[side]);
      } else {
        multiply_bfloats(sums[run][side], tokens, weights[side]);
      }
    }
  }
}

template <int TOKENS> DEVICE void multiply_on_tensor_cores(const Product &a, Stage<TOKENS> (&stages)[2]) {
  constexpr int RUNS = TOKENS / 32;
  const Matrix &m = matrix_of_block(a);
  Share share = share_of_block(a, TOKENS);
  if (share.first >= share.end) return;
  int wave = threadIdx.x / 32, lane = threadIdx.x % TILE_ROWS;
  int pair = wave % 4 * 2 + threadIdx.x / TILE_ROWS % 2, first_token = wave / 4 * 16 * RUNS;
  bool busy = share.first + first_token < share.end;
  EightSums sums[RUNS][2] = {};
  with_format<TENSOR_TYPES>(m.type, [&](auto format) {
    using F = decltype(format);
    for_each_stage<F>(a, m, share, stages, [&](const Stage<TOKENS> &stage) {
      if (!busy) return;
      UNROLL for (int s = 0; s < STAGE_SLABS; s++) multiply_slab<F>(sums, stage, s, 2 * TILE_ROWS * pair + lane, first_token);
    });
  });
  int own_tokens = first_token + threadIdx.x / 16 % 2 * 8;
  finish_pair<8 * RUNS>(
      a, m, share, pair, lane, [&](int i) { return own_tokens + i / 8 * 16 + i % 8; }, [&](int i, int side) { return sums[i / 8][side][i % 8]; });
}
