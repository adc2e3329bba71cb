// What the matrix product kernels share: one launch multiplies an operand by
// up to three matrices, of any types that take that operand.
//
// Work is dealt in pairs of weight tiles, and a thread computes the same row of
// both. Usually they are neighbours in one matrix. In a gated product they are
// the same tile of the gate and of the up matrix, which have one type, so the
// thread can apply the GLU.
//
// Grid: (shares of the tokens, blocks of pairs, splits of the slabs). Blocks that read
// the same weights are thus neighbours, and all but the first find them in the cache.
#pragma once
#include "activation.cuh"
#include "operand.cuh"

struct Matrix {
  const u8 *tiles;     // [expert][tile]; a dense matrix is one expert
  const float *bias;   // null, or for each expert, padded like a row of out
  const float *scales; // null, or one for each expert
  Output out;          // out.width is the number of an expert's rows
  int type;
  int first_block; // the first blockIdx.y that works on it
};

// A Share is the expert of a block, and the rows of the operand from first on that
// it takes: as many as the kernel does at a time, or up to end.
struct Share { int expert, first, end; };

struct Product {
  Matrix matrices[3];
  Operand in;
  const float *residual; // null, or added to the result of the only matrix
  const Share *shares;   // null for dense matrices
  float *split_sums;     // null without split-K; see panels.cuh
  int slabs, split_slabs; // in a row, and in each of its splits
  int gated, activation;
  int pairs; // in a block of multiply_vectors: 1, 2 or 4
};

// matrix_of_block returns the matrix that side 0 or 1 of the block's pairs belongs to.
DEVICE const Matrix &matrix_of_block(const Product &a, int side = 0) {
  int index = (int(blockIdx.y) >= a.matrices[1].first_block) + (int(blockIdx.y) >= a.matrices[2].first_block);
  return a.matrices[a.gated ? side : index];
}

// Shares are computed by an earlier kernel, so experts' weights cannot be asked for early.
DEVICE Share share_of_block(const Product &a, int tokens) {
  int first = blockIdx.x * tokens;
  if (!a.shares) return {0, first, lesser(first + tokens, a.in.rows)};
  await_inputs();
  return a.shares[blockIdx.x];
}

// tile_of_pair repeats the last tile past the end.
template <class F> DEVICE const u8 *tile_of_pair(const Product &a, const Matrix &m, int expert, int pair, int side) {
  int tiles = divide_up(m.out.width, TILE_ROWS), tile = lesser(a.gated ? pair : 2 * pair + side, tiles - 1);
  return matrix_of_block(a, side).tiles + u32(expert * tiles + tile) * tile_bytes<F>(a.slabs);
}

DEVICE float scale_of(const Matrix &m, int expert) { return m.scales ? m.scales[expert] : 1.0f; }

// finish_four makes four outputs of a row from sums(side), and writes them if live.
// side is 1 only for the up matrix of a gated product. Lanes call it as write_four asks.
template <class Sums> DEVICE void finish_four(const Product &a, const Matrix &m, int expert, int row, int column, bool live, Sums sums) {
  live = live && column < m.out.stride;
  auto total = [&](int side, const Matrix &own) {
    Floats sum = sums(side);
    UNROLL for (int i = 0; i < 4; i++) sum.at[i] *= scale_of(own, expert);
    if (own.bias) add_floats(sum, own.bias + expert * m.out.stride + column);
    return sum;
  };
  Floats v = {};
  if (live) {
    v = total(0, m);
    if (a.gated) {
      Floats up = total(1, a.matrices[1]);
      UNROLL for (int i = 0; i < 4; i++) v.at[i] = gated(a.activation, v.at[i], up.at[i]);
    }
    if (a.residual) add_floats(v, a.residual + u64(row) * m.out.stride + column);
  }
  write_four(m.out, row, column, v, live);
}
