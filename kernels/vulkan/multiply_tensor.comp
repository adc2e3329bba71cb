#version 460
// The product of panels with cooperative matrices. The tokens are the left factor. Bytes are
// multiplied as halves, exactly, and each group's scales then apply to the sums: loaded with
// a stride of zero, they fill a matrix whose elements lie as those of the sums do.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "matrices.glsl"
#include "product.glsl"

const uint STAGED = F16;
// A row or token has its four planes side by side, and a fifth word spreads them over the memory banks.
const uint LINE = 5, STAGE_WORDS = (PANEL_ROWS + SIZE) * LINE;
uint weight_place(uint row, uint plane) { return row * LINE + plane; }
uint token_place(uint token, uint plane) { return (PANEL_ROWS + token) * LINE + plane; }

#include "panels.glsl"

// A subgroup has DOWN by ACROSS matrices of sums. Matrix.Fits in vulkan.go sees to it that both are at least 1.
const uint TOKEN_WAYS = SUBGROUPS > 16 ? 4 : SUBGROUPS / 4, ROW_WAYS = SUBGROUPS / TOKEN_WAYS;
const uint DOWN = TOKENS / TOKEN_WAYS / MATRIX_M, ACROSS = PANEL_ROWS / ROW_WAYS / MATRIX_N;

uint token_of(uint t) { return (gl_SubgroupID / ROW_WAYS * DOWN + t) * MATRIX_M; }
uint weight_row_of(uint r) { return (gl_SubgroupID % ROW_WAYS * ACROSS + r) * MATRIX_N; }

// parts are the sums of a group, before its scales apply. Mesa 25 cannot pass matrices to a function.
Sums sums[DOWN * ACROSS], parts[DOWN * ACROSS];

void add_products(uint plane) {
  Right weights[ACROSS];
  UNROLL for (uint r = 0; r < ACROSS; r++) coopMatLoad(weights[r], stage, weight_place(weight_row_of(r), plane), LINE, BY_COLUMNS);
  UNROLL for (uint t = 0; t < DOWN; t++) {
    Left tokens;
    coopMatLoad(tokens, stage, token_place(token_of(t), plane), LINE, BY_ROWS);
    UNROLL for (uint r = 0; r < ACROSS; r++) {
      uint i = t * ACROSS + r;
      if (QUANTIZED) {
        parts[i] = coopMatMulAdd(tokens, weights[r], parts[i]);
      } else {
        sums[i] = coopMatMulAdd(tokens, weights[r], sums[i]);
      }
    }
  }
}

void multiply_group(uint group) {
  UNROLL for (uint i = 0; i < DOWN * ACROSS; i++) parts[i] = Sums(0);
  UNROLL for (uint k = 0; k < GROUP_PLANES; k += MATRIX_WORDS) add_products(group * GROUP_PLANES + k);
  Sums scales[ACROSS], offsets[ACROSS];
  UNROLL for (uint r = 0; r < ACROSS; r++) {
    coopMatLoad(scales[r], weight_scales, group * PANEL_ROWS + weight_row_of(r), 0, BY_ROWS);
    if (OFFSETS) coopMatLoad(offsets[r], weight_offsets, group * PANEL_ROWS + weight_row_of(r), 0, BY_ROWS);
  }
  UNROLL for (uint t = 0; t < DOWN; t++) {
    Sums of_tokens;
    coopMatLoad(of_tokens, token_steps, group * TOKENS + token_of(t), 0, BY_COLUMNS);
    UNROLL for (uint r = 0; r < ACROSS; r++) sums[t * ACROSS + r] += scales[r] * parts[t * ACROSS + r] * of_tokens;
    if (!OFFSETS) continue;
    coopMatLoad(of_tokens, token_sums, group * TOKENS + token_of(t), 0, BY_COLUMNS);
    UNROLL for (uint r = 0; r < ACROSS; r++) sums[t * ACROSS + r] += offsets[r] * of_tokens;
  }
}

void multiply_stage(Share share) {
  if (share.first + token_of(0) >= share.end) return;
  if (QUANTIZED) {
    ROLLED for (uint group = 0; group < GROUPS; group++) multiply_group(group);
  } else {
    ROLLED for (uint plane = 0; plane < PLANES; plane += MATRIX_WORDS) add_products(plane);
  }
}

// The sums leave through the stage, for this many tokens at a time.
const uint PASS_TOKENS = 16, ROW_WORDS = PANEL_ROWS / 4;

void main() {
  Share share = own_share(TOKENS);
  if (share.first >= share.end) return;
  UNROLL for (uint i = 0; i < DOWN * ACROSS; i++) sums[i] = Sums(0);
  multiply_panels(share);
  ROLLED for (uint first = 0; first < TOKENS; first += PASS_TOKENS) {
    UNROLL for (uint i = 0; i < DOWN * ACROSS; i++) {
      uint token = token_of(i / ACROSS) - first;
      if (token < PASS_TOKENS) coopMatStore(sums[i], stage, token * ROW_WORDS + weight_row_of(i % ACROSS) / 4, ROW_WORDS, BY_ROWS);
    }
    barrier();
    ROLLED for (uint i = THREAD; i < PASS_TOKENS * ROW_WORDS; i += THREADS) {
      finish_rows(share, first + i / ROW_WORDS, i % ROW_WORDS * 4, uintBitsToFloat(stage[i]), uintBitsToFloat(stage[i ^ TILE_ROWS / 4]));
    }
    barrier();
  }
}
