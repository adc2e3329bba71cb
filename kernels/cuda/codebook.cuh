// Unpacks the types whose slabs are indices into a codebook. A slab is a string
// of bits that runs through the planes codes, extra and scales of weights.cuh:
//
//            signs  steps  indices   an entry of the codebook
//   IQ1_S      1      3    4 x 11    8 selectors of -1, 0 or 1; a sign moves them down an eighth, not up
//   IQ1_M      4    2 x 3  4 x 11    the same
//   IQ2_XXS   28      4    4 x 8     8 selectors of three magnitudes
//   IQ2_XS    28    2 x 4  4 x 9     the same
//   IQ2_S     32    2 x 4  4 x 10    the same
//   IQ3_XXS   28      4    8 x 8     4 bytes, none of them zero
//   IQ3_S     32      4    8 x 9     the same
//   TQ1_0      0      0    8 x 7     4 bytes; all 81 runs of -1, 0 and 1
//
// A selector is a nibble that picks a byte from two words of levels, so a
// permute instruction gives four values. Its bit 2 picks the word, and is the sign.
// Bit g of each nibble of the signs belongs to the slab's gth run of 8 values.
//
// With 28 signs, each run has an even number of negative values. The first word
// is then stored so that a nibble of signs is the XOR of two neighbouring ones,
// cyclically. That leaves the top nibble free, and takes no counting of bits.
//
// A row has a half for each 8 slabs, and a slab's scale is that times 2 * step + 1.
#pragma once
#include "codebook_tables.cuh"

constexpr int LARGEST_CODEBOOK = Format<IQ1_S>::codebook_words;

DEVICE Words *shared_codebook() {
  __shared__ Words entries[LARGEST_CODEBOOK / 4];
  return entries;
}

// share_codebook copies the codebook to shared memory, where scattered reads are
// several times faster than from the cache. The whole block must call it, once.
template <class F> DEVICE const u32 *share_codebook() {
  if constexpr (!F::has_codebook) {
    return nullptr;
  } else {
    const Words *entries = (const Words *)codebook_of<F>();
    ROLLED for (int i = threadIdx.x; i < F::codebook_words / 4; i += blockDim.x) shared_codebook()[i] = entries[i];
    __syncthreads();
    return (const u32 *)shared_codebook();
  }
}

// bits_of returns a field of a slab's string of bits. at must be known when compiling.
template <class F> DEVICE u32 bits_of(const Packed &p, int at, int width) {
  auto word = [&](int i) -> u32 {
    if constexpr (F::code_bytes == 4) return i == 0 ? p.codes.at[0] : p.extra.at[0] | p.scale << 16;
    return i == 0 ? p.codes.at[0] : i == 1 ? p.codes.at[1] : i == 2 ? p.extra.at[0] : p.scale;
  };
  u32 field = word(at / 32) >> at % 32;
  if (at % 32 + width > 32) field |= word(at / 32 + 1) << (32 - at % 32);
  return field & ((1u << width) - 1);
}

// look_up_run returns values 8g to 8g+7 of a slab.
template <class F> DEVICE TwoWords look_up_run(const Packed &p, int g, const u32 *codebook) {
  auto entry = [&](int i) { return codebook[bits_of<F>(p, F::first_index_bit + i * F::index_bits, F::index_bits)]; };
  u32 signs = p.codes.at[0];
  if constexpr (F::sign_bits == 28) signs ^= signs >> 4 | signs << 28;
  if constexpr (F::template is<IQ1_S, IQ1_M>) {
    bool down = signs >> (F::sign_bits == 1 ? 0 : g) & 1;
    return select_bytes({{down ? iq1_levels().at[1] : iq1_levels().at[0], 0}}, entry(g));
  } else if constexpr (F::entry_values == 8) {
    return select_bytes(iq2_levels(), entry(g) | (shift_left(signs, 2 - g) & 0x44444444));
  } else {
    TwoWords run;
    UNROLL for (int h = 0; h < 2; h++) {
      // No byte is zero, so adding one to its complement does not carry.
      u32 negative = F::sign_bits == 0 ? 0 : signs >> (4 * h + g) & 0x01010101;
      run.at[h] = (entry(2 * g + h) ^ negative * 255) + negative;
    }
    return run;
  }
}

template <class F> DEVICE Pair codebook_scales(const Packed &p) {
  constexpr float unit = F::type == IQ3_XXS ? 0.25f : F::template is<IQ3_S, TQ1_0> ? 1.0f : 0.125f;
  auto scale = [&](int h) {
    return low_half(p.super.at[0]) * unit * float(2 * bits_of<F>(p, F::sign_bits + h * F::step_bits, F::step_bits) + 1);
  };
  return {scale(0), F::has_two_scales ? scale(1) : 0.0f};
}
