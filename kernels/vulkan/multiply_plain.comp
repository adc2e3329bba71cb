#version 460
// The product of panels without matrix hardware. A thread has 4 adjacent rows by 4 or 8 tokens.
// Without a fast integer dot product, as on Vega, quantized values are staged as floats.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "product.glsl"

const uint STAGED = QUANTIZED && !DOT ? F32 : TYPE;
const uint ROW_WAYS = PANEL_ROWS / 4, OWN = SIZE * ROW_WAYS / THREADS;

// Neighbouring threads read adjacent words. The padding spreads the writes over the memory banks.
const uint WEIGHT_LINE = ROW_WAYS + 2, TOKEN_LINE = (QUANTIZED && DOT ? 2 : 1) * SIZE + 2, STAGE_WORDS = 16 * WEIGHT_LINE + 4 * TOKEN_LINE;
uint weight_place(uint row, uint plane) { return (4 * plane + row % 4) * WEIGHT_LINE + row / 4; }
uint token_place(uint token, uint plane) { return 16 * WEIGHT_LINE + plane * TOKEN_LINE + token; }

#include "panels.glsl"

#define FIRST_ROW (THREAD % ROW_WAYS * 4)
#define FIRST_TOKEN (THREAD / ROW_WAYS * OWN)
#define FOUR_ROWS(array, at) vec4(array[at], array[at + 1], array[at + 2], array[at + 3])

vec4 sums[OWN];
// The sums of a group's bytes, before its scales apply.
ivec4 integers[OWN];

void multiply_plane(uint plane, uint first_token) {
  uint rows = weight_place(0, plane) + THREAD % ROW_WAYS, tokens = token_place(first_token, plane);
  uvec4 w[4];
  UNROLL for (uint i = 0; i < 4; i++) w[i] = stage[rows + weight_place(i, 0)];
  UNROLL for (uint t = 0; t < OWN; t++) {
    uvec4 x = stage[tokens + t];
    UNROLL for (uint i = 0; i < 4; i++) {
      if (SCALES) {
        integers[t][i] = add_bytes(integers[t][i], w[i], x);
      } else {
        sums[t][i] = add_floats(sums[t][i], STAGED, w[i], x);
      }
    }
  }
}

void multiply_group(uint group, uint first_token) {
  UNROLL for (uint t = 0; t < OWN; t++) integers[t] = ivec4(0);
  UNROLL for (uint i = 0; i < GROUP_PLANES; i++) multiply_plane(group * GROUP_PLANES + i, first_token);
  uint row = group * PANEL_ROWS + FIRST_ROW, token = group * STAGED_TOKENS + first_token;
  vec4 scales = FOUR_ROWS(weight_scales, row), offsets = vec4(0);
  if (OFFSETS) offsets = FOUR_ROWS(weight_offsets, row);
  UNROLL for (uint t = 0; t < OWN; t++) {
    sums[t] += scales * vec4(integers[t]) * token_steps[token + t];
    if (OFFSETS) sums[t] += offsets * token_sums[token + t];
  }
}

bool has_remainders(uint group) {
  uint steps = 0;
  UNROLL for (uint t = 0; t < OWN; t++) steps |= floatBitsToUint(token_steps[group * STAGED_TOKENS + TOKENS + FIRST_TOKEN + t]);
  return steps != 0;
}

// Rolled loops keep the registers few, whatever the compiler would hoist.
void multiply_stage(Share share) {
  if (share.first + FIRST_TOKEN >= share.end) return;
  if (SCALES) {
    ROLLED for (uint i = 0; i < 2 * GROUPS; i++) {
      if (i % 2 == 0 || has_remainders(i / 2)) multiply_group(i / 2, i % 2 * TOKENS + FIRST_TOKEN);
    }
  } else {
    ROLLED for (uint plane = 0; plane < PLANES; plane++) multiply_plane(plane, FIRST_TOKEN);
  }
}

void main() {
  Share share = own_share(TOKENS);
  if (share.first >= share.end) return;
  UNROLL for (uint t = 0; t < OWN; t++) sums[t] = vec4(0);
  multiply_panels(share);
  // The sums move to the front in turn, since registers cannot be indexed.
  ROLLED for (uint t = 0; t < OWN; t++) {
    finish_rows(share, FIRST_TOKEN + t, FIRST_ROW, sums[0], subgroupShuffleXor(sums[0], TILE_ROWS / 4));
    UNROLL for (uint i = 1; i < OWN; i++) sums[i - 1] = sums[i];
  }
}
