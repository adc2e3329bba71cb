// How weights lie on the device. repack.cuh puts them so while they upload; a
// matrix keeps its size in the file, apart from padding to whole tiles, 4% more
// for Q3_K, IQ3_S and IQ1_M, and 7% more for TQ1_0.
//
// A slab is the run of a row that unpacks to 32 bytes: 32 quantized values, 16
// halves or 8 floats. A tile is 8 rows, stored as up to four planes:
//
//   codes    [slab][row] 4, 8 or 16 bytes   each code's top 1, 2 or 4 bits, or a slab's first half
//   extra    [slab][row] 1 to 16            each code's other bits, or the second half
//   scales   [slab][row] 1, 2 or 4
//   supers   [block][row] 2, 4 or 8         the scale of a block of 2, 4 or 8 slabs
//
// So eight neighbouring lanes, one for each row, read adjacent bytes and share
// their activations. Evenly spaced codes are signed and unpack into the top of
// a byte, which takes no subtraction. Others are looked up in a table of 16, or
// several at a time in a codebook; codebook.cuh has the slabs of those.
//
//   value = scale * byte + offset
#pragma once
#include "dialect.cuh"

// GGUF's numbers.
enum Type {
  F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14,
  IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18, IQ1_S = 19, IQ4_NL = 20, IQ3_S = 21, IQ2_S = 22, IQ4_XS = 23, IQ1_M = 29, BF16 = 30,
  TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40, Q1_0 = 41, Q2_0 = 42,
};

#define EACH_TYPE(X)                                                                                           \
  X(F32) X(F16) X(BF16) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K)        \
  X(IQ4_NL) X(IQ4_XS) X(MXFP4) X(NVFP4) X(IQ3_S) X(IQ3_XXS) X(IQ2_S) X(IQ2_XS) X(IQ2_XXS) X(IQ1_S) X(IQ1_M)    \
  X(TQ1_0) X(TQ2_0) X(Q1_0) X(Q2_0)

// Bit n of WEIGHT_TYPES asks for the kernels of type n.
#define TYPE_BIT(type) | 1ull << type
#ifndef WEIGHT_TYPES
#define WEIGHT_TYPES ~0ull
#endif
#ifndef IS_WANTED
#define IS_WANTED(T) true
#endif
constexpr u64 COMPILED_TYPES = WEIGHT_TYPES & (0 EACH_TYPE(TYPE_BIT));

constexpr int TILE_ROWS = 8;

template <int TYPE> struct Format {
  template <int... TYPES> static constexpr bool is = ((TYPE == TYPES) || ...);

  static constexpr int type = TYPE;
  static constexpr bool quantized = !is<F32, F16, BF16>;
  static constexpr int slab_values = quantized ? 32 : is<F32> ? 8 : 16;
  static constexpr bool has_table = is<IQ4_NL, IQ4_XS, MXFP4, NVFP4>;
  static constexpr bool has_minimums = is<Q4_K, Q5_K>;
  static constexpr bool has_offset = is<Q4_1, Q5_1> || has_minimums;
  static constexpr bool has_two_scales = is<Q3_K, Q6_K, NVFP4, IQ2_S, IQ2_XS, IQ1_M>;

  // The fields of codebook.cuh.
  static constexpr int index_bits = is<TQ1_0>              ? 7
                                    : is<IQ2_XXS, IQ3_XXS> ? 8
                                    : is<IQ2_XS, IQ3_S>    ? 9
                                    : is<IQ2_S>            ? 10
                                    : is<IQ1_S, IQ1_M>     ? 11
                                                           : 0;
  static constexpr bool has_codebook = index_bits != 0;
  static constexpr int codebook_words = 1 << index_bits, entry_values = is<IQ3_S, IQ3_XXS, TQ1_0> ? 4 : 8;
  static constexpr int sign_bits = is<TQ1_0> ? 0 : is<IQ1_S> ? 1 : is<IQ1_M> ? 4 : is<IQ2_S, IQ3_S> ? 32 : 28;
  static constexpr int step_bits = is<TQ1_0> ? 0 : is<IQ1_S, IQ1_M> ? 3 : 4;
  static constexpr int first_index_bit = sign_bits + (has_two_scales ? 2 : 1) * step_bits;

  // Of each value's own code. Floats count as 8: their bytes pass through as Q8_0's do.
  static constexpr int bits = has_codebook                          ? 0
                              : is<Q1_0>                            ? 1
                              : is<Q2_K, Q2_0, TQ2_0>               ? 2
                              : is<Q3_K>                            ? 3
                              : is<Q4_0, Q4_1, Q4_K> || has_table   ? 4
                              : is<Q5_0, Q5_1, Q5_K>                ? 5
                              : is<Q6_K>                            ? 6
                                                                    : 8;
  static constexpr int scale_bytes = is<Q4_1, Q5_1>                                                 ? 4
                                     : is<Q4_0, Q5_0, Q8_0, Q2_K, Q3_K, Q6_K, IQ4_NL, NVFP4, IQ3_S> ? 2
                                     : is<Q4_K, Q5_K, MXFP4, IQ1_M, TQ1_0>                          ? 1
                                                                                                    : 0;
  static constexpr int slab_bytes = has_codebook ? (first_index_bit + 32 / entry_values * index_bits + 7) / 8 : 4 * bits + scale_bytes;
  static constexpr int code_bytes = bits >= 4 ? 16 : slab_bytes >= 8 ? 8 : 4, extra_bytes = slab_bytes - scale_bytes - code_bytes;
  static constexpr int super_bytes = is<Q4_K, Q5_K, IQ4_XS> ? 8 : is<Q2_K> ? 4 : is<Q6_K> || bits < 4 ? 2 : 0;
  static constexpr int block_slabs = is<Q2_0> ? 2 : is<Q1_0> ? 4 : 8;
};

// with_format calls work(Format<type>{}) if the type is one of TYPES.
template <u64 TYPES = COMPILED_TYPES, class Work> DEVICE void with_format(int type, Work work) {
#define CALL_IF_TYPE(T)                                                   \
  if constexpr ((TYPES >> T & 1) != 0) {                                  \
    if (type == T && IS_WANTED(T)) return work(Format<T>{});              \
  }
  EACH_TYPE(CALL_IF_TYPE)
#undef CALL_IF_TYPE
}

template <class F> DEVICE u64 tile_bytes(int slabs) {
  return (u32(slabs) * u32(TILE_ROWS * F::slab_bytes + TILE_ROWS * F::super_bytes / F::block_slabs) + 15) / 16 * 16;
}

// Places are where one row's slab lies in each plane, in bytes from the tile's start.
struct Places { u32 codes, extra, scale, super; };

template <class F> DEVICE Places places_of(u32 slabs, u32 slab, u32 row) {
  u32 cells = slabs * TILE_ROWS, cell = slab * TILE_ROWS + row;
  return {cell * F::code_bytes, cells * F::code_bytes + cell * F::extra_bytes,
          cells * (F::code_bytes + F::extra_bytes) + cell * F::scale_bytes,
          cells * F::slab_bytes + (slab / F::block_slabs * TILE_ROWS + row) * F::super_bytes};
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
//   NVFP4            scale: an E4M3 for each 16 values
//   Q1_0 Q2_0 TQ2_0  super: a half
struct Packed {
  Words codes, extra;
  u32 scale;
  TwoWords super;
};

// load_plane returns a cell of a plane in the low bytes of its result.
template <int BYTES> DEVICE Words load_plane(const u8 *from) {
  Words cell = {};
  if constexpr (BYTES == 1) cell.at[0] = *from;
  if constexpr (BYTES == 2) cell.at[0] = *(const u16 *)from;
  if constexpr (BYTES == 4) cell.at[0] = *(const u32 *)from;
  if constexpr (BYTES == 8) {
    TwoWords two = *(const TwoWords *)from;
    cell.at[0] = two.at[0], cell.at[1] = two.at[1];
  }
  if constexpr (BYTES == 16) cell = load_once(from);
  return cell;
}

template <class F> DEVICE Packed load_slab(const u8 *tile, int slabs, int slab, int row) {
  Places at = places_of<F>(slabs, slab, row);
  Packed p;
  p.codes = load_plane<F::code_bytes>(tile + at.codes);
  p.extra = load_plane<F::extra_bytes>(tile + at.extra);
  p.scale = load_plane<F::scale_bytes>(tile + at.scale).at[0];
  Words super = load_plane<F::super_bytes>(tile + at.super);
  p.super = {{super.at[0], super.at[1]}};
  return p;
}

#if defined(__HIP__)
// select_bytes returns eight bytes of a table. The nibble at selector_shift(i) picks the ith, and is under 8.
constexpr DEVICE int selector_shift(int i) { return 8 * (i % 4) + 4 * (i / 4); }
DEVICE TwoWords select_bytes(TwoWords table, u32 selectors) {
  return {{__builtin_amdgcn_perm(table.at[1], table.at[0], selectors & 0x07070707),
           __builtin_amdgcn_perm(table.at[1], table.at[0], selectors >> 4 & 0x07070707)}};
}
#endif

// in_selector_order moves the nibbles of a word to where select_bytes wants them.
constexpr DEVICE u32 in_selector_order(u32 nibbles) {
  u32 word = 0;
  for (int i = 0; i < 8; i++) word |= (nibbles >> 4 * i & 15) << selector_shift(i);
  return word;
}
