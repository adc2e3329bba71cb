// Unpacks the types whose codes are indices. ../cuda/codebook.cuh has their slabs, and
// codebooks.go the entries: Vulkan has no byte permute, so arithmetic takes its place.

const uint CODEBOOK_STRIDE = 2048;
const uint CODEBOOK_WORDS = HAS_TABLE ? 256 : 1 << INDEX_BITS;
// The place of the type's codebook in codebookTypes.
const uint CODEBOOK = IS_IQ1                             ? 0
                      : TYPE == IQ2_XXS                  ? 1
                      : TYPE == IQ2_XS                   ? 2
                      : TYPE == IQ2_S                    ? 3
                      : TYPE == IQ3_XXS                  ? 4
                      : TYPE == IQ3_S                    ? 5
                      : TYPE == TQ1_0                    ? 6
                      : TYPE == IQ4_NL || TYPE == IQ4_XS ? 7
                                                         : 8;
shared uint codebook[CODEBOOK_WORDS];

// The whole block must call share_codebook, before it unpacks.
void share_codebook() {
  if (!HAS_TABLE && !HAS_CODEBOOK) return;
  ROLLED for (uint i = THREAD; i < CODEBOOK_WORDS; i += THREADS) codebook[i] = Words(launch.codebooks).at[CODEBOOK * CODEBOOK_STRIDE + i];
  barrier();
}

// look_up_nibbles returns the levels of a word's low nibbles, and of its high ones.
uvec2 look_up_nibbles(uint word) {
  uint first = codebook[word & 255] | codebook[word >> 8 & 255] << 8, second = codebook[word >> 16 & 255] | codebook[word >> 24] << 8;
  return uvec2(first & 0xffff | second << 16, first >> 16 | second & 0xffff0000);
}

// bits_of returns a field of a slab's string of bits. at must be known when compiling.
uint bits_of(Packed p, uint at, uint width) {
  uvec4 words = CODE_BYTES == 4 ? uvec4(p.codes.x, p.extra.x | p.scale << 16, 0, 0) : uvec4(p.codes.xy, p.extra.x, p.scale);
  uint field = words[at / 32] >> at % 32;
  if (at % 32 + width > 32) field |= words[at / 32 + 1] << 32 - at % 32;
  return field & (1 << width) - 1;
}

uint entry_of(Packed p, uint i) { return codebook[bits_of(p, FIRST_INDEX_BIT + i * INDEX_BITS, INDEX_BITS)]; }

// look_up_run returns values 8g to 8g+7 of a slab.
uvec2 look_up_run(Packed p, uint g) {
  uint signs = p.codes.x;
  if (SIGN_BITS == 28) signs ^= signs >> 4 | signs << 28;
  uvec2 run;
  if (ENTRY_VALUES == 4) {
    run = uvec2(entry_of(p, 2 * g), entry_of(p, 2 * g + 1));
  } else {
    uvec2 selectors = uvec2(entry_of(p, g)) >> uvec2(0, 4) & 0x03030303;
    if (IS_IQ1) {
      // 8 * (selector - 1), plus or minus 1. Adding 128 keeps borrows out of the next byte.
      bool down = (signs >> (SIGN_BITS == 1 ? 0 : g) & 1) != 0;
      return 8 * selectors + (down ? 0x77777777 : 0x79797979) ^ 0x80808080;
    }
    run = 0x08080808 + 17 * selectors + (selectors >> 1 & 0x01010101); // 8, 25 or 43
  }
  if (SIGN_BITS == 0) return run;
  // No byte is zero, so adding one to its complement does not carry.
  uvec2 negative = uvec2(signs) >> uvec2(g, 4 + g) & 0x01010101;
  return (run ^ (negative << 8) - negative) + negative;
}

vec2 codebook_scales(Packed p) {
  float unit = TYPE == IQ3_XXS ? 0.25 : TYPE == IQ3_S || TYPE == TQ1_0 ? 1 : 0.125;
  uvec2 steps = uvec2(bits_of(p, SIGN_BITS, STEP_BITS), bits_of(p, FIRST_INDEX_BIT - STEP_BITS, STEP_BITS));
  return low_half(p.super.x) * unit * vec2(2 * steps + 1);
}
