// What the matrix products share. They deal pairs of tiles as ../cuda/product.cuh says,
// but all the matrices of a launch have the pipeline's TYPE.
#include "activation.glsl"
#include "operand.glsl"
#include "share.glsl"
#include "slabs.glsl"

struct Matrix {
  Address tiles, bias, scales;
  Output result;
  uint type, first_block;
};

ARGUMENTS {
  Matrix matrices[3];
  Operand tokens;
  Address residual, shares, split_sums;
  uint slabs, split_slabs, gated, activation, pairs;
};

// own_matrix returns the number of the block's matrix, which in a gated product is the gate.
uint own_matrix() { return uint(BLOCK.y >= a.matrices[1].first_block) + uint(BLOCK.y >= a.matrices[2].first_block); }
uint own_block() { return BLOCK.y - a.matrices[own_matrix()].first_block; }
uint outputs_of_pair() { return a.gated != 0 ? TILE_ROWS : 2 * TILE_ROWS; }

Share own_share(uint tokens) {
  uint first = BLOCK.x * tokens, at = 3 * BLOCK.x;
  return Share(optional_word(a.shares, at, 0), optional_word(a.shares, at + 1, first), optional_word(a.shares, at + 2, min(first + tokens, a.tokens.rows)));
}

// tile_of_pair repeats the last tile past the end.
Address tile_of_pair(uint expert, uint pair, uint side) {
  uint m = own_matrix(), tiles = divide_up(a.matrices[m].result.width, TILE_ROWS);
  uint tile = min(a.gated != 0 ? pair : 2 * pair + side, tiles - 1);
  return advance(a.gated != 0 && side == 1 ? a.matrices[1].tiles : a.matrices[m].tiles, (expert * tiles + tile) * tile_bytes(a.slabs));
}

vec4 scaled_and_biased(uint m, uint expert, uint column, vec4 sums) {
  sums *= optional_float(a.matrices[m].scales, expert, 1);
  if (is_set(a.matrices[m].bias)) sums += load_four(row_of(a.matrices[m].bias, expert, a.matrices[m].result.width), column);
  return sums;
}

// finished makes four outputs of their sums. Only a gated product looks at up.
vec4 finished(uint expert, uint row, uint column, vec4 sums, vec4 up) {
  uint m = own_matrix();
  vec4 v = scaled_and_biased(m, expert, column, sums);
  if (a.gated != 0) v = gated(a.activation, v, scaled_and_biased(1, expert, column, up));
  if (is_set(a.residual)) v += load_four(row_of(a.residual, row, a.matrices[m].result.width), column);
  return v;
}

// finish_four writes them if live. Threads call it as write_four asks.
void finish_four(uint expert, uint row, uint column, vec4 sums, vec4 up, bool live) {
  Output result = a.matrices[own_matrix()].result;
  if (live && column < result.stride) sums = finished(expert, row, column, sums, up);
  write_four(result, row, column, sums, live);
}

const uint PANEL_ROWS = 128, PANEL_PAIRS = PANEL_ROWS / (2 * TILE_ROWS);

// split_sums_of returns a token's sums for the rows of this block's panel.
Address split_sums_of(uint split, uint token) {
  return advance(a.split_sums, 4 * ((split * a.tokens.rows + token) * GRID.y + BLOCK.y) * PANEL_ROWS);
}
