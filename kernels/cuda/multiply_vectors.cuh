// Matrix products for decoding: 1 to 8 tokens a block, bound by memory.
//
// A block of 128 or 256 threads takes Product.pairs pairs of tiles. Eight lanes
// take a slab of both tiles of a pair, and a pair's runs of eight lanes take
// turns along its slabs, so a warp reads 512 adjacent bytes of each. A thread
// asks for several slabs of both rows at once, and for the first of them before
// the kernel ahead has finished. It asks for no more until it has used them:
// loads return in order, so its activations would wait behind the new weights.
#pragma once
#include "product.cuh"

constexpr int VECTOR_THREADS = 256;

// sums[token][side][run of 32 lanes][row of the tile]
template <int TOKENS> struct alignas(16) VectorSums { float at[TOKENS][2][VECTOR_THREADS / 32][TILE_ROWS]; };

template <class F, int TOKENS>
DEVICE void sum_along_rows(const Product &a, const Matrix &m, Share share, float (&sums)[TOKENS][2]) {
  // As many slabs as fit in 128 registers; AMD hides latency better with more
  // waves instead. With few tokens their activations are asked for together too.
  constexpr bool FEW = TOKENS <= 2;
  constexpr bool SMALL = F::bits == 4 && !F::has_table;
  constexpr int DEPTH = !DEEP_LOADS   ? (TOKENS == 1 ? 2 : 1)
                        : TOKENS == 1 ? (SMALL ? 4 : 3) - TIGHT_REGISTERS
                                      : (TOKENS == 8 && !SMALL ? 1 : 2);
  int lane = threadIdx.x % TILE_ROWS, ways = blockDim.x / TILE_ROWS / a.pairs;
  int pair = (blockIdx.y - m.first_block) * a.pairs + threadIdx.x / TILE_ROWS / ways;
  int first = threadIdx.x / TILE_ROWS % ways;
  const u8 *tiles[2] = {tile_of_pair<F>(a, m, share.expert, pair, 0), tile_of_pair<F>(a, m, share.expert, pair, 1)};

  Packed packed[DEPTH][2];
  auto request = [&](int start) {
    UNROLL for (int d = 0; d < DEPTH; d++) {
      UNROLL for (int side = 0; side < 2; side++) {
        packed[d][side] = start + d * ways < a.slabs ? load_slab<F>(tiles[side], a.slabs, start + d * ways, lane) : Packed{};
      }
    }
  };
  auto activations = [&](int slab, int token) {
    u32 cell = slab * a.in.rows + share.first;
    const Words *codes = (const Words *)a.in.codes + 2 * cell;
    return Slab{{codes[2 * token], codes[2 * token + 1]}, F::quantized ? (a.in.scales + cell)[token] : Pair{}};
  };
  const u32 *codebook = share_codebook<F>();
  request(first);
  await_inputs();

  ROLLED for (int start = first; start < a.slabs; start += DEPTH * ways) {
    Slab x[DEPTH][TOKENS];
    if constexpr (FEW) {
      UNROLL for (int i = 0; i < DEPTH * TOKENS; i++) {
        x[i / TOKENS][i % TOKENS] = activations(lesser(start + i / TOKENS * ways, a.slabs - 1), i % TOKENS);
      }
    }
    repeat<DEPTH>([&](int d) {
      // A slab past the end is zeros. Skipping it would let the compiler delay the early loads.
      int slab = start + d * ways;
      if (!FEW && slab >= a.slabs) return;
      Slab w[2] = {unpack<F>(packed[d][0], slab, codebook), unpack<F>(packed[d][1], slab, codebook)};
      UNROLL for (int t = 0; t < TOKENS; t++) {
        if constexpr (!FEW) x[d][t] = activations(slab, t);
        UNROLL for (int side = 0; side < 2; side++) sums[t][side] = add_dot<F>(sums[t][side], w[side], x[d][t]);
      }
    });
    request(start + DEPTH * ways);
  }
}

// A thread finishes four outputs of a token. A gated block of four pairs has
// 32 outputs for each token, which is what writing an operand takes.
template <int TOKENS>
DEVICE void finish_vectors(const Product &a, const Matrix &m, Share share, const VectorSums<TOKENS> &shared) {
  int per_pair = a.gated ? TILE_ROWS : 2 * TILE_ROWS, outputs = a.pairs * per_pair;
  int token = 4 * threadIdx.x / outputs, output = 4 * threadIdx.x % outputs;
  int column = (blockIdx.y - m.first_block) * outputs + output, runs = blockDim.x / 32 / a.pairs;
  finish_four(a, m, share.expert, share.first + token, column, token < TOKENS, [&](int side) {
    side += output % per_pair / TILE_ROWS;
    Floats sum = {};
    for (int i = 0; i < runs; i++) add_floats(sum, &shared.at[token][side][output / per_pair * runs + i][output % TILE_ROWS]);
    return sum;
  });
}

template <int TOKENS> DEVICE void multiply_vectors(const Product &a, VectorSums<TOKENS> &shared) {
  const Matrix &m = matrix_of_block(a);
  // Experts come a token at a time.
  auto own_share = [&] { return TOKENS == 1 ? share_of_block(a, 1) : Share{0, int(blockIdx.x) * TOKENS, a.in.rows}; };
  Share share = own_share();
  if (TOKENS == 1 && share.first >= share.end) return;
  float sums[TOKENS][2] = {};
  with_format(m.type, [&](auto format) { sum_along_rows<decltype(format), TOKENS>(a, m, share, sums); });
  UNROLL for (int t = 0; t < TOKENS; t++) {
    UNROLL for (int side = 0; side < 2; side++) {
      float sum = sums[t][side];
      sum += shuffle_xor(sum, 8);
      sum += shuffle_xor(sum, 16);
      if (threadIdx.x % 32 < TILE_ROWS) shared.at[t][side][threadIdx.x / 32][threadIdx.x % 32] = sum;
    }
  }
  __syncthreads();
  // Reading the share again leaves its registers to the weights.
  finish_vectors<TOKENS>(a, m, own_share(), shared);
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
