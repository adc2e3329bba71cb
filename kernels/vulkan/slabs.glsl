// Unpacks the slabs of weights.glsl, and multiplies their halves.
#include "weights.glsl"
#include "codebook.glsl"

// A Slab is 32 bytes of weights, ready to multiply. For each half,
// value = scale * byte + offset, unless the bytes are floats.
struct Slab {
  uvec4 halves[2];
  vec2 scales, offsets;
};

// Whether the halves of a slab differ in scale or in offset, and whether there is an offset.
const bool HALVES_DIFFER = HAS_TWO_SCALES || TYPE == Q2_K, OFFSETS = HAS_OFFSET || TYPE == Q2_K;

// unpack_word returns bytes 4i to 4i+3 of half h.
uint unpack_word(Packed p, int h, int i) {
  if (HAS_CODEBOOK) return look_up_run(p, 2 * h + i / 2)[i % 2];
  if (HAS_TABLE) return look_up_nibbles(p.codes[i])[h];
  if (TYPE == Q2_K) return (p.codes[h] >> 2 * i & 0x03030303) * (p.scale >> 8 * h & 15);
  if (BITS == 1) return p.codes.x << 7 - (4 * h + i) & 0x80808080 | 0x40404040;
  if (BITS == 8) return h == 0 ? p.codes[i] : p.extra[i];
  uint word = BITS < 4 ? p.codes[h] << 6 - 2 * i & 0xc0c0c0c0 : p.codes[i] << 4 - 4 * h & 0xf0f0f0f0;
  if (BITS == 3) word |= shift_left(p.extra.x, 5 - (4 * h + i)) & 0x20202020;
  if (BITS == 5) word |= shift_left(p.extra.x, 3 - (4 * h + i)) & 0x08080808;
  if (BITS == 6) word |= shift_left(p.extra[h], 2 - 2 * i) & 0x0c0c0c0c;
  return word;
}

// unpack_scales returns the scales of both halves, and then their offsets.
vec4 unpack_scales(Packed p, uint slab) {
  float per_byte = HAS_TABLE ? 1 : 1.0 / (1 << 8 - BITS), middle_code = (1 << BITS) / 2;
  float super = low_half(p.super.x), scale = low_half(p.scale) * per_byte, offset = 0;
  uint nibble = p.super.y >> 4 * (slab % 8) & 15;
  if (HAS_CODEBOOK) return vec4(codebook_scales(p), 0, 0);
  // As a half, an E4M3 is 256 times too small, and the table is doubled.
  if (TYPE == NVFP4) return vec4(unpackHalf2x16((p.scale & 0x7f) << 7 | p.scale >> 8 << 23) * 128, 0, 0);
  if (TYPE == Q2_K) return vec4(super, super, -high_half(p.super.x) * vec2(p.scale >> 4 & 15, p.scale >> 12));
  if (HAS_TWO_SCALES) return vec4(super * per_byte * four_bytes(p.scale).xy, 0, 0);
  if (BITS < 3) {
    scale = super * (-1.0 / 64); // the codes are stored negated
  } else if (TYPE == MXFP4) {
    // Half the power of two, since the table is doubled.
    scale = uintBitsToFloat(p.scale < 2 ? 1 << 21 << p.scale : p.scale - 1 << 23);
  } else if (TYPE == IQ4_XS) {
    scale = super * (int(nibble | (p.super.x >> 16 + 2 * (slab % 8) & 3) << 4) - 32);
  } else if (HAS_MINIMUMS) {
    float step = super * (p.scale & 63);
    scale = step * per_byte;
    offset = step * middle_code - high_half(p.super.x) * (p.scale >> 6 | nibble << 2);
  } else if (HAS_OFFSET) {
    offset = low_half(p.scale) * middle_code + high_half(p.scale);
  }
  return vec4(scale, scale, offset, offset);
}

Slab unpack(Packed p, uint slab) {
  Slab s;
  UNROLL for (int i = 0; i < 8; i++) s.halves[i / 4][i % 4] = unpack_word(p, i / 4, i % 4);
  vec4 factors = unpack_scales(p, slab);
  s.scales = factors.xy, s.offsets = factors.zw;
  return s;
}

// Half a slab is this many runs of four values.
uint quads_of(uint type) { return type == F32 ? 1 : type == F16 || type == BF16 ? 2 : 4; }

// quad_of returns run i of 16 bytes that hold floats of a type, or else signed bytes.
vec4 quad_of(uint type, uvec4 words, uint i) {
  uvec2 two = i == 0 ? words.xy : words.zw;
  if (type == F32) return uintBitsToFloat(words);
  if (type == F16) return four_halves(two);
  if (type == BF16) return uintBitsToFloat(uvec4(two.x << 16, two.x & 0xffff0000, two.y << 16, two.y & 0xffff0000));
  return four_bytes(words[i]);
}

// add_floats is exact for bytes too, whose sum over a slab is at most 32 * 128 * 127.
float add_floats(float sum, uint type, uvec4 w, uvec4 x) {
  UNROLL for (uint i = 0; i < quads_of(type); i++) {
    vec4 left = quad_of(type, w, i), right = quad_of(type, x, i);
    sum = fma(left.w, right.w, fma(left.z, right.z, fma(left.y, right.y, fma(left.x, right.x, sum))));
  }
  return sum;
}

int add_bytes(int sum, uvec4 w, uvec4 x) {
  UNROLL for (uint i = 0; i < 4; i++) sum += dotPacked4x8EXT(int(w[i]), int(x[i]));
  return sum;
}

float dot_bytes(uvec4 w, uvec4 x) { return DOT ? float(add_bytes(0, w, x)) : add_floats(0, Q8_0, w, x); }
float sum_bytes(uvec4 x) { return dot_bytes(uvec4(0x01010101), x); }
