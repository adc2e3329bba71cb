// How weights lie on the device. repack.cuh puts them so while they upload; a
// matrix keeps its size in the file, apart from padding to whole tiles.
//
// A slab is the run of a row that unpacks to 32 bytes: 32 quantized values, 16
// halves or 8 floats. A tile is 8 rows, stored as up to four planes:
//
//   codes    [slab][row] 16 bytes   each code's top 4 bits, or a slab's first half
//   extra    [slab][row] 4, 8 or 16 each code's other bits, or the second half
//   scales   [slab][row] 1, 2 or 4
//   supers   [slab / 8][row] 2 or 8 the K types' scale of scales
//
// So eight neighbouring lanes, one for each row, read 128 adjacent bytes and
// share their activations. Codes of every width are signed and unpack into the
// top of a byte, which takes no subtraction:
//
//   value = scale * byte + offset
#pragma once
#include "dialect.cuh"

// GGUF's numbers.
enum Type { F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q4_K = 12, Q5_K = 13, Q6_K = 14, BF16 = 30 };

#define EACH_TYPE(X) X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q4_K) X(Q5_K) X(Q6_K)

// Bit n of WEIGHT_TYPES asks for the kernels of type n.
#define TYPE_BIT(type) | 1ull << type
#ifndef WEIGHT_TYPES
#define WEIGHT_TYPES ~0ull
#endif
constexpr u64 COMPILED_TYPES = u64(WEIGHT_TYPES) & (0 EACH_TYPE(TYPE_BIT));

constexpr int TILE_ROWS = 8;

template <int TYPE> struct Format {
  static constexpr int type = TYPE;
  static constexpr bool quantized = TYPE != F32 && TYPE != F16 && TYPE != BF16;
  static constexpr int slab_values = quantized ? 32 : TYPE == F32 ? 8 : 16;
  // Floats count as 8 bits: their bytes pass through as Q8_0's do.
  static constexpr int bits = TYPE == Q4_0 || TYPE == Q4_1 || TYPE == Q4_K   ? 4
                              : TYPE == Q5_0 || TYPE == Q5_1 || TYPE == Q5_K ? 5
                              : TYPE == Q6_K                                 ? 6
                                                                             : 8;
  static constexpr bool has_minimums = TYPE == Q4_K || TYPE == Q5_K;
  static constexpr bool has_offset = TYPE == Q4_1 || TYPE == Q5_1 || has_minimums;
  static constexpr bool has_two_scales = TYPE == Q6_K;
  static constexpr int extra_bytes = 4 * (bits - 4);
  static constexpr int scale_bytes = !quantized ? 0 : has_minimums ? 1 : has_offset ? 4 : 2;
  static constexpr int super_bytes = has_minimums ? 8 : has_two_scales ? 2 : 0;
};

// with_format calls work(Format<type>{}) if the type is one of TYPES.
template <u64 TYPES = COMPILED_TYPES, class Work> DEVICE void with_format(int type, Work work) {
#define CALL_IF_TYPE(T)                        \
  if constexpr ((TYPES >> T & 1) != 0) {       \
    if (type == T) return work(Format<T>{});   \
  }
  EACH_TYPE(CALL_IF_TYPE)
#undef CALL_IF_TYPE
}

template <class F> DEVICE u64 tile_bytes(int slabs) {
  return u32(slabs) * u32(TILE_ROWS * (16 + F::extra_bytes + F::scale_bytes) + F::super_bytes);
}

// Places are where one row's slab lies in each plane, in bytes from the tile's start.
struct Places { u32 codes, extra, scale, super; };

template <class F> DEVICE Places places_of(u32 slabs, u32 slab, u32 row) {
  u32 cells = slabs * TILE_ROWS, cell = slab * TILE_ROWS + row;
  return {cell * 16, cells * 16 + cell * F::extra_bytes, cells * (16 + F::extra_bytes) + cell * F::scale_bytes,
          cells * (16 + F::extra_bytes + F::scale_bytes) + (slab / 8 * TILE_ROWS + row) * F::super_bytes};
}

// Packed is a slab as it was loaded. The fields that a type lacks cost nothing.
//
//   Q4_0 Q5_0 Q8_0   scale: a half
//   Q4_1 Q5_1        scale: two halves, the step and the minimum
//   Q4_K Q5_K        scale: a 6-bit step and the low 2 bits of a 6-bit minimum;
//                    super: a half for each, then the other 4 bits of 8 minimums
//   Q6_K             scale: a signed byte for each 16 values; super: a half
struct Packed {
  Words codes, extra;
  u32 scale;
  TwoWords super;
};

template <class F> DEVICE Packed load_slab(const u8 *tile, int slabs, int slab, int row) {
  Places at = places_of<F>(slabs, slab, row);
  Packed p = {};
  p.codes = load_once(tile + at.codes);
  if constexpr (F::extra_bytes == 4) p.extra.at[0] = *(const u32 *)(tile + at.extra);
  if constexpr (F::extra_bytes == 8) {
    TwoWords two = *(const TwoWords *)(tile + at.extra);
    p.extra.at[0] = two.at[0], p.extra.at[1] = two.at[1];
  }
  if constexpr (F::extra_bytes == 16) p.extra = load_once(tile + at.extra);
  if constexpr (F::scale_bytes == 1) p.scale = tile[at.scale];
  if constexpr (F::scale_bytes == 2) p.scale = *(const u16 *)(tile + at.scale);
  if constexpr (F::scale_bytes == 4) p.scale = *(const u32 *)(tile + at.scale);
  if constexpr (F::super_bytes == 2) p.super.at[0] = *(const u16 *)(tile + at.super);
  if constexpr (F::super_bytes == 8) p.super = *(const TwoWords *)(tile + at.super);
  return p;
}

// A Slab is 32 bytes of weights or of activations, ready to multiply. The
// weights' scales are the scale and then the offset, or with has_two_scales one
// for each half. The activations' are described in image.cuh.
struct Slab {
  Words half[2];
  Pair scales;
};

DEVICE u32 shift_left(u32 word, int by) { return by >= 0 ? word << by : word >> -by; }

template <class F> DEVICE Slab unpack(const Packed &p, int slab) {
  Slab s = {};
  UNROLL for (int h = 0; h < 2; h++) {
    UNROLL for (int i = 0; i < 4; i++) {
      u32 word = (h == 0 ? p.codes.at[i] << 4 : p.codes.at[i]) & 0xf0f0f0f0;
      if constexpr (F::bits == 5) word |= shift_left(p.extra.at[0], 3 - (4 * h + i)) & 0x08080808;
      if constexpr (F::bits == 6) word |= shift_left(p.extra.at[h], 2 - 2 * i) & 0x0c0c0c0c;
      if constexpr (F::bits == 8) word = h == 0 ? p.codes.at[i] : p.extra.at[i];
      s.half[h].at[i] = word;
    }
  }
  constexpr float per_byte = 1.0f / (1 << (8 - F::bits)), middle_code = 1 << (F::bits - 1);
  if constexpr (F::has_minimums) {
    float step = low_half(p.super.at[0]) * float(p.scale & 63);
    u32 minimum = p.scale >> 6 | (p.super.at[1] >> 4 * (slab & 7) & 15) << 2;
    s.scales = {step * per_byte, step * middle_code - high_half(p.super.at[0]) * float(minimum)};
  } else if constexpr (F::has_offset) {
    s.scales = {low_half(p.scale) * per_byte, low_half(p.scale) * middle_code + high_half(p.scale)};
  } else if constexpr (F::has_two_scales) {
    float step = low_half(p.super.at[0]) * per_byte;
    s.scales = {step * float((signed char)p.scale), step * float((signed char)(p.scale >> 8))};
  } else if constexpr (F::quantized) {
    s.scales.first = low_half(p.scale) * per_byte;
  }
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
    return scale * float((signed char)(word >> 8 * (i % 4))) + (F::has_offset ? s.scales.second : 0.0f);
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
    if constexpr (F::has_two_scales) {
      return sum + (w.scales.first * float(first) + w.scales.second * float(second)) * x.scales.first;
    } else {
      return sum + w.scales.first * float(second) * x.scales.first;
    }
  }
}
