// What the two prefill products share. A block of 256 threads multiplies a panel
// of 128 weight rows (8 pairs of tiles) by a panel of 128 tokens, two slabs at a
// time. There are two stages in shared memory: while one is multiplied, the next
// tokens are copied and the next weights, one slab a thread, are on their way to
// be unpacked into the other.
#pragma once
#include "product.cuh"

constexpr int PANEL = 128, PANEL_THREADS = 256, PANEL_PAIRS = PANEL / (2 * TILE_ROWS), STAGE_SLABS = 2;

// Each half of a slab is a plane, in which eight rows cover all memory banks.
// The tokens' planes are four rows apart in the banks, as they arrive interleaved.
struct Stage {
  Words weights[STAGE_SLABS][2][PANEL];
  Words tokens[STAGE_SLABS][2][PANEL + 4];
  Pair weight_scales[STAGE_SLABS][PANEL];
  Pair token_scales[STAGE_SLABS][PANEL];
};

// Tokens and slabs past the end arrive as zeros. in.rows and share.first are even.
template <class F> DEVICE void start_tokens(const Product &a, Share share, Stage &stage, int first_slab) {
  auto cell = [&](int slab, int token, bool &valid) {
    slab += first_slab, token += share.first;
    valid = slab < a.slabs && token < share.end;
    return valid ? u32(slab * a.in.rows + token) : 0;
  };
  bool valid;
  UNROLL for (int s = 0; s < STAGE_SLABS; s++) {
    int token = threadIdx.x / 2, half = threadIdx.x % 2;
    const Words *from = (const Words *)a.in.codes + (2 * cell(s, token, valid) + half);
    start_copy(&stage.tokens[s][half][token], from, valid);
  }
  if (F::quantized && threadIdx.x < STAGE_SLABS * PANEL / 2) {
    int s = 2 * threadIdx.x / PANEL, token = 2 * threadIdx.x % PANEL;
    const Pair *from = a.in.scales + cell(s, token, valid);
    start_copy((Words *)&stage.token_scales[s][token], from, valid);
  }
}

// for_each_stage calls multiply(stage) for every stage of the block's panels.
template <class F, class Multiply>
DEVICE void for_each_stage(const Product &a, const Matrix &m, Share share, Stage (&stages)[2], Multiply multiply) {
  // A stage takes about as long as a read from memory, and far longer than one from the cache.
  constexpr int PREFETCH_SLABS = 4 * STAGE_SLABS;
  int row = threadIdx.x % PANEL, own = threadIdx.x / PANEL, lane = row % TILE_ROWS;
  int pair = (blockIdx.y - m.first_block) * PANEL_PAIRS + row / (2 * TILE_ROWS);
  const u8 *tile = tile_of_pair<F>(a, m, share.expert, pair, row / TILE_ROWS % 2);
  auto request = [&](int first_slab) {
    Places later = places_of<F>(a.slabs, lesser(first_slab + own + PREFETCH_SLABS, a.slabs - 1), lane);
    prefetch(tile + later.codes);
    if constexpr (F::extra_bytes != 0) prefetch(tile + later.extra);
    return load_slab<F>(tile, a.slabs, lesser(first_slab + own, a.slabs - 1), lane);
  };
  auto deliver = [&](Stage &stage, const Packed &packed, int first_slab) {
    Slab s = unpack<F>(packed, first_slab + own);
    UNROLL for (int h = 0; h < 2; h++) stage.weights[own][h][row] = s.half[h];
    if constexpr (F::quantized) stage.weight_scales[own][row] = s.scales;
  };

  Packed packed = request(0);
  await_inputs();
  start_tokens<F>(a, share, stages[0], 0);
  deliver(stages[0], packed, 0);
  int current = 0;
  ROLLED for (int next = STAGE_SLABS; next < a.slabs + STAGE_SLABS; next += STAGE_SLABS, current ^= 1) {
    finish_copies();
    __syncthreads();
    if (next < a.slabs) {
      packed = request(next);
      start_tokens<F>(a, share, stages[current ^ 1], next);
    }
    multiply(stages[current]);
    if (next < a.slabs) deliver(stages[current ^ 1], packed, next);
  }
}

// finish_pair writes one row of both tiles of a pair, for N tokens.
// token_of(i) is the place in the panel of the token whose sums are sum_of(i, side).
template <int N, class Token, class Sum>
DEVICE void finish_pair(const Product &a, const Matrix &m, Share share, int pair, int lane, Token token_of, Sum sum_of) {
  pair += (blockIdx.y - m.first_block) * PANEL_PAIRS;
  // The stride is a multiple of a pair's outputs, so a pair is inside it or outside.
  int column = pair * (a.gated ? TILE_ROWS : 2 * TILE_ROWS) + lane;
  if (column >= m.out.stride) return;
  float scales[2], biases[2];
  UNROLL for (int side = 0; side < 2; side++) {
    const Matrix &own = matrix_of_block(a, side);
    scales[side] = scale_of(own, share.expert);
    biases[side] = own.bias ? own.bias[share.expert * m.out.stride + column + (a.gated ? 0 : side * TILE_ROWS)] : 0.0f;
  }
  // All loads come before any store, which the compiler must assume could alias them.
  float results[N][2];
  UNROLL for (int i = 0; i < N; i++) {
    u64 at = u64(lesser(share.first + token_of(i), share.end - 1)) * m.out.stride + column;
    UNROLL for (int side = 0; side < 2; side++) {
      results[i][side] = sum_of(i, side) * scales[side] + biases[side] + (a.residual ? a.residual[at + side * TILE_ROWS] : 0.0f);
    }
  }
  UNROLL for (int i = 0; i < N; i++) {
    int token = share.first + token_of(i);
    if (token >= share.end) continue;
    float *out = m.out.floats + u64(token) * m.out.stride + column;
    if (a.gated) {
      out[0] = gated(a.activation, results[i][0], results[i][1]);
    } else {
      out[0] = results[i][0], out[TILE_ROWS] = results[i][1];
    }
  }
}
