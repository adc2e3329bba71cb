// What the three matrix product kernels share: one launch multiplies an image by
// up to three matrices, of any types that take that image.
//
// Work is dealt in pairs of weight tiles, and a thread computes the same row of
// both. Usually they are neighbours in one matrix. In a gated product they are
// the same tile of the gate and of the up matrix, which have one type, so the
// thread can apply the GLU.
//
// Grid: (runs of tokens, blocks of pairs). Blocks that read the same weights
// are thus neighbours, and all but the first find them in the cache.
#pragma once
#include "image.cuh"

struct Matrix {
  const u8 *tiles;
  const float *bias; // null, or padded like a row of out
  Output out;        // out.width is the number of rows
  int type;
  int first_block; // the first blockIdx.y that works on it
};

struct Product {
  Matrix matrices[3];
  Image in;
  const float *residual; // null, or added to the result of the only matrix
  int slabs;
  int gated;
  int pairs; // in a block of multiply_vectors: 1, 2 or 4
};

DEVICE const Matrix &matrix_of_block(const Product &a) {
  return a.matrices[(int(blockIdx.y) >= a.matrices[1].first_block) + (int(blockIdx.y) >= a.matrices[2].first_block)];
}

// tile_of_pair returns side 0 or 1 of a pair. Past the end it repeats the last tile.
template <class F> DEVICE const u8 *tile_of_pair(const Product &a, const Matrix &m, int pair, int side) {
  int tile = lesser(a.gated ? pair : 2 * pair + side, (m.out.width - 1) / TILE_ROWS);
  return (a.gated && side == 1 ? a.matrices[1].tiles : m.tiles) + tile * tile_bytes<F>(a.slabs);
}
