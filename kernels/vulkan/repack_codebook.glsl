// Turns GGUF blocks into the slabs of codebook.glsl; ../cuda/repack_codebook.cuh lists their bytes.

// read_ternary returns the four values from first on as a number in base 3. A byte
// is a fraction of 256, and the first digits of a run's bytes are its first values.
uint read_ternary(uint first) {
  uint digit = first < 160 ? first / 32 : first < 240 ? (first - 160) / 16 : (first - 240) / 4;
  uint bytes = read_32(first < 160 ? first % 32 : first < 240 ? 32 + first % 16 : 48);
  uint power = digit == 4 ? 81 : 0x1b090301 >> 8 * digit & 255, number = 0;
  UNROLL for (int i = 3; i >= 0; i--) number = 3 * number + (((bytes >> 8 * i) * power & 255) * 3 >> 8);
  return number;
}

uint read_index(uint slab, uint i) {
  uint n = 32 / ENTRY_VALUES * slab + i;
  if (TYPE == IQ1_S) return read_8(2 + n) | (read_16(34 + 2 * slab) >> 3 * i & 7) << 8;
  if (TYPE == IQ1_M) return read_8(n) | (read_16(32 + 2 * slab) >> 4 * i & 7) << 8;
  if (TYPE == IQ2_XXS) return read_8(2 + 8 * slab + i);
  if (TYPE == IQ2_XS) return read_16(2 + 2 * n) & 511;
  if (TYPE == IQ2_S) return read_8(2 + n) | (read_8(66 + slab) >> 2 * i & 3) << 8;
  if (TYPE == IQ3_XXS) return read_8(2 + n);
  if (TYPE == IQ3_S) return read_8(2 + n) | (read_8(66 + slab) >> i & 1) << 8;
  return read_ternary(4 * n);
}

// read_signs returns the signs of a slab's gth run of 8 values: 8, the first 7, or one for all.
uint read_signs(uint slab, uint g) {
  if (TYPE == IQ1_S) return g == 0 ? read_8(35 + 2 * slab) >> 7 : 0;
  if (TYPE == IQ1_M) return read_16(32 + 2 * slab) >> 4 * g + 3 & 1;
  if (TYPE == IQ2_XXS) return read_32(6 + 8 * slab) >> 7 * g & 127;
  if (TYPE == IQ2_XS) return read_8(3 + 8 * slab + 2 * g) >> 1;
  if (TYPE == IQ2_S) return read_8(34 + 4 * slab + g);
  if (TYPE == IQ3_XXS) return read_32(66 + 4 * slab) >> 7 * g & 127;
  if (TYPE == IQ3_S) return read_8(74 + 4 * slab + g);
  return 0;
}

uint read_steps(uint slab) {
  if (TYPE == IQ1_S) return read_8(35 + 2 * slab) >> 4 & 7;
  if (TYPE == IQ1_M) return read_16(48 + slab / 2 * 2) >> 6 * (slab % 2) & 63;
  if (TYPE == IQ2_XXS) return read_8(9 + 8 * slab) >> 4;
  if (TYPE == IQ2_XS) return read_8(66 + slab);
  if (TYPE == IQ2_S) return read_8(74 + slab);
  if (TYPE == IQ3_XXS) return read_8(69 + 4 * slab) >> 4;
  if (TYPE == IQ3_S) return read_8(106 + slab / 2) >> 4 * (slab % 2) & 15;
  return 0;
}

uint read_scale() {
  if (TYPE != IQ1_M) return read_16(TYPE == TQ1_0 ? 52 : 0);
  uint scale = 0;
  UNROLL for (uint i = 0; i < 4; i++) scale |= read_8(49 + 2 * i) >> 4 << 4 * i;
  return scale;
}

void put_bits(inout uvec4 words, uint at, uint width, uint field) {
  words[at / 32] |= field << at % 32;
  if (at % 32 + width > 32) words[at / 32 + 1] |= field >> 32 - at % 32;
}

Packed pack_for_codebook(uint slab) {
  uvec4 words = uvec4(0);
  UNROLL for (uint g = 0; g < 4; g++) {
    uint signs = read_signs(slab, g);
    words.x |= (bit_to_each_byte(signs) | bit_to_each_byte(signs >> 4) << 4) << g;
  }
  put_bits(words, SIGN_BITS, FIRST_INDEX_BIT - SIGN_BITS, read_steps(slab));
  UNROLL for (uint i = 0; i < 32 / ENTRY_VALUES; i++) put_bits(words, FIRST_INDEX_BIT + i * INDEX_BITS, INDEX_BITS, read_index(slab, i));
  if (SIGN_BITS == 28) {
    // Each nibble becomes the XOR of itself and all above it.
    UNROLL for (uint shift = 4; shift < 32; shift *= 2) words.x ^= words.x >> shift;
  }
  return Packed(words, CODE_BYTES == 4 ? words.yyyy : words.zzzz, CODE_BYTES == 4 ? words.y >> 16 : words.w, uvec2(read_scale(), 0));
}
