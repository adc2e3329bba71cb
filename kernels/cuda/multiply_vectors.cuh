// Matrix products for decoding: 1 to 8 tokens a block, bound by memory.
//
// A block of 128 or 256 threads takes Product.pairs pairs of tiles. Eight lanes
// take a slab of both tiles of a pair, and a pair's runs of eight lanes take
// turns along its slabs, so a warp reads 512 adjacent bytes of each. Each thread
// keeps DEPTH slabs of both rows in flight, and asks for the first of them
// before the kernel ahead has finished.
#pragma once
#include "product.cuh"

constexpr int VECTOR_THREADS = 256;

// sums[token][side][run of 32 lanes][row of the tile]
template <int TOKENS> struct alignas(16) VectorSums { float at[TOKENS][2][VECTOR_THREADS / 32][TILE_ROWS]; };

template <class F, int TOKENS>
DEVICE void sum_along_rows(const Product &a, const Matrix &m, float (&sums)[TOKENS][2]) {
  constexpr int DEPTH = TOKENS == 1 ? 4 : 2;
  int lane = threadIdx.x % TILE_ROWS, ways = blockDim.x / TILE_ROWS / a.pairs;
  int pair = (blockIdx.y - m.first_block) * a.pairs + threadIdx.x / TILE_ROWS / ways;
  int first = threadIdx.x / TILE_ROWS % ways;
  const u8 *tiles[2] = {tile_of_pair<F>(a, m, pair, 0), tile_of_pair<F>(a, m, pair, 1)};

  Packed ahead[DEPTH][2] = {};
  auto request = [&](int d, int slab) {
    if (slab >= a.slabs) return;
    UNROLL for (int side = 0; side < 2; side++) ahead[d][side] = load_slab<F>(tiles[side], a.slabs, slab, lane);
  };
  UNROLL for (int d = 0; d < DEPTH; d++) request(d, first + d * ways);
  await_inputs();

  ROLLED for (int start = first; start < a.slabs; start += DEPTH * ways) {
    UNROLL for (int d = 0; d < DEPTH; d++) {
      int slab = start + d * ways;
      if (slab >= a.slabs) break;
      Slab w[2] = {unpack<F>(ahead[d][0], slab), unpack<F>(ahead[d][1], slab)};
      request(d, slab + DEPTH * ways);
      u32 cell = slab * a.in.rows + blockIdx.x * TOKENS;
      const Words *codes = (const Words *)a.in.codes + 2 * cell;
      UNROLL for (int t = 0; t < TOKENS; t++) {
        Slab x = {{codes[2 * t], codes[2 * t + 1]}, {}};
        if constexpr (F::quantized) x.scales = a.in.scales[cell + t];
        UNROLL for (int side = 0; side < 2; side++) sums[t][side] = add_dot<F>(sums[t][side], w[side], x);
      }
    }
  }
}

DEVICE void add_floats(Floats &sum, const float *from) {
  Floats v = load_floats(from);
  UNROLL for (int i = 0; i < 4; i++) sum.at[i] += v.at[i];
}

// A thread finishes four outputs of a token. A gated block of four pairs has
// 32 outputs for each token, which is what writing an image takes.
template <int TOKENS> DEVICE void finish_vectors(const Product &a, const Matrix &m, const VectorSums<TOKENS> &shared) {
  int per_pair = a.gated ? TILE_ROWS : 2 * TILE_ROWS, outputs = a.pairs * per_pair;
  int token = 4 * threadIdx.x / outputs, output = 4 * threadIdx.x % outputs;
  int column = (blockIdx.y - m.first_block) * outputs + output, row = blockIdx.x * TOKENS + token;
  bool live = token < TOKENS && column < m.out.stride;
  auto total = [&](int side, const float *bias) {
    int runs = blockDim.x / 32 / a.pairs;
    Floats sum = {};
    for (int i = 0; i < runs; i++) add_floats(sum, &shared.at[token][side][output / per_pair * runs + i][output % TILE_ROWS]);
    if (bias) add_floats(sum, bias + column);
    return sum;
  };
  Floats v = {};
  if (live) {
    v = total(output % per_pair / TILE_ROWS, m.bias);
    if (a.gated) {
      Floats up = total(1, a.matrices[1].bias);
      UNROLL for (int i = 0; i < 4; i++) v.at[i] = gate_with_silu(v.at[i], up.at[i]);
    }
    if (a.residual) add_floats(v, a.residual + u64(row) * m.out.stride + column);
  }
  write_four(m.out, row, column, v, live);
}

template <int TOKENS> DEVICE void multiply_vectors(const Product &a, VectorSums<TOKENS> &shared) {
  Matrix m = matrix_of_block(a);
  float sums[TOKENS][2] = {};
  with_format(m.type, [&](auto format) { sum_along_rows<decltype(format), TOKENS>(a, m, sums); });
  UNROLL for (int t = 0; t < TOKENS; t++) {
    UNROLL for (int side = 0; side < 2; side++) {
      float sum = sums[t][side];
      sum += shuffle_xor(sum, 8);
      sum += shuffle_xor(sum, 16);
      if (threadIdx.x % 32 < TILE_ROWS) shared.at[t][side][threadIdx.x / 32][threadIdx.x % 32] = sum;
    }
  }
  __syncthreads();
  finish_vectors<TOKENS>(a, m, shared);
}

#define MULTIPLY_VECTORS(TOKENS)                                   \
  KERNEL(VECTOR_THREADS, 2) multiply_vectors_##TOKENS(Product a) { \
    __shared__ VectorSums<TOKENS> shared;                          \
    multiply_vectors<TOKENS>(a, shared);                           \
  }
MULTIPLY_VECTORS(1)
MULTIPLY_VECTORS(2)
MULTIPLY_VECTORS(4)
MULTIPLY_VECTORS(8)
