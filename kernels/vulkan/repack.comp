#version 460
// Turns rows of GGUF blocks into tiles. Grid: (tiles, slabs / 32). Rows past the last become zeros.
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"
#include "weights.glsl"
#include "blocks.glsl"
#include "repack_codebook.glsl"

ARGUMENTS {
  Address blocks, tiles;
  uint type, rows, row_bytes, slabs;
};

// A block of the file has this many slabs and bytes. The slabs of four types do not fill whole bytes there.
const uint FILE_SLABS = TYPE == NVFP4 ? 2 : SUPER_BYTES != 0 ? BLOCK_SLABS : 1;
const uint FILE_BYTES = FILE_SLABS * SLAB_BYTES + SUPER_BYTES - (TYPE == Q3_K || TYPE == IQ3_S || TYPE == TQ1_0 ? 4 : TYPE == IQ1_M ? 2 : 0);

// read_codes returns the unsigned codes 4i to 4i+3 of a slab, one to a byte.
uint read_codes(uint slab, uint i) {
  if (TYPE == Q6_K) {
    uint side = slab / 4, quarter = slab % 4;
    uint low = read_32(64 * side + 32 * (quarter % 2) + 4 * i) >> 4 * (quarter / 2), high = read_32(128 + 32 * side + 4 * i) >> 2 * quarter;
    return low & 0x0f0f0f0f | (high & 0x03030303) << 4;
  }
  if (HAS_MINIMUMS) {
    uint codes = read_32((BITS == 5 ? 48 : 16) + 32 * (slab / 2) + 4 * i) >> 4 * (slab % 2) & 0x0f0f0f0f;
    return BITS == 5 ? codes | (read_32(16 + 4 * i) >> slab & 0x01010101) << 4 : codes;
  }
  uint codes = read_32(SCALE_BYTES + EXTRA_BYTES + 4 * (i % 4)) >> 4 * (i / 4) & 0x0f0f0f0f;
  return BITS == 5 ? codes | bit_to_each_byte(read_32(SCALE_BYTES) >> 4 * i) << 4 : codes;
}

// read_six_bits returns a slab's step (which = 0) or minimum (1) in Q4_K and Q5_K.
uint read_six_bits(uint slab, uint which) {
  uint early = read_8(4 + slab % 4 + 4 * which);
  return slab < 4 ? early & 63 : read_8(12 + slab % 4) >> 4 * which & 15 | early >> 6 << 4;
}

Packed pack_narrow_codes(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (int i = 0; i < 8; i++) {
    uint bytes = read_codes(slab, i) << 8 - BITS ^ 0x80808080;
    p.codes[i % 4] |= (bytes & 0xf0f0f0f0) >> (i < 4 ? 4 : 0);
    if (BITS == 5) p.extra.x |= shift_left(bytes & 0x08080808, i - 3);
    if (BITS == 6) p.extra[i / 4] |= shift_left(bytes & 0x0c0c0c0c, 2 * (i % 4) - 2);
  }
  if (HAS_MINIMUMS) {
    p.scale = read_six_bits(slab, 0) | (read_six_bits(slab, 1) & 3) << 6;
    p.super.x = read_32(0);
    UNROLL for (uint i = 0; i < 8; i++) p.super.y |= read_six_bits(i, 1) >> 2 << 4 * i;
  } else if (TYPE == Q6_K) {
    p.scale = read_16(192 + 2 * slab), p.super.x = read_16(208);
  } else {
    p.scale = read_32(0);
  }
  return p;
}

// read_bit_pairs returns the codes 4i to 4i+3 of a slab of Q2_K or TQ2_0, or the low bits of those of Q3_K.
uint read_bit_pairs(uint pairs, uint slab, uint i) { return read_32(pairs + slab / 4 * 32 + 4 * i) >> 2 * (slab % 4) & 0x03030303; }

Packed pack_q2_k(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (uint i = 0; i < 8; i++) p.codes[i / 4] |= read_bit_pairs(16, slab, i) << 2 * (i % 4);
  p.scale = read_16(2 * slab), p.super.x = read_32(80);
  return p;
}

Packed pack_q3_k(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (uint i = 0; i < 8; i++) {
    // Flipping the top bit subtracts four.
    uint codes = read_bit_pairs(32, slab, i) | (~read_32(4 * i) >> slab & 0x01010101) << 2;
    p.codes[i / 4] |= (codes >> 1 & 0x03030303) << 2 * (i % 4);
    p.extra.x |= (codes & 0x01010101) << i;
  }
  UNROLL for (uint h = 0; h < 2; h++) {
    uint group = 2 * slab + h;
    uint step = read_8(96 + group % 8) >> group / 8 * 4 & 15 | (read_8(104 + group % 4) >> group / 4 * 2 & 3) << 4;
    p.scale |= (step - 32 & 255) << 8 * h;
  }
  p.super.x = read_16(108);
  return p;
}

Packed pack_q1_0(uint slab) {
  Packed p = ZERO_SLAB;
  uint bits = read_32(2 + 4 * slab);
  UNROLL for (uint i = 0; i < 8; i++) p.codes.x |= bit_to_each_byte(bits >> 4 * i) << i;
  p.super.x = read_16(0);
  return p;
}

Packed pack_bit_pairs(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (uint i = 0; i < 8; i++) {
    uint codes;
    if (TYPE == TQ2_0) {
      codes = read_bit_pairs(0, slab, i);
    } else {
      uint pairs = read_8(2 + 8 * slab + i);
      codes = (pairs | pairs << 6 | pairs << 12 | pairs << 18) & 0x03030303;
    }
    // A value is its code less 1, and 5 - code is its negative in two bits.
    p.codes[i / 4] |= (0x05050505 - codes & 0x03030303) << 2 * (i % 4);
  }
  p.super.x = read_16(TYPE == TQ2_0 ? 64 : 0);
  return p;
}

Packed pack_nvfp4(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (uint h = 0; h < 2; h++) {
    uint group = 2 * slab + h, scale = read_8(group);
    UNROLL for (uint i = 0; i < 4; i++) p.codes[i] |= (read_32(4 + 8 * group + 4 * (i % 2)) >> 4 * (i / 2) & 0x0f0f0f0f) << 4 * h;
    // A scale has no sign, and its NaN counts as zero.
    p.scale |= (scale == 0x7f ? 0 : scale & 0x7f) << 8 * h;
  }
  return p;
}

// Other indices into a table are already in the device's order.
Packed pack_indices(uint slab) {
  Packed p = ZERO_SLAB;
  UNROLL for (uint i = 0; i < 4; i++) p.codes[i] = read_32(SCALE_BYTES + SUPER_BYTES + 16 * slab + 4 * i);
  p.scale = read_16(0), p.super = uvec2(read_32(0), read_32(4));
  return p;
}

// A row of floats may end inside its last slab, with only that many bytes left.
Packed pack_bytes(uint left) {
  uvec4 halves[2] = {uvec4(0), uvec4(0)};
  UNROLL for (uint i = 0; i < 16; i++) {
    uint piece = read_16(QUANTIZED ? 2 + 2 * i : min(2 * i, left - 2));
    halves[i / 8][i / 2 % 4] |= (2 * i < left ? piece : 0) << 16 * (i % 2);
  }
  return Packed(halves[0], halves[1], read_16(0), uvec2(0));
}

Packed pack(uint row, uint slab) {
  uint start = slab / FILE_SLABS * FILE_BYTES;
  gguf_block = advance(a.blocks, row * a.row_bytes + start);
  slab %= FILE_SLABS;
  if (HAS_CODEBOOK) return pack_for_codebook(slab);
  if (TYPE == Q1_0) return pack_q1_0(slab);
  if (TYPE == Q2_0 || TYPE == TQ2_0) return pack_bit_pairs(slab);
  if (TYPE == NVFP4) return pack_nvfp4(slab);
  if (HAS_TABLE) return pack_indices(slab);
  if (TYPE == Q2_K) return pack_q2_k(slab);
  if (TYPE == Q3_K) return pack_q3_k(slab);
  if (BITS == 8) return pack_bytes(a.row_bytes - start);
  return pack_narrow_codes(slab);
}

void store_plane(Address to, uint bytes, uvec4 words) {
  if (bytes == 1) Bytes(to).at[0] = uint8_t(words.x);
  if (bytes == 2) Shorts(to).at[0] = uint16_t(words.x);
  if (bytes == 4) Words(to).at[0] = words.x;
  if (bytes == 8) TwoWords(to).at[0] = words.xy;
  if (bytes == 16) FourWords(to).at[0] = words;
}

void main() {
  uint slabs = a.slabs, slab = BLOCK.y * 32 + THREAD / TILE_ROWS, lane = THREAD % TILE_ROWS, row = BLOCK.x * TILE_ROWS + lane;
  if (slab >= slabs) return;
  Packed p = ZERO_SLAB;
  if (row < a.rows) p = pack(row, slab);
  Address tile = advance(a.tiles, BLOCK.x * tile_bytes(slabs));
  Places at = places_of(slabs, slab, lane);
  store_plane(advance(tile, at.codes), CODE_BYTES, p.codes);
  store_plane(advance(tile, at.extra), EXTRA_BYTES, p.extra);
  store_plane(advance(tile, at.scale), SCALE_BYTES, uvec4(p.scale));
  if (slab % BLOCK_SLABS == 0) store_plane(advance(tile, at.super), SUPER_BYTES, p.super.xyxy);
}
