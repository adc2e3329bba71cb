#version 460
// Matrix products for decoding: 1 to 8 tokens a block, bound by memory. A block takes
// 1, 2 or 4 pairs of tiles. Eight threads take a slab of both tiles of a pair, and a
// pair's runs of eight take turns along its slabs.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "product.glsl"

const uint TOKENS = SIZE;
// The threads whose sums meet by shuffles.
const uint RUN = SUBGROUP < TILE_ROWS ? TILE_ROWS : SUBGROUP > 32 ? 32 : SUBGROUP, RUNS = THREADS / RUN;

shared float run_sums[TOKENS * 2 * RUNS * TILE_ROWS];

uint place_of(uint token, uint side, uint run, uint row) { return ((token * 2 + side) * RUNS + run) * TILE_ROWS + row; }

// x_scales are the step of the token's bytes, and the sum of its values.
float add_slab(float sum, Slab w, uvec4 low, uvec4 high, vec2 x_scales) {
  if (!QUANTIZED) return add_floats(add_floats(sum, TYPE, w.halves[0], low), TYPE, w.halves[1], high);
  float dots;
  if (HAS_TWO_SCALES) {
    dots = w.scales.x * dot_bytes(w.halves[0], low) + w.scales.y * dot_bytes(w.halves[1], high);
  } else if (DOT) {
    dots = w.scales.x * add_bytes(add_bytes(0, w.halves[0], low), w.halves[1], high);
  } else {
    dots = w.scales.x * add_floats(dot_bytes(w.halves[0], low), TYPE, w.halves[1], high);
  }
  if (TYPE == Q2_K) dots += w.offsets.x * sum_bytes(low) + w.offsets.y * sum_bytes(high);
  if (HAS_OFFSET) sum += w.offsets.x * x_scales.y;
  return sum + dots * x_scales.x;
}

void sum_along_rows(Share share) {
  uint lane = THREAD % TILE_ROWS, ways = THREADS / TILE_ROWS / a.pairs, slabs = a.slabs;
  uint pair = own_block() * a.pairs + THREAD / TILE_ROWS / ways;
  Address tiles[2] = {tile_of_pair(share.expert, pair, 0), tile_of_pair(share.expert, pair, 1)};
  Operand tokens = a.tokens;
  vec2 sums[TOKENS];
  UNROLL for (uint t = 0; t < TOKENS; t++) sums[t] = vec2(0);

  // A slab comes a second time for the tokens, a bit each, that have a remainder there.
  uint refining = 0;
  ROLLED for (uint slab = THREAD / TILE_ROWS % ways; slab < slabs; slab += refining == 0 ? ways : 0) {
    Packed loaded[2] = {load_slab(tiles[0], slabs, slab, lane), load_slab(tiles[1], slabs, slab, lane)};
    uint cell = (refining != 0 ? slabs + slab : slab) * tokens.rows + share.first, refined = 0;
    FourWords codes = FourWords(advance(tokens.codes, 32 * cell));
    TwoFloats scales = TwoFloats(advance(tokens.scales, 8 * cell));
    Slab w[2] = {unpack(loaded[0], slab), unpack(loaded[1], slab)};
    UNROLL for (uint t = 0; t < TOKENS; t++) {
      uvec4 low = codes.at[2 * t], high = codes.at[2 * t + 1];
      vec2 x_scales = vec2(0);
      if (QUANTIZED) {
        x_scales = scales.at[t];
        if (refining != 0 && (refining >> t & 1) == 0) x_scales = vec2(0);
        refined |= uint(is_refined(tokens, x_scales.x)) << t;
        x_scales.x = abs(x_scales.x);
      }
      sums[t] = vec2(add_slab(sums[t].x, w[0], low, high, x_scales), add_slab(sums[t].y, w[1], low, high, x_scales));
    }
    refining = refining == 0 ? refined : 0;
  }

  UNROLL for (uint t = 0; t < TOKENS; t++) {
    UNROLL for (uint mask = TILE_ROWS; mask < RUN; mask *= 2) sums[t] += subgroupShuffleXor(sums[t], mask);
  }
  if (THREAD % RUN >= TILE_ROWS) return;
  UNROLL for (uint i = 0; i < 2 * TOKENS; i++) run_sums[place_of(i / 2, i % 2, THREAD / RUN, lane)] = sums[i / 2][i % 2];
}

vec4 four_sums(uint at) { return vec4(run_sums[at], run_sums[at + 1], run_sums[at + 2], run_sums[at + 3]); }

// A thread finishes four outputs of a token. A gated block of four pairs has 32
// outputs for each token, which is what writing an operand takes.
void finish_vectors(Share share) {
  uint per_pair = outputs_of_pair(), outputs = a.pairs * per_pair, runs = RUNS / a.pairs;
  uint token = 4 * THREAD / outputs, column = 4 * THREAD % outputs;
  vec4 sums = vec4(0), up = vec4(0);
  ROLLED for (uint i = 0; token < TOKENS && i < runs; i++) {
    uint run = column / per_pair * runs + i;
    sums += four_sums(place_of(token, column % per_pair / TILE_ROWS, run, column % TILE_ROWS));
    up += four_sums(place_of(token, 1, run, column % TILE_ROWS));
  }
  finish_four(share.expert, share.first + token, own_block() * outputs + column, sums, up, token < TOKENS);
}

void main() {
  Share share = own_share(TOKENS);
  if (share.first >= share.end) return;
  share_codebook();
  sum_along_rows(share);
  barrier();
  finish_vectors(share);
}
