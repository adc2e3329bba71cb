// What the products for larger batches share. A block of 256 threads multiplies a
// panel of 128 weight rows (8 pairs of tiles) by a panel of 32, 64 or 128 tokens,
// two slabs at a time. There are two stages in shared memory: while one is
// multiplied, the next tokens are copied and the next weights, one slab a thread,
// are on their way to be unpacked into the other.
//
// A product with too few blocks to fill the GPU uses split-K: blockIdx.z takes
// split_slabs of each row's slabs, and join_products adds the results in order.
//
//   split_sums   [split][token][blockIdx.y][row of the panel]
#pragma once
#include "product.cuh"

constexpr int PANEL_ROWS = 128, PANEL_THREADS = 256, PANEL_PAIRS = PANEL_ROWS / (2 * TILE_ROWS), STAGE_SLABS = 2;

// Each half of a slab is a plane, in which eight rows cover all memory banks.
// The tokens' planes are four rows apart in the banks, as they arrive interleaved.
template <int TOKENS> struct Stage {
  Words weights[STAGE_SLABS][2][PANEL_ROWS];
  Words tokens[STAGE_SLABS][2][TOKENS + 4];
  Pair weight_scales[STAGE_SLABS][PANEL_ROWS];
  Pair token_scales[STAGE_SLABS][TOKENS];
};

// Converting an integer is slow, so integer sums start from the bits of 1.5 * 2^23.
// A slab's sum is under 2^22 in size and only changes the mantissa: the bits are
// then those of the float BIAS + sum. A scale has at most 19 significant bits,
// so scale * BIAS is exact, and one fused multiply-add gives scale * sum.
constexpr int BIAS_BITS = 0x4b400000;
constexpr float BIAS = 12582912.0f;

// split_slabs is a multiple of STAGE_SLABS, so only the last split can end inside a stage.
DEVICE int split_begin(const Product &a) { return blockIdx.z * a.split_slabs; }
DEVICE int split_end(const Product &a) { return lesser(split_begin(a) + a.split_slabs, a.slabs); }

template <class F> DEVICE const u8 *tile_of_row(const Product &a, const Matrix &m, int expert, int row) {
  return tile_of_pair<F>(a, m, expert, (blockIdx.y - m.first_block) * PANEL_PAIRS + row / (2 * TILE_ROWS), row / TILE_ROWS % 2);
}

// Tokens and slabs past the end arrive as zeros. in.rows and share.first are even.
template <class F, int TOKENS> DEVICE void start_tokens(const Product &a, Share share, Stage<TOKENS> &stage, int first_slab) {
  auto cell = [&](int slab, int token, bool &valid) {
    slab += first_slab, token += share.first;
    valid = slab < a.slabs && token < share.end;
    return valid ? u32(slab * a.in.rows + token) : 0;
  };
  bool valid;
  constexpr int COPIES = STAGE_SLABS * 2 * TOKENS;
  UNROLL for (int first = 0; first < COPIES; first += PANEL_THREADS) {
    if (COPIES < PANEL_THREADS && threadIdx.x >= COPIES) break;
    int s = (first + threadIdx.x % PANEL_THREADS) / (2 * TOKENS), token = threadIdx.x / 2 % TOKENS, half = threadIdx.x % 2;
    const Words *from = (const Words *)a.in.codes + (2 * cell(s, token, valid) + half);
    start_copy(&stage.tokens[s][half][token], from, valid);
  }
  // The last threads take the scales, since in the narrowest panel they have no codes.
  u32 place = PANEL_THREADS - 1 - threadIdx.x;
  if (F::quantized && place < STAGE_SLABS * TOKENS / 2) {
    int s = 2 * place / TOKENS, token = 2 * place % TOKENS;
    const Pair *from = a.in.scales + cell(s, token, valid);
    start_copy((Words *)&stage.token_scales[s][token], from, valid);
  }
}

// for_each_stage calls multiply(stage) for every stage of the block's panels.
template <class F, int TOKENS, class Multiply>
DEVICE void for_each_stage(const Product &a, const Matrix &m, Share share, Stage<TOKENS> (&stages)[2], Multiply multiply) {
  // A stage takes about as long as a read from memory, and far longer than one from the cache.
  constexpr int PREFETCH_SLABS = 4 * STAGE_SLABS;
  int row = threadIdx.x % PANEL_ROWS, own = threadIdx.x / PANEL_ROWS, lane = row % TILE_ROWS;
  int begin = split_begin(a), end = split_end(a);
  const u8 *tile = tile_of_row<F>(a, m, share.expert, row);
  auto prefetch_stage = [&](int first_slab) {
    Places later = places_of<F>(a.slabs, lesser(first_slab + own, end - 1), lane);
    prefetch(tile + later.codes);
    if constexpr (F::extra_bytes != 0) prefetch(tile + later.extra);
  };
  auto request = [&](int first_slab) {
    prefetch_stage(first_slab + PREFETCH_SLABS);
    return load_slab<F>(tile, a.slabs, lesser(first_slab + own, end - 1), lane);
  };
  auto deliver = [&](Stage<TOKENS> &stage, const Packed &packed, int first_slab) {
    Slab s = unpack<F>(packed, first_slab + own);
    UNROLL for (int h = 0; h < 2; h++) stage.weights[own][h][row] = s.half[h];
    if constexpr (F::quantized) stage.weight_scales[own][row] = s.scales;
  };

  Packed packed = request(begin);
  ROLLED for (int ahead = STAGE_SLABS; ahead < PREFETCH_SLABS; ahead += STAGE_SLABS) prefetch_stage(begin + ahead);
  await_inputs();
  start_tokens<F>(a, share, stages[0], begin);
  deliver(stages[0], packed, begin);
  int current = 0;
  ROLLED for (int next = begin + STAGE_SLABS; next < end + STAGE_SLABS; next += STAGE_SLABS, current ^= 1) {
    finish_copies();
    __syncthreads();
    if (next < end) {
      packed = request(next);
      start_tokens<F>(a, share, stages[current ^ 1], next);
    }
    multiply(stages[current]);
    if (next < end) deliver(stages[current ^ 1], packed, next);
  }
}

// split_sums_of returns a token's sums for the rows of this block's panel.
DEVICE float *split_sums_of(const Product &a, int split, int token) {
  return a.split_sums + ((split * a.in.rows + token) * gridDim.y + blockIdx.y) * PANEL_ROWS;
}

// finish_pair writes one row of both tiles of a pair, for N tokens.
// token_of(i) is the place in the panel of the token whose sums are sum_of(i, side).
template <int N, class Token, class Sum>
DEVICE void finish_pair(const Product &a, const Matrix &m, Share share, int pair, int lane, Token token_of, Sum sum_of) {
  if (a.split_sums) {
    UNROLL for (int i = 0; i < N; i++) {
      int token = share.first + token_of(i);
      if (token >= share.end) continue;
      float *out = split_sums_of(a, blockIdx.z, token) + pair * 2 * TILE_ROWS + lane;
      out[0] = sum_of(i, 0), out[TILE_ROWS] = sum_of(i, 1);
    }
    return;
  }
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

// Grid: (tokens, blocks of pairs). A thread finishes four outputs of a token, so a
// block takes 8 tokens, or 16 of a gated product.
KERNEL(PANEL_THREADS, 1) join_products(Product a) {
  constexpr int LOADS = 4;
  const Matrix &m = matrix_of_block(a);
  int per_pair = a.gated ? TILE_ROWS : 2 * TILE_ROWS, outputs = PANEL_PAIRS * per_pair;
  int token = 4 * (blockIdx.x * PANEL_THREADS + threadIdx.x) / outputs, output = 4 * threadIdx.x % outputs;
  int splits = divide_up(a.slabs, a.split_slabs), row = output / per_pair * 2 * TILE_ROWS + output % per_pair;
  await_inputs();
  finish_four(a, m, 0, token, (blockIdx.y - m.first_block) * outputs + output, true, [&](int side) {
    Floats sum = {};
    ROLLED for (int first = 0; first < splits; first += LOADS) {
      Floats parts[LOADS];
      UNROLL for (int j = 0; j < LOADS; j++) parts[j] = load_floats(split_sums_of(a, lesser(first + j, splits - 1), token) + row + side * TILE_ROWS);
      UNROLL for (int j = 0; j < LOADS; j++) {
        UNROLL for (int i = 0; i < 4; i++) sum.at[i] += first + j < splits ? parts[j].at[i] : 0.0f;
      }
    }
    return sum;
  });
}
