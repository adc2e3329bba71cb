// The product of panels on NVIDIA's tensor cores. The eight warps lie four along
// the rows and two along the tokens, so each has 2 pairs of tiles by 2, 4 or 8 runs
// of 8 tokens. A pair is the 16 rows of one mma.
#pragma once
#include "panels.cuh"

constexpr u64 TENSOR_TYPES = COMPILED_TYPES & ~(1ull << F32) & ~(TENSOR_BFLOAT ? 0 : 1ull << BF16);
constexpr int WARP_PAIRS = 2;

DEVICE float scale_biased(int biased, float scale) { return fmaf(__uint_as_float(biased), scale, scale * -BIAS); }

// w holds the scales of the lane's two rows, and x those of its two tokens.
template <class F> DEVICE void add_product(float *sums, const u32 *a, const u32 *b, const Pair *w, const Floats &x) {
  if constexpr (F::type == F16) {
    multiply_halves(sums, a, b);
#if TENSOR_BFLOAT
  } else if constexpr (F::type == BF16) {
    mma_m16n8k16_bf16(sums, a, b);
#endif
  } else if constexpr (F::has_two_scales) {
    UNROLL for (int h = 0; h < 2; h++) {
      int c[4] = {BIAS_BITS, BIAS_BITS, BIAS_BITS, BIAS_BITS};
      multiply_16_bytes(c, a + 2 * h, b[h]);
      UNROLL for (int i = 0; i < 4; i++) sums[i] += scale_biased(c[i], h ? w[i / 2].second : w[i / 2].first) * x.at[i % 2 * 2];
    }
  } else {
    int c[4] = {BIAS_BITS, BIAS_BITS, BIAS_BITS, BIAS_BITS};
    multiply_32_bytes(c, a, b);
    UNROLL for (int i = 0; i < 4; i++) {
      sums[i] += scale_biased(c[i], w[i / 2].first) * x.at[i % 2 * 2];
      if constexpr (F::has_offset) sums[i] += w[i / 2].second * x.at[i % 2 * 2 + 1];
    }
    if constexpr (F::type == Q2_K) {
      u32 minimums[4];
      UNROLL for (int i = 0; i < 4; i++) minimums[i] = minimum_bytes(w[i % 2], i / 2), c[i] = BIAS_BITS;
      multiply_32_bytes(c, minimums, b);
      UNROLL for (int i = 0; i < 4; i++) sums[i] -= scale_biased(c[i], minimum_step(w[i / 2])) * x.at[i % 2 * 2];
    }
  }
}

template <class F, int WARP_RUNS, int TOKENS>
DEVICE void multiply_slab(float (&sums)[WARP_PAIRS][WARP_RUNS][4], const Stage<TOKENS> &stage, int s, int first_row, int first_token) {
  int lane = threadIdx.x % 32;
  u32 a[WARP_PAIRS][4];
  Pair w[WARP_PAIRS][2] = {};
  UNROLL for (int p = 0; p < WARP_PAIRS; p++) {
    load_matrices(a[p], &stage.weights[s][lane / 16][first_row + 16 * p + lane % 16]);
    if constexpr (F::quantized) {
      UNROLL for (int side = 0; side < 2; side++) w[p][side] = stage.weight_scales[s][first_row + 16 * p + 8 * side + lane / 4];
    }
  }
  UNROLL for (int two = 0; two < WARP_RUNS; two += 2) {
    u32 b[4];
    load_matrices(b, &stage.tokens[s][lane / 8 % 2][first_token + 8 * two + lane / 16 * 8 + lane % 8]);
    UNROLL for (int r = 0; r < 2; r++) {
      Floats x = {};
      if constexpr (F::quantized) x = *(const Floats *)&stage.token_scales[s][first_token + 8 * (two + r) + lane % 4 * 2];
      UNROLL for (int p = 0; p < WARP_PAIRS; p++) add_product<F>(sums[p][two + r], a[p], b + 2 * r, w[p], x);
    }
  }
}

template <int TOKENS> DEVICE void multiply_on_tensor_cores(const Product &a, Stage<TOKENS> (&stages)[2]) {
  constexpr int WARP_RUNS = TOKENS / 16;
  const Matrix &m = matrix_of_block(a);
  Share share = share_of_block(a, TOKENS);
  if (share.first >= share.end) return;
  int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
  int first_pair = warp % 4 * WARP_PAIRS, first_token = warp / 4 * 8 * WARP_RUNS;
  bool busy = share.first + first_token < share.end;
  float sums[WARP_PAIRS][WARP_RUNS][4] = {};
  with_format<TENSOR_TYPES>(m.type, [&](auto format) {
    using F = decltype(format);
    for_each_stage<F>(a, m, share, stages, [&](const Stage<TOKENS> &stage) {
      if (!busy) return;
      ROLLED for (int s = 0; s < STAGE_SLABS; s++) multiply_slab<F>(sums, stage, s, 16 * first_pair, first_token);
    });
  });
  share = share_of_block(a, TOKENS); // Reading it again spares the loop a register.
  UNROLL for (int p = 0; p < WARP_PAIRS; p++) {
    finish_pair<2 * WARP_RUNS>(
        a, m, share, first_pair + p, lane / 4, [&](int i) { return first_token + i / 2 * 8 + lane % 4 * 2 + i % 2; },
        [&](int i, int side) { return sums[p][i / 2][2 * side + i % 2]; });
  }
}
