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
//
// Blocks have no alignment to speak of, so they are read byte by byte.
#pragma once
#include "weights.cuh"

struct Repack {
  const u8 *blocks;
  u8 *tiles;
  int type, rows, row_bytes, slabs;
};

DEVICE u32 read_16(const u8 *at) { return at[0] | at[1] << 8; }
DEVICE u32 read_32(const u8 *at) { return read_16(at) | read_16(at + 2) << 16; }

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
    if constexpr (F::bits == 5) {
      constexpr u32 bit_to_each_byte = 0x00204081;
      codes |= ((read_32(block + F::scale_bytes) >> 4 * i & 15) * bit_to_each_byte & 0x01010101) << 4;
    }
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

// read_bit_pairs returns the codes 4i to 4i+3 of a slab of Q2_K, or the low bits of those of Q3_K.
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

// Indices into a table are already in the device's order.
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
  if constexpr (F::has_table) {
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

template <class F> DEVICE void store_slab(u8 *tile, int slabs, int slab, int row, const Packed &p) {
  Places at = places_of<F>(slabs, slab, row);
  UNROLL for (int i = 0; i < F::code_bytes / 4; i++) ((u32 *)(tile + at.codes))[i] = p.codes.at[i];
  UNROLL for (int i = 0; i < F::extra_bytes / 4; i++) ((u32 *)(tile + at.extra))[i] = p.extra.at[i];
  if constexpr (F::scale_bytes == 1) tile[at.scale] = u8(p.scale);
  if constexpr (F::scale_bytes == 2) *(u16 *)(tile + at.scale) = u16(p.scale);
  if constexpr (F::scale_bytes == 4) *(u32 *)(tile + at.scale) = p.scale;
  if (slab % 8 != 0) return;
  if constexpr (F::super_bytes == 2) *(u16 *)(tile + at.super) = u16(p.super.at[0]);
  if constexpr (F::super_bytes == 4) *(u32 *)(tile + at.super) = p.super.at[0];
  if constexpr (F::super_bytes == 8) *(TwoWords *)(tile + at.super) = p.super;
}

// Grid: (tiles, slabs / 32). Rows past the last become zeros.
KERNEL(256, 1) repack(Repack a) {
  await_inputs();
  int slab = blockIdx.y * 32 + threadIdx.x / TILE_ROWS, lane = threadIdx.x % TILE_ROWS;
  int row = blockIdx.x * TILE_ROWS + lane;
  if (slab >= a.slabs) return;
  with_format<COMPILED_TYPES & GGUF_TYPES>(a.type, [&](auto format) {
    using F = decltype(format);
    Packed p = {};
    if (row < a.rows) p = pack<F>(a.blocks + u64(row) * a.row_bytes, a.row_bytes, slab);
    store_slab<F>(a.tiles + blockIdx.x * tile_bytes<F>(a.slabs), a.slabs, slab, lane, p);
  });
}
