// Turns rows of GGUF blocks into the tiles of weights.cuh. The blocks, in bytes:
//
//   Q4_0  step 2, nibbles 16               Q4_1  step 2, minimum 2, nibbles 16
//   Q5_0  step 2, fifth bits 4, nibbles 16 Q5_1  step 2, minimum 2, fifth bits 4, nibbles 16
//   Q8_0  step 2, bytes 32                 IQ4_NL  as Q4_0
//   MXFP4 exponent 1, nibbles 16           IQ4_XS  step 2, scales 6, nibbles 128
//   Q2_K  scales 16, bit pairs 64, step 2, minimum 2
//   Q3_K  top bits 32, bit pairs 64, scales 12, step 2
//   Q4_K  step 2, minimum 2, scales 12, nibbles 128
//   Q5_K  step 2, minimum 2, scales 12, fifth bits 32, nibbles 128
//   Q6_K  nibbles 128, top bits 64, scales 16, step 2
//   Q1_0  step 2, bits 16                  Q2_0  step 2, bit pairs 16
//   TQ2_0 bit pairs 64, step 2             NVFP4 scales 4, nibbles 32
#pragma once
#include "repack_codebook.cuh"

struct Repack {
  const u8 *blocks;
  u8 *tiles;
  int type, rows, row_bytes, slabs;
};

// read_codes returns the unsigned codes 4i to 4i+3 of a block's slab, one to a byte.
template <class F> DEVICE u32 read_codes(const u8 *block, int slab, int i) {
  if constexpr (F::type == Q6_K) {
    int side = slab / 4, quarter = slab % 4;
    u32 low = read_32(block + 64 * side + 32 * (quarter % 2) + 4 * i) >> 4 * (quarter / 2);
    u32 high = read_32(block + 128 + 32 * side + 4 * i) >> 2 * quarter;
    return (low & 0x0f0f0f0f) | (high & 0x03030303) << 4;
  } else if constexpr (F::has_minimums) {
    u32 codes = read_32(block + (F::bits == 5 ? 48 : 16) + 32 * (slab / 2) + 4 * i) >> 4 * (slab % 2) & 0x0f0f0f0f;
    if constexpr (F::bits == 5) codes |= (read_32(block + 16 + 4 * i) >> slab & 0x01010101) << 4;
    return codes;
  } else {
    u32 codes = read_32(block + F::scale_bytes + F::extra_bytes + 4 * (i % 4)) >> 4 * (i / 4) & 0x0f0f0f0f;
    if constexpr (F::bits == 5) codes |= bit_to_each_byte(read_32(block + F::scale_bytes) >> 4 * i) << 4;
    return codes;
  }
}

// read_six_bits returns a slab's step (which = 0) or minimum (1) in Q4_K and Q5_K.
DEVICE u32 read_six_bits(const u8 *block, int slab, int which) {
  const u8 *scales = block + 4;
  if (slab < 4) return scales[slab + 4 * which] & 63;
  return (scales[slab + 4] >> 4 * which & 15) | scales[slab - 4 + 4 * which] >> 6 << 4;
}

template <class F> DEVICE Packed pack_narrow_codes(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int i = 0; i < 8; i++) {
    u32 bytes = read_codes<F>(block, slab, i) << (8 - F::bits) ^ 0x80808080;
    p.codes.at[i % 4] |= (bytes & 0xf0f0f0f0) >> (i < 4 ? 4 : 0);
    if constexpr (F::bits == 5) p.extra.at[0] |= shift_left(bytes & 0x08080808, i - 3);
    if constexpr (F::bits == 6) p.extra.at[i / 4] |= shift_left(bytes & 0x0c0c0c0c, 2 * (i % 4) - 2);
  }
  return p;
}

// read_bit_pairs returns the codes 4i to 4i+3 of a slab of Q2_K or TQ2_0, or the low bits of those of Q3_K.
DEVICE u32 read_bit_pairs(const u8 *pairs, int slab, int i) {
  return read_32(pairs + slab / 4 * 32 + 4 * i) >> 2 * (slab % 4) & 0x03030303;
}

DEVICE Packed pack_q2_k(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int i = 0; i < 8; i++) p.codes.at[i / 4] |= read_bit_pairs(block + 16, slab, i) << 2 * (i % 4);
  p.scale = read_16(block + 2 * slab);
  p.super.at[0] = read_32(block + 80);
  return p;
}

DEVICE Packed pack_q3_k(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int i = 0; i < 8; i++) {
    // Flipping the top bit subtracts four.
    u32 codes = read_bit_pairs(block + 32, slab, i) | (~read_32(block + 4 * i) >> slab & 0x01010101) << 2;
    p.codes.at[i / 4] |= (codes >> 1 & 0x03030303) << 2 * (i % 4);
    p.extra.at[0] |= (codes & 0x01010101) << i;
  }
  UNROLL for (int h = 0; h < 2; h++) {
    int group = 2 * slab + h;
    int step = (block[96 + group % 8] >> group / 8 * 4 & 15) | (block[104 + group % 4] >> group / 4 * 2 & 3) << 4;
    p.scale |= u32(u8(step - 32)) << 8 * h;
  }
  p.super.at[0] = read_16(block + 108);
  return p;
}

DEVICE Packed pack_q1_0(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int i = 0; i < 8; i++) p.codes.at[0] |= bit_to_each_byte(read_32(block + 2 + 4 * slab) >> 4 * i) << i;
  p.super.at[0] = read_16(block);
  return p;
}

template <class F> DEVICE Packed pack_bit_pairs(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int i = 0; i < 8; i++) {
    u32 codes;
    if constexpr (F::type == TQ2_0) {
      codes = read_bit_pairs(block, slab, i);
    } else {
      u32 pairs = block[2 + 8 * slab + i];
      codes = (pairs | pairs << 6 | pairs << 12 | pairs << 18) & 0x03030303;
    }
    // A value is its code less 1, and 5 - code is its negative in two bits.
    p.codes.at[i / 4] |= ((0x05050505 - codes) & 0x03030303) << 2 * (i % 4);
  }
  p.super.at[0] = read_16(block + (F::type == TQ2_0 ? 64 : 0));
  return p;
}

DEVICE Packed pack_nvfp4(const u8 *block, int slab) {
  Packed p = {};
  UNROLL for (int h = 0; h < 2; h++) {
    int group = 2 * slab + h;
    UNROLL for (int i = 0; i < 4; i++) p.codes.at[i] |= (read_32(block + 4 + 8 * group + 4 * (i % 2)) >> 4 * (i / 2) & 0x0f0f0f0f) << 4 * h;
    // A scale has no sign, and its NaN counts as zero.
    p.scale |= (block[group] == 0x7f ? 0 : block[group] & 0x7f) << 8 * h;
  }
  return p;
}

// Other indices into a table are already in the device's order.
template <class F> DEVICE Packed pack_indices(const u8 *row, int slab) {
  const u8 *block = F::type == IQ4_XS ? row + slab / 8 * 136 : row + slab * F::slab_bytes;
  const u8 *nibbles = block + (F::type == IQ4_XS ? 8 + slab % 8 * 16 : F::scale_bytes);
  Packed p = {};
  UNROLL for (int i = 0; i < 4; i++) p.codes.at[i] = read_32(nibbles + 4 * i);
  p.scale = read_16(block);
  p.super = {{read_32(block), read_32(block + 4)}};
  return p;
}

template <class F> DEVICE Packed pack(const u8 *row, [[maybe_unused]] int row_bytes, int slab) {
  [[maybe_unused]] constexpr int slab_bytes = F::slab_bytes;
  Packed p = {};
  if constexpr (F::has_codebook) {
    p = pack_for_codebook<F>(row, slab);
  } else if constexpr (F::type == Q1_0) {
    p = pack_q1_0(row + slab / 4 * 18, slab % 4);
  } else if constexpr (F::type == Q2_0) {
    p = pack_bit_pairs<F>(row + slab / 2 * 18, slab % 2);
  } else if constexpr (F::type == TQ2_0) {
    p = pack_bit_pairs<F>(row + slab / 8 * 66, slab % 8);
  } else if constexpr (F::type == NVFP4) {
    p = pack_nvfp4(row + slab / 2 * 36, slab % 2);
  } else if constexpr (F::has_table) {
    p = pack_indices<F>(row, slab);
  } else if constexpr (F::type == Q2_K) {
    p = pack_q2_k(row + slab / 8 * 84, slab % 8);
  } else if constexpr (F::type == Q3_K) {
    p = pack_q3_k(row + slab / 8 * 110, slab % 8);
  } else if constexpr (F::bits == 8) {
    // A row of floats may end inside its last slab.
    int start = slab * slab_bytes + F::scale_bytes;
    UNROLL for (int i = 0; i < 16; i++) {
      u32 piece = start + 2 * i < row_bytes ? read_16(row + start + 2 * i) : 0;
      (i < 8 ? p.codes : p.extra).at[i / 2 % 4] |= piece << 16 * (i % 2);
    }
    if constexpr (F::quantized) p.scale = read_16(row + slab * slab_bytes);
  } else if constexpr (F::super_bytes == 0) {
    const u8 *block = row + slab * slab_bytes;
    p = pack_narrow_codes<F>(block, 0);
    p.scale = F::has_offset ? read_32(block) : read_16(block);
  } else {
    const u8 *block = row + slab / 8 * (8 * slab_bytes + F::super_bytes);
    p = pack_narrow_codes<F>(block, slab % 8);
    if constexpr (F::has_minimums) {
      p.scale = read_six_bits(block, slab % 8, 0) | (read_six_bits(block, slab % 8, 1) & 3) << 6;
      p.super.at[0] = read_32(block);
      UNROLL for (int i = 0; i < 8; i++) p.super.at[1] |= read_six_bits(block, i, 1) >> 2 << 4 * i;
    } else {
      p.scale = read_16(block + 192 + 2 * (slab % 8));
      p.super.at[0] = read_16(block + 208);
    }
  }
  return p;
}

template <int BYTES> DEVICE void store_plane([[maybe_unused]] u8 *to, [[maybe_unused]] const u32 *words) {
  if constexpr (BYTES == 1) *to = u8(words[0]);
  if constexpr (BYTES == 2) *(u16 *)to = u16(words[0]);
  UNROLL for (int i = 0; i < BYTES / 4; i++) ((u32 *)to)[i] = words[i];
}

template <class F> DEVICE void store_slab(u8 *tile, int slabs, int slab, int row, const Packed &p) {
  Places at = places_of<F>(slabs, slab, row);
  store_plane<F::code_bytes>(tile + at.codes, p.codes.at);
  store_plane<F::extra_bytes>(tile + at.extra, p.extra.at);
  store_plane<F::scale_bytes>(tile + at.scale, &p.scale);
  if (slab % F::block_slabs == 0) store_plane<F::super_bytes>(tile + at.super, p.super.at);
}

// Grid: (tiles, slabs / 32). Rows past the last become zeros.
KERNEL(256, 1) repack(Repack a) {
  await_inputs();
  int slab = blockIdx.y * 32 + threadIdx.x / TILE_ROWS, lane = threadIdx.x % TILE_ROWS;
  int row = blockIdx.x * TILE_ROWS + lane;
  if (slab >= a.slabs) return;
  with_format(a.type, [&](auto format) {
    using F = decltype(format);
    Packed p = {};
    if (row < a.rows) p = pack<F>(a.blocks + u64(row) * a.row_bytes, a.row_bytes, slab);
    store_slab<F>(a.tiles + blockIdx.x * tile_bytes<F>(a.slabs), a.slabs, slab, lane, p);
  });
}
