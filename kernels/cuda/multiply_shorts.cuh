// The product of quantized panels where there is no dot instruction, as on Vega.
// Bytes are widened to 16 bits as they are staged, and one instruction then does two
// multiply-adds. Packed halves would be as fast, but their sums are not exact.
//
// A stage is one slab. Its lines are the panel's weight rows and then its tokens,
// and a thread stages one line.
#pragma once
#include "panels.cuh"

template <int TOKENS> struct ShortStage {
  Words codes[4][PANEL_ROWS + TOKENS];
  Floats scales[PANEL_ROWS + TOKENS];
};

// A Line is a slab as 16 words of two shorts, the first half's first. Its scales are
//
//   weights   the scale, and -BIAS times it; then the same for the second half with
//             has_two_scales, or what multiplies the token's last two
//   tokens    the step, nothing, then the sum of the values, or for Q2_K of each half
struct Line {
  Words codes[4];
  Floats scales;
};

// Unpacking leaves an evenly spaced code in the top of its byte, with this many zeros under it.
template <class F> constexpr int ZERO_BITS = F::has_table || F::has_codebook || F::type == Q2_K ? 0 : F::bits == 1 ? 6 : 8 - F::bits;

// CODE_BOUND is a power of two that no widened code exceeds in size.
template <class F>
constexpr int CODE_BOUND = F::template is<Q2_K, IQ2_XXS, IQ2_XS, IQ2_S, IQ3_XXS>        ? 64
                           : F::template is<MXFP4, NVFP4, IQ1_S, IQ1_M, IQ3_S, TQ1_0> ? 16
                                                                                      : 128 >> ZERO_BITS<F>;

// A token's codes are at most 127 in size, so a short holds the sum of this many products.
template <class F> constexpr int SAFE_PRODUCTS = 256 / CODE_BOUND<F>;

DEVICE Line widen_slab(const Slab &s, int zero_bits) {
  Line line;
  UNROLL for (int i = 0; i < 16; i++) {
    u32 word = s.half[i / 8].at[i / 2 % 4];
    line.codes[i / 4].at[i % 4] = shift_shorts(i % 2 ? word : word << 8, 8 + zero_bits);
  }
  return line;
}

template <class F> DEVICE Line line_of_weights(const Slab &s) {
  Line line = widen_slab(s, ZERO_BITS<F>);
  float first = s.scales.first * (1 << ZERO_BITS<F>), second = s.scales.second * (F::has_two_scales ? 1 << ZERO_BITS<F> : 1);
  line.scales = {{first, first * -BIAS, second, second * -BIAS}};
  if constexpr (F::type == Q2_K) {
    UNROLL for (int h = 0; h < 2; h++) line.scales.at[2 + h] = -minimum_step(s.scales) * float(minimum_bytes(s.scales, h) & 15);
  }
  return line;
}

template <class F> DEVICE Line line_of_token(const Slab &s) {
  Line line = widen_slab(s, 0);
  line.scales = {{s.scales.first, 0, s.scales.second, 0}};
  if constexpr (F::type == Q2_K) {
    UNROLL for (int h = 0; h < 2; h++) {
      int sum = 0;
      UNROLL for (int i = 0; i < 4; i++) sum = dot4(s.half[h].at[i], 0x01010101, sum);
      line.scales.at[2 + h] = s.scales.first * float(sum);
    }
  }
  return line;
}

// biased_dot returns BIAS plus the dot product of WORDS words. Each pair of 16-bit
// sums starts from 2^15 and so stays positive, which lets one instruction add both.
template <class F, int WORDS> DEVICE float biased_dot(const Line &w, const Line &x, int first) {
  constexpr int RUN = SAFE_PRODUCTS<F> < WORDS ? SAFE_PRODUCTS<F> : WORDS;
  u32 total = BIAS_BITS - WORDS / RUN * 0x10000;
  UNROLL for (int start = 0; start < WORDS; start += RUN) {
    u32 sums = 0x80008000;
    UNROLL for (int j = 0; j < RUN; j += 2) {
      int i = first + start + j;
      sums = multiply_add_shorts(w.codes[i / 4].at + i % 4, x.codes[i / 4].at + i % 4, sums);
    }
    total = add_unsigned_shorts(sums, total);
  }
  return __uint_as_float(total);
}

template <class F> DEVICE float add_dot(float sum, const Line &w, const Line &x) {
  constexpr int PARTS = F::has_two_scales ? 2 : 1, WORDS = 16 / PARTS;
  UNROLL for (int h = 0; h < PARTS; h++) {
    sum += fmaf(biased_dot<F, WORDS>(w, x, h * WORDS), w.scales.at[2 * h], w.scales.at[2 * h + 1]) * x.scales.at[0];
  }
  if constexpr (F::has_offset || F::type == Q2_K) sum += w.scales.at[2] * x.scales.at[2];
  if constexpr (F::type == Q2_K) sum += w.scales.at[3] * x.scales.at[3];
  return sum;
}

template <int TOKENS> DEVICE Line load_line(const ShortStage<TOKENS> &stage, int line) {
  return {{stage.codes[0][line], stage.codes[1][line], stage.codes[2][line], stage.codes[3][line]}, stage.scales[line]};
}

// multiply_lines adds a stage's products to the sums of ROWS rows, a tile apart, and OWN tokens.
template <class F, int ROWS, int OWN, int TOKENS>
DEVICE void multiply_lines(float (&sums)[ROWS][OWN], const ShortStage<TOKENS> &stage, int first_row, int first_token) {
  constexpr int HELD = 4;
  repeat<OWN / HELD>([&](int group) {
    Line x[HELD];
    UNROLL for (int t = 0; t < HELD; t++) x[t] = load_line(stage, PANEL_ROWS + first_token + group * HELD + t);
    Line next = load_line(stage, first_row);
    repeat<ROWS>([&](int i) {
      Line w = next;
      finish_shared_loads();
      if (i + 1 < ROWS) next = load_line(stage, first_row + (i + 1) * TILE_ROWS);
      float *own = sums[i] + group * HELD;
      UNROLL for (int t = 0; t < HELD; t++) own[t] = add_dot<F>(own[t], w, x[t]);
      // Otherwise the compiler loads every row first, and spills.
      UNROLL for (int t = 0; t < HELD; t++) settle(own[t]);
    });
  });
}

// for_each_short_stage calls multiply(stage) for every slab of the block's panels.
// Tokens past the end repeat the last.
template <class F, int TOKENS, class Multiply>
DEVICE void for_each_short_stage(const Product &a, const Matrix &m, Share share, ShortStage<TOKENS> (&stages)[2], Multiply multiply) {
  int own = threadIdx.x, begin = split_begin(a), end = split_end(a);
  bool stages_weights = own < PANEL_ROWS, stages_token = !stages_weights && own < PANEL_ROWS + TOKENS;
  const u8 *tile = tile_of_row<F>(a, m, share.expert, own % PANEL_ROWS);
  int token = lesser(share.first + own % PANEL_ROWS, share.end - 1);
  Packed packed = {};
  Slab x = {};
  auto request = [&](int slab) {
    u32 cell = slab * a.in.rows + token;
    const Words *codes = (const Words *)a.in.codes + 2 * cell;
    if (stages_weights) packed = load_slab<F>(tile, a.slabs, slab, own % TILE_ROWS);
    if (stages_token) x = {{codes[0], codes[1]}, a.in.scales[cell]};
  };
  auto store = [&](ShortStage<TOKENS> &stage, const Line &line) {
    UNROLL for (int i = 0; i < 4; i++) stage.codes[i][own] = line.codes[i];
    stage.scales[own] = line.scales;
  };

  await_inputs();
  request(begin);
  ROLLED for (int slab = begin; slab < end; slab++) {
    ShortStage<TOKENS> &stage = stages[slab & 1];
    if (stages_weights) store(stage, line_of_weights<F>(unpack<F>(packed, slab)));
    if (stages_token) store(stage, line_of_token<F>(x));
    __syncthreads();
    request(lesser(slab + 1, end - 1));
    multiply(stage);
  }
}
