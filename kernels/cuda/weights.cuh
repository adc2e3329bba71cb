// How weights lie on the device. repack.cuh puts them so while they upload; a
// matrix keeps its size in the file, apart from padding to whole tiles and 4%
// more for Q3_K.
//
// A slab is the run of a row that unpacks to 32 bytes: 32 quantized values, 16
// halves or 8 floats. A tile is 8 rows, stored as up to four planes:
//
//   codes    [slab][row] 8 or 16 bytes   each code's top 2 or 4 bits, or a slab's first half
//   extra    [slab][row] 4, 8 or 16      each code's other bits, or the second half
//   scales   [slab][row] 1, 2, 4 or 8
//   supers   [slab / 8][row] 2, 4 or 8   the scale of scales of a block of 256
//
// So eight neighbouring lanes, one for each row, read adjacent bytes and share
// their activations. Evenly spaced codes are signed and unpack into the top of
// a byte, which takes no subtraction. Others are looked up in a table of 16.
//
//   value = scale * byte + offset
#pragma once
#include "dialect.cuh"

// GGUF's numbers, and LEVELS for all other quantized types. The host lays those
// out as indices into a table, which ends each tile.
enum Type {
  F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13,
  Q6_K = 14, IQ4_NL = 20, IQ4_XS = 23, BF16 = 30, MXFP4 = 39, LEVELS = 63,
};

#define EACH_GGUF_TYPE(X) \
  X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_NL) X(IQ4_XS) X(MXFP4)
#define EACH_TYPE(X) EACH_GGUF_TYPE(X) X(LEVELS)

// Bit n of WEIGHT_TYPES asks for the kernels of type n.
#define TYPE_BIT(type) | 1ull << type
#ifndef WEIGHT_TYPES
#define WEIGHT_TYPES ~0ull
#endif
constexpr u64 GGUF_TYPES = 0 EACH_GGUF_TYPE(TYPE_BIT);
constexpr u64 COMPILED_TYPES = (WEIGHT_TYPES & GGUF_TYPES) | (WEIGHT_TYPES & ~GGUF_TYPES ? 1ull << LEVELS : 0);

constexpr int TILE_ROWS = 8;

template <int TYPE> struct Format {
  template <int... TYPES> static constexpr bool is = ((TYPE == TYPES) || ...);

  static constexpr int type = TYPE;
  static constexpr bool quantized = !is<F32, F16, BF16>;
  static constexpr int slab_values = quantized ? 32 : is<F32> ? 8 : 16;
  static constexpr bool has_table = is<IQ4_NL, IQ4_XS, MXFP4, LEVELS>;
  // Floats count as 8 bits: their bytes pass through as Q8_0's do.
  static constexpr int bits = is<Q2_K>                              ? 2
                              : is<Q3_K>                            ? 3
                              : is<Q4_0, Q4_1, Q4_K> || has_table   ? 4
                              : is<Q5_0, Q5_1, Q5_K>                ? 5
                              : is<Q6_K>                            ? 6
                                                                    : 8;
  static constexpr bool has_minimums = is<Q4_K, Q5_K>;
  static constexpr bool has_offset = is<Q4_1, Q5_1> || has_minimums;
  static constexpr bool has_two_scales = is<Q3_K, Q6_K, LEVELS>;
  static constexpr int code_bytes = bits < 4 ? 8 : 16, extra_bytes = 4 * bits - code_bytes;
  static constexpr int scale_bytes = !quantized || is<IQ4_XS> ? 0 : is<Q4_K, Q5_K, MXFP4> ? 1 : is<Q4_1, Q5_1> ? 4 : is<LEVELS> ? 8 : 2;
  static constexpr int super_bytes = is<Q4_K, Q5_K, IQ4_XS> ? 8 : is<Q2_K> ? 4 : is<Q3_K, Q6_K> ? 2 : 0;
  static constexpr int slab_bytes = 4 * bits + scale_bytes;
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
  return (u32(slabs) * u32(TILE_ROWS * F::slab_bytes + F::super_bytes) + (F::type == LEVELS ? 16 : 0) + 15) / 16 * 16;
}

// Places are where one row's slab lies in each plane, in bytes from the tile's start.
struct Places { u32 codes, extra, scale, super; };

template <class F> DEVICE Places places_of(u32 slabs, u32 slab, u32 row) {
  u32 cells = slabs * TILE_ROWS, cell = slab * TILE_ROWS + row;
  return {cell * F::code_bytes, cells * F::code_bytes + cell * F::extra_bytes, cells * 4 * F::bits + cell * F::scale_bytes,
          cells * F::slab_bytes + (slab / 8 * TILE_ROWS + row) * F::super_bytes};
}

// Packed is a slab as it was loaded. The fields that a type lacks cost nothing.
//
//   Q4_0 Q5_0 Q8_0   scale: a half; IQ4_NL too
//   Q4_1 Q5_1        scale: two halves, the step and the minimum
//   Q2_K             scale: for each 16 values a 4-bit step and minimum; super: a half for each
//   Q3_K Q6_K        scale: a signed byte for each 16 values; super: a half
//   Q4_K Q5_K        scale: a 6-bit step and the low 2 bits of a 6-bit minimum;
//                    super: a half for each, then the other 4 bits of 8 minimums
//   IQ4_XS           super: a half, then the top 2 and the low 4 bits of 8 steps
//   MXFP4            scale: an exponent
//   LEVELS           extra: the tile's table; super: a float for each 16 values
struct Packed {
  Words codes, extra;
  u32 scale;
  TwoWords super;
};

DEVICE Words load_two(const u8 *from) {
  TwoWords two = *(const TwoWords *)from;
  return {{two.at[0], two.at[1], 0, 0}};
}

template <class F> DEVICE Packed load_slab(const u8 *tile, int slabs, int slab, int row) {
  Places at = places_of<F>(slabs, slab, row);
  Packed p = {};
  p.codes = F::code_bytes == 16 ? Words(load_once(tile + at.codes)) : load_two(tile + at.codes);
  if constexpr (F::extra_bytes == 4) p.extra.at[0] = *(const u32 *)(tile + at.extra);
  if constexpr (F::extra_bytes == 8) p.extra = load_two(tile + at.extra);
  if constexpr (F::extra_bytes == 16) p.extra = load_once(tile + at.extra);
  if constexpr (F::scale_bytes == 1) p.scale = tile[at.scale];
  if constexpr (F::scale_bytes == 2) p.scale = *(const u16 *)(tile + at.scale);
  if constexpr (F::scale_bytes == 4) p.scale = *(const u32 *)(tile + at.scale);
  if constexpr (F::super_bytes == 2) p.super.at[0] = *(const u16 *)(tile + at.super);
  if constexpr (F::super_bytes == 4) p.super.at[0] = *(const u32 *)(tile + at.super);
  if constexpr (F::super_bytes == 8) p.super = *(const TwoWords *)(tile + at.super);
  if constexpr (F::type == LEVELS) p.extra = *(const Words *)(tile + at.super), p.super = *(const TwoWords *)(tile + at.scale);
  return p;
}
