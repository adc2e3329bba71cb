// Turns GGUF blocks into the slabs of codebook.cuh. The blocks, in bytes:
//
//   IQ1_S    scale 2, indices 32, for each slab 2: top index bits, step, sign
//   IQ1_M    indices 32, top index bits and signs 16, steps and scale 8
//   IQ2_XXS  scale 2, for each slab: indices 4, signs and step 4
//   IQ2_XS   scale 2, indices and signs 64, steps 8
//   IQ2_S    scale 2, indices 32, signs 32, top index bits 8, steps 8
//   IQ3_XXS  scale 2, indices 64, signs and steps 32
//   IQ3_S    scale 2, indices 64, top index bits 8, signs 32, steps 4
//   TQ1_0    runs of 32, 16 and 4 bytes of ternary digits, scale 2
#pragma once
#include "weights.cuh"

// Blocks have no alignment to speak of, so they are read byte by byte.
DEVICE u32 read_16(const u8 *at) { return at[0] | at[1] << 8; }
DEVICE u32 read_32(const u8 *at) { return read_16(at) | read_16(at + 2) << 16; }

// bit_to_each_byte moves the low four bits to the bottom of a byte each.
DEVICE u32 bit_to_each_byte(u32 bits) { return (bits & 15) * 0x00204081 & 0x01010101; }

// read_ternary returns the four values from first on as a number in base 3. A byte
// is a fraction of 256, and the first digits of a run's bytes are its first values.
DEVICE u32 read_ternary(const u8 *block, int first) {
  int digit = first < 160 ? first / 32 : first < 240 ? (first - 160) / 16 : (first - 240) / 4;
  const u8 *bytes = block + (first < 160 ? first % 32 : first < 240 ? 32 + first % 16 : 48);
  constexpr u64 powers_of_three = 0x511b090301;
  u32 power = u8(powers_of_three >> 8 * digit), number = 0;
  UNROLL for (int i = 3; i >= 0; i--) number = 3 * number + (u8(bytes[i] * power) * 3 >> 8);
  return number;
}

template <class F> DEVICE u32 read_index(const u8 *block, int slab, int i) {
  int n = 32 / F::entry_values * slab + i;
  switch (F::type) {
  case IQ1_S: return block[2 + n] | (read_16(block + 34 + 2 * slab) >> 3 * i & 7) << 8;
  case IQ1_M: return block[n] | (read_16(block + 32 + 2 * slab) >> 4 * i & 7) << 8;
  case IQ2_XXS: return block[2 + 8 * slab + i];
  case IQ2_XS: return read_16(block + 2 + 2 * n) & 511;
  case IQ2_S: return block[2 + n] | (block[66 + slab] >> 2 * i & 3) << 8;
  case IQ3_XXS: return block[2 + n];
  case IQ3_S: return block[2 + n] | (block[66 + slab] >> i & 1) << 8;
  default: return read_ternary(block, 4 * n);
  }
}

// read_signs returns the signs of a slab's gth run of 8 values: 8, the first 7, or one for all.
template <class F> DEVICE u32 read_signs(const u8 *block, int slab, int g) {
  switch (F::type) {
  case IQ1_S: return g == 0 ? block[35 + 2 * slab] >> 7 : 0;
  case IQ1_M: return read_16(block + 32 + 2 * slab) >> (4 * g + 3) & 1;
  case IQ2_XXS: return read_32(block + 6 + 8 * slab) >> 7 * g & 127;
  case IQ2_XS: return block[3 + 8 * slab + 2 * g] >> 1;
  case IQ2_S: return block[34 + 4 * slab + g];
  case IQ3_XXS: return read_32(block + 66 + 4 * slab) >> 7 * g & 127;
  case IQ3_S: return block[74 + 4 * slab + g];
  default: return 0;
  }
}

template <class F> DEVICE u32 read_steps(const u8 *block, int slab) {
  switch (F::type) {
  case IQ1_S: return block[35 + 2 * slab] >> 4 & 7;
  case IQ1_M: return read_16(block + 48 + slab / 2 * 2) >> 6 * (slab % 2) & 63;
  case IQ2_XXS: return block[9 + 8 * slab] >> 4;
  case IQ2_XS: return block[66 + slab];
  case IQ2_S: return block[74 + slab];
  case IQ3_XXS: return block[69 + 4 * slab] >> 4;
  case IQ3_S: return block[106 + slab / 2] >> 4 * (slab % 2) & 15;
  default: return 0;
  }
}

template <class F> DEVICE u32 read_scale(const u8 *block) {
  if (F::type != IQ1_M) return read_16(block + (F::type == TQ1_0 ? 52 : 0));
  u32 half = 0;
  UNROLL for (int i = 0; i < 4; i++) half |= block[49 + 2 * i] >> 4 << 4 * i;
  return half;
}

// place_signs moves the signs of 8 values to the bottom of a nibble each.
template <class F> DEVICE u32 place_signs(u32 signs) {
  if constexpr (F::entry_values == 4) return bit_to_each_byte(signs) | bit_to_each_byte(signs >> 4) << 4;
  u32 word = 0;
  UNROLL for (int i = 0; i < 8; i++) word |= (signs >> i & 1) << selector_shift(i);
  return word;
}

template <class F> DEVICE Packed pack_for_codebook(const u8 *row, int slab) {
  // In the file, the slabs of these three do not fill whole bytes.
  constexpr int block_bytes = 8 * F::slab_bytes + 2 - (F::template is<IQ3_S, TQ1_0> ? 4 : F::type == IQ1_M ? 2 : 0);
  const u8 *block = row + slab / 8 * block_bytes;
  slab %= 8;

  u32 words[4] = {};
  auto put = [&](int at, int width, u32 field) {
    words[at / 32] |= field << at % 32;
    if (at % 32 + width > 32) words[at / 32 + 1] |= field >> (32 - at % 32);
  };
  UNROLL for (int g = 0; g < 4; g++) words[0] |= place_signs<F>(read_signs<F>(block, slab, g)) << g;
  put(F::sign_bits, F::first_index_bit - F::sign_bits, read_steps<F>(block, slab));
  UNROLL for (int i = 0; i < 32 / F::entry_values; i++) put(F::first_index_bit + i * F::index_bits, F::index_bits, read_index<F>(block, slab, i));
  if constexpr (F::sign_bits == 28) {
    // Each nibble becomes the XOR of itself and all above it.
    UNROLL for (int shift = 4; shift < 32; shift *= 2) words[0] ^= words[0] >> shift;
  }

  Packed p = {};
  p.codes = {{words[0], words[1]}};
  p.extra.at[0] = words[F::code_bytes / 4];
  p.scale = F::code_bytes == 4 ? words[1] >> 16 : words[3];
  p.super.at[0] = read_scale<F>(block);
  return p;
}
