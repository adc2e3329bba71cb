#version 460
// Adds the results of split-K in order. Grid: (tokens, blocks of pairs). A thread finishes four outputs of a token.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "product.glsl"

void main() {
  uint per_pair = outputs_of_pair(), outputs = PANEL_PAIRS * per_pair, splits = divide_up(a.slabs, a.split_slabs);
  uint token = own_column() / outputs, column = own_column() % outputs, row = column / per_pair * 2 * TILE_ROWS + column % per_pair;
  vec4 sums = vec4(0), up = vec4(0);
  for (uint split = 0; split < splits; split++) {
    Address parts = split_sums_of(split, token);
    sums += load_four(parts, row);
    if (a.gated != 0) up += load_four(parts, row + TILE_ROWS);
  }
  finish_four(0, token, own_block() * outputs + column, sums, up, true);
}
