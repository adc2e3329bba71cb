// Unpacks the slabs of weights.cuh, and multiplies them.
#pragma once
#include "codebook.cuh"

// A Slab is 32 bytes of weights or of activations, ready to multiply. The
// weights' scales are the scale and then the offset, or with has_two_scales one
// for each half. The activations' are described in operand.cuh.
struct Slab {
  Words half[2];
  Pair scales;
};

// Q2_K has a minimum for each half. Its bytes already include each half's step,
// and the bits of its second scale hold a half and the two multiples to subtract.
DEVICE float minimum_step(Pair scales) { return low_half(__float_as_uint(scales.second)); }
DEVICE u32 minimum_bytes(Pair scales, int h) { return (__float_as_uint(scales.second) >> (16 + 8 * h) & 15) * 0x01010101; }

// unpack_word returns bytes 4i to 4i+3 of half h.
template <class F> DEVICE u32 unpack_word(const Packed &p, int h, int i) {
  if constexpr (F::has_table) {
    return look_up_nibbles(F::template is<MXFP4, NVFP4> ? fp4_levels() : iq4_levels(), p.codes.at[i]).at[h];
  } else if constexpr (F::type == Q2_K) {
    return (p.codes.at[h] >> 2 * i & 0x03030303) * (p.scale >> 8 * h & 15);
  } else if constexpr (F::bits == 1) {
    return (p.codes.at[0] << (7 - (4 * h + i)) & 0x80808080) | 0x40404040;
  } else if constexpr (F::bits == 2) {
    return p.codes.at[h] << (6 - 2 * i) & 0xc0c0c0c0;
  } else if constexpr (F::bits == 3) {
    return (p.codes.at[h] << (6 - 2 * i) & 0xc0c0c0c0) | (shift_left(p.extra.at[0], 5 - (4 * h + i)) & 0x20202020);
  } else if constexpr (F::bits == 8) {
    return h == 0 ? p.codes.at[i] : p.extra.at[i];
  } else {
    u32 word = (h == 0 ? p.codes.at[i] << 4 : p.codes.at[i]) & 0xf0f0f0f0;
    if constexpr (F::bits == 5) word |= shift_left(p.extra.at[0], 3 - (4 * h + i)) & 0x08080808;
    if constexpr (F::bits == 6) word |= shift_left(p.extra.at[h], 2 - 2 * i) & 0x0c0c0c0c;
    return word;
  }
}

template <class F> DEVICE Pair unpack_scales(const Packed &p, int slab) {
  [[maybe_unused]] constexpr float per_byte = F::has_table ? 1.0f : 1.0f / (1 << (8 - F::bits));
  [[maybe_unused]] constexpr float middle_code = (1 << F::bits) / 2;
  if constexpr (F::has_codebook) {
    return codebook_scales<F>(p);
  } else if constexpr (F::template is<Q1_0, Q2_0, TQ2_0>) {
    // Their codes are stored negated, which makes -1 to 2 a signed pair of bits.
    return {low_half(p.super.at[0]) * (-1.0f / 64), 0};
  } else if constexpr (F::type == NVFP4) {
    // As a half, an E4M3 is 256 times too small, and the table is doubled.
    return {low_half((p.scale & 0x7f) << 7) * 128, low_half(p.scale >> 8 << 7) * 128};
  } else if constexpr (F::type == MXFP4) {
    // Half the power of two, since the table is doubled. The lowest two are subnormal.
    return {__uint_as_float(p.scale < 2 ? 1 << 21 << p.scale : (p.scale - 1) << 23), 0};
  } else if constexpr (F::type == IQ4_XS) {
    int step = (p.super.at[1] >> 4 * (slab & 7) & 15) | (p.super.at[0] >> (16 + 2 * (slab & 7)) & 3) << 4;
    return {low_half(p.super.at[0]) * float(step - 32), 0};
  } else if constexpr (F::type == Q2_K) {
    return {low_half(p.super.at[0]), __uint_as_float(p.super.at[0] >> 16 | (p.scale & 0xf0f0) << 12)};
  } else if constexpr (F::has_minimums) {
    float step = low_half(p.super.at[0]) * float(p.scale & 63);
    u32 minimum = p.scale >> 6 | (p.super.at[1] >> 4 * (slab & 7) & 15) << 2;
    return {step * per_byte, step * middle_code - high_half(p.super.at[0]) * float(minimum)};
  } else if constexpr (F::has_offset) {
    return {low_half(p.scale) * per_byte, low_half(p.scale) * middle_code + high_half(p.scale)};
  } else if constexpr (F::has_two_scales) {
    float step = low_half(p.super.at[0]) * per_byte;
    return {step * float((signed char)p.scale), step * float((signed char)(p.scale >> 8))};
  } else {
    return {F::quantized ? low_half(p.scale) * per_byte : 0.0f, 0};
  }
}

// A kernel that does little else than unpack passes the result of share_codebook.
template <class F> DEVICE Slab unpack(const Packed &p, int slab, [[maybe_unused]] const u32 *codebook = codebook_of<F>()) {
  Slab s;
  if constexpr (F::has_codebook) {
    UNROLL for (int g = 0; g < 4; g++) {
      TwoWords run = look_up_run<F>(p, g, codebook);
      UNROLL for (int i = 0; i < 2; i++) s.half[g / 2].at[g % 2 * 2 + i] = run.at[i];
    }
  } else {
    UNROLL for (int i = 0; i < 8; i++) s.half[i / 4].at[i % 4] = unpack_word<F>(p, i / 4, i % 4);
  }
  s.scales = unpack_scales<F>(p, slab);
  return s;
}

// value_of returns value i of a slab. i must be known when compiling.
template <class F> DEVICE float value_of(const Slab &s, int i) {
  constexpr int per_word = F::slab_values / 8;
  u32 word = s.half[i / per_word / 4].at[i / per_word % 4];
  if constexpr (F::type == F32) {
    return __uint_as_float(word);
  } else if constexpr (F::type == F16) {
    return i % 2 ? high_half(word) : low_half(word);
  } else if constexpr (F::type == BF16) {
    return __uint_as_float(i % 2 ? word & 0xffff0000 : word << 16);
  } else {
    float scale = F::has_two_scales && i >= 16 ? s.scales.second : s.scales.first;
    float offset = F::has_offset ? s.scales.second : 0.0f;
    if constexpr (F::type == Q2_K) offset = -minimum_step(s.scales) * float(minimum_bytes(s.scales, i / 16) & 15);
    return scale * float((signed char)(word >> 8 * (i % 4))) + offset;
  }
}

// add_dot adds the dot product of a slab of weights and a slab of activations
// to sum. An integer sum is at most 32 * 128 * 127, so it converts exactly.
template <class F> DEVICE float add_dot(float sum, const Slab &w, const Slab &x) {
  if constexpr (!F::quantized) {
    UNROLL for (int i = 0; i < F::slab_values; i++) sum += value_of<F>(w, i) * value_of<F>(x, i);
    return sum;
  } else {
    int first = 0;
    UNROLL for (int i = 0; i < 4; i++) first = dot4(w.half[0].at[i], x.half[0].at[i], first);
    int second = F::has_two_scales ? 0 : first;
    UNROLL for (int i = 0; i < 4; i++) second = dot4(w.half[1].at[i], x.half[1].at[i], second);
    if constexpr (F::has_offset) sum += w.scales.second * x.scales.second;
    if constexpr (F::type == Q2_K) {
      int minimums = 0;
      UNROLL for (int i = 0; i < 8; i++) minimums = dot4(minimum_bytes(w.scales, i / 4), x.half[i / 4].at[i % 4], minimums);
      sum -= minimum_step(w.scales) * float(minimums) * x.scales.first;
    }
    if constexpr (F::has_two_scales) {
      return sum + (w.scales.first * float(first) + w.scales.second * float(second)) * x.scales.first;
    } else {
      return sum + w.scales.first * float(second) * x.scales.first;
    }
  }
}
