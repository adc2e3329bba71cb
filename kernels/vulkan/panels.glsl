// What the products for larger batches share. A block of 256 threads multiplies a panel of
// 128 weight rows by one of 32 or 64 tokens, a stage at a time, while the next slabs are on
// their way to registers. A stage is four planes of 16 bytes for each row and token:
//
//   STAGED   the planes hold
//   TYPE     two slabs as they unpack
//   F16      a quantized slab's bytes as halves, which hold them exactly
//   F32      the values of half a quantized slab
//
// Bytes and halves still need their scales, and a group is the planes that share one. BLOCK.z
// takes a split of the slabs, as in ../cuda/panels.cuh. The includer defines STAGED,
// STAGE_WORDS, weight_place and token_place.

const uint TOKENS = SIZE, PLANES = 4;
const uint STAGE_HALVES = STAGED == TYPE ? 4 : STAGED == F16 ? 2 : 1;
const bool SCALES = QUANTIZED && STAGED != F32;
const uint SLAB_GROUPS = HALVES_DIFFER ? 2 : 1, GROUPS = SCALES ? STAGE_HALVES / 2 * SLAB_GROUPS : 1, GROUP_PLANES = PLANES / GROUPS;
// Bytes cannot take in a token's remainder (see operand.glsl), so it is staged as a token of its own, TOKENS on.
const bool REMAINDERS_APART = QUANTIZED && STAGED == TYPE;
const uint STAGED_TOKENS = REMAINDERS_APART ? 2 * TOKENS : TOKENS;

shared uvec4 stage[STAGE_WORDS];
// For each group: a row's scale and offset, and a token's step and the sum of its values.
shared float weight_scales[GROUPS * PANEL_ROWS], weight_offsets[OFFSETS ? GROUPS * PANEL_ROWS : 1];
shared float token_steps[GROUPS * STAGED_TOKENS], token_sums[OFFSETS ? GROUPS * STAGED_TOKENS : 1];

// The first 128 threads fetch even slabs, and the others odd ones. Each takes a row, and half a token.
struct HalfToken {
  uvec4 codes;
  vec2 scales;
};

struct Fetched {
  Packed weights;
  HalfToken token;
};

HalfToken fetch_token(Operand tokens, Share share, uint slab, bool wanted) {
  HalfToken x = HalfToken(uvec4(0), vec2(0));
  uint token = share.first + THREAD % PANEL_ROWS / 2, cell = slab * tokens.rows + token;
  if (wanted && token < min(share.end, share.first + TOKENS)) {
    x.codes = FourWords(advance(tokens.codes, 32 * cell)).at[THREAD % 2];
    if (QUANTIZED) x.scales = TwoFloats(tokens.scales).at[cell];
  }
  return x;
}

// Tokens and slabs past the end arrive as zeros.
Fetched fetch(Address tile, Operand tokens, Share share, uint slabs, uint slab) {
  return Fetched(load_slab(tile, slabs, min(slab, slabs - 1), THREAD % TILE_ROWS), fetch_token(tokens, share, slab, slab < slabs));
}

// put writes half a slab of a row or token, whose first plane is at place, and the next apart from it.
void put(uint place, uint apart, uvec4 bytes, uvec4 remainders, float scale, float offset) {
  if (STAGED == TYPE) {
    stage[place] = bytes;
    return;
  }
  vec4 v[4];
  UNROLL for (uint i = 0; i < 4; i++) v[i] = four_bytes(bytes[i]);
  if (remainders != uvec4(0)) {
    UNROLL for (uint i = 0; i < 4; i++) v[i] += four_bytes(remainders[i]) / FINER;
  }
  UNROLL for (uint i = 0; i < 4; i++) {
    if (STAGED == F32) {
      stage[place + i * apart] = floatBitsToUint(scale * v[i] + offset);
    } else if (i % 2 == 1) {
      stage[place + i / 2 * apart] = uvec4(packHalf2x16(v[i - 1].xy), packHalf2x16(v[i - 1].zw), packHalf2x16(v[i].xy), packHalf2x16(v[i].zw));
    }
  }
}

// These stage what belongs there of a slab, given the number of the stage's first half slab.

void deliver_weights(Packed weights, uint slab, uint first) {
  uint row = THREAD % PANEL_ROWS;
  Slab s = unpack(weights, slab);
  UNROLL for (uint h = 0; h < 2; h++) {
    uint own = 2 * slab + h - first, group = own * SLAB_GROUPS / 2;
    if (STAGE_HALVES == 1 && own != 0) continue;
    put(weight_place(row, own * PLANES / STAGE_HALVES), weight_place(0, 1), s.halves[h], uvec4(0), s.scales[h], s.offsets[h]);
    if (!SCALES || h >= SLAB_GROUPS) continue;
    weight_scales[group * PANEL_ROWS + row] = s.scales[h];
    if (OFFSETS) weight_offsets[group * PANEL_ROWS + row] = s.offsets[h];
  }
}

float sum_of(HalfToken x) { return HALVES_DIFFER ? x.scales.x * sum_bytes(x.codes) : x.scales.y; }

void deliver_token(HalfToken x, Operand tokens, Share share, uint slab, uint first) {
  uint token = THREAD % PANEL_ROWS / 2, h = THREAD % 2, own = 2 * slab + h - first, group = own * SLAB_GROUPS / 2;
  if (token >= TOKENS || own >= STAGE_HALVES) return;
  HalfToken remainder = fetch_token(tokens, share, a.slabs + slab, QUANTIZED && is_refined(tokens, x.scales.x));
  x.scales.x = abs(x.scales.x);
  uint plane = own * PLANES / STAGE_HALVES, at = group * STAGED_TOKENS + token;
  put(token_place(token, plane), token_place(0, 1) - token_place(0, 0), x.codes, remainder.codes, x.scales.x, 0);
  if (REMAINDERS_APART) stage[token_place(TOKENS + token, plane)] = remainder.codes;
  if (!SCALES || h >= SLAB_GROUPS) return;
  token_steps[at] = x.scales.x;
  if (OFFSETS) token_sums[at] = REMAINDERS_APART ? sum_of(x) : sum_of(x) + sum_of(remainder);
  if (REMAINDERS_APART) token_steps[at + TOKENS] = remainder.scales.x;
  if (REMAINDERS_APART && OFFSETS) token_sums[at + TOKENS] = sum_of(remainder);
}

void multiply_stage(Share share);

void multiply_panels(Share share) {
  uint row = THREAD % PANEL_ROWS, parity = THREAD / PANEL_ROWS, slabs = a.slabs;
  uint begin = BLOCK.z * a.split_slabs, end = min(begin + a.split_slabs, slabs);
  Address tile = tile_of_pair(share.expert, own_block() * PANEL_PAIRS + row / (2 * TILE_ROWS), row / TILE_ROWS % 2);
  Operand tokens = a.tokens;
  share_codebook();
  Fetched next = fetch(tile, tokens, share, slabs, begin + parity);
  ROLLED for (uint first = 2 * begin; first < 2 * end; first += STAGE_HALVES) {
    uint slab = first / 4 * 2 + parity;
    if (STAGE_HALVES == 4 || first / 2 == slab) {
      deliver_weights(next.weights, slab, first);
      deliver_token(next.token, tokens, share, slab, first);
      if (STAGE_HALVES > 1 || first % 2 == 1) next = fetch(tile, tokens, share, slabs, slab + 2);
    }
    barrier();
    multiply_stage(share);
    barrier();
  }
}

// finish_rows takes a token's sums for four rows of the panel, and for the same rows of their pair's other tile.
void finish_rows(Share share, uint token, uint row, vec4 sums, vec4 other) {
  token += share.first;
  if (token >= share.end) return;
  if (is_set(a.split_sums)) {
    FourFloats(split_sums_of(BLOCK.z, token)).at[row / 4] = sums;
    return;
  }
  Output result = a.matrices[own_matrix()].result;
  uint per_pair = outputs_of_pair(), within = row % (2 * TILE_ROWS);
  uint column = (own_block() * PANEL_PAIRS + row / (2 * TILE_ROWS)) * per_pair + within;
  if (within < per_pair && column < result.stride) write_floats(result, token, column, finished(share.expert, token, column, sums, other));
}
