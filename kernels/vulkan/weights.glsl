// The tiles of ../cuda/weights.cuh, for weights of the pipeline's TYPE.

const uint TILE_ROWS = 8;

const bool QUANTIZED = TYPE != F32 && TYPE != F16 && TYPE != BF16;
const uint SLAB_VALUES = QUANTIZED ? 32 : TYPE == F32 ? 8 : 16;
const bool HAS_TABLE = TYPE == IQ4_NL || TYPE == IQ4_XS || TYPE == MXFP4 || TYPE == NVFP4;
const bool HAS_MINIMUMS = TYPE == Q4_K || TYPE == Q5_K;
const bool HAS_OFFSET = TYPE == Q4_1 || TYPE == Q5_1 || HAS_MINIMUMS;
const bool HAS_TWO_SCALES = TYPE == Q3_K || TYPE == Q6_K || TYPE == NVFP4 || TYPE == IQ2_S || TYPE == IQ2_XS || TYPE == IQ1_M;

// The fields of ../cuda/codebook.cuh.
const bool IS_IQ1 = TYPE == IQ1_S || TYPE == IQ1_M;
const uint INDEX_BITS = TYPE == TQ1_0                        ? 7
                        : TYPE == IQ2_XXS || TYPE == IQ3_XXS ? 8
                        : TYPE == IQ2_XS || TYPE == IQ3_S    ? 9
                        : TYPE == IQ2_S                      ? 10
                        : IS_IQ1                             ? 11
                                                             : 0;
const bool HAS_CODEBOOK = INDEX_BITS != 0;
const uint ENTRY_VALUES = TYPE == IQ3_S || TYPE == IQ3_XXS || TYPE == TQ1_0 ? 4 : 8;
const uint SIGN_BITS = TYPE == TQ1_0 ? 0 : TYPE == IQ1_S ? 1 : TYPE == IQ1_M ? 4 : TYPE == IQ2_S || TYPE == IQ3_S ? 32 : 28;
const uint STEP_BITS = TYPE == TQ1_0 ? 0 : IS_IQ1 ? 3 : 4;
const uint FIRST_INDEX_BIT = SIGN_BITS + (HAS_TWO_SCALES ? 2 : 1) * STEP_BITS;

// Of each value's own code. Floats count as 8.
const uint BITS = HAS_CODEBOOK                                                ? 0
                  : TYPE == Q1_0                                              ? 1
                  : TYPE == Q2_K || TYPE == Q2_0 || TYPE == TQ2_0             ? 2
                  : TYPE == Q3_K                                              ? 3
                  : TYPE == Q4_0 || TYPE == Q4_1 || TYPE == Q4_K || HAS_TABLE ? 4
                  : TYPE == Q5_0 || TYPE == Q5_1 || TYPE == Q5_K              ? 5
                  : TYPE == Q6_K                                              ? 6
                                                                              : 8;
const bool HAS_HALF_SCALE = TYPE == Q4_0 || TYPE == Q5_0 || TYPE == Q8_0 || TYPE == IQ4_NL;
const uint SCALE_BYTES = TYPE == Q4_1 || TYPE == Q5_1                                                                       ? 4
                         : HAS_HALF_SCALE || TYPE == Q2_K || TYPE == Q3_K || TYPE == Q6_K || TYPE == NVFP4 || TYPE == IQ3_S ? 2
                         : HAS_MINIMUMS || TYPE == MXFP4 || TYPE == IQ1_M || TYPE == TQ1_0                                  ? 1
                                                                                                                            : 0;
const uint SLAB_BYTES = HAS_CODEBOOK ? (FIRST_INDEX_BIT + 32 / ENTRY_VALUES * INDEX_BITS + 7) / 8 : 4 * BITS + SCALE_BYTES;
const uint CODE_BYTES = BITS >= 4 ? 16 : SLAB_BYTES >= 8 ? 8 : 4, EXTRA_BYTES = SLAB_BYTES - SCALE_BYTES - CODE_BYTES;
const uint SUPER_BYTES = HAS_MINIMUMS || TYPE == IQ4_XS ? 8 : TYPE == Q2_K ? 4 : TYPE == Q6_K || BITS < 4 ? 2 : 0;
const uint BLOCK_SLABS = TYPE == Q2_0 ? 2 : TYPE == Q1_0 ? 4 : 8;

uint tile_bytes(uint slabs) { return (slabs * (TILE_ROWS * SLAB_BYTES + TILE_ROWS * SUPER_BYTES / BLOCK_SLABS) + 15) / 16 * 16; }

// Places are where one row's slab lies in each plane, in bytes from the tile's start.
struct Places { uint codes, extra, scale, super; };

Places places_of(uint slabs, uint slab, uint row) {
  uint cells = slabs * TILE_ROWS, cell = slab * TILE_ROWS + row;
  return Places(cell * CODE_BYTES, cells * CODE_BYTES + cell * EXTRA_BYTES, cells * (CODE_BYTES + EXTRA_BYTES) + cell * SCALE_BYTES,
                cells * SLAB_BYTES + (slab / BLOCK_SLABS * TILE_ROWS + row) * SUPER_BYTES);
}

// Packed is a slab as it was loaded.
struct Packed {
  uvec4 codes, extra;
  uint scale;
  uvec2 super;
};
const Packed ZERO_SLAB = Packed(uvec4(0), uvec4(0), 0, uvec2(0));

// load_plane returns a cell of a plane in the low bytes of its result.
uvec4 load_plane(Address from, uint bytes) {
  if (bytes == 16) return FourWords(from).at[0];
  if (bytes == 8) return uvec4(TwoWords(from).at[0], 0, 0);
  if (bytes == 4) return uvec4(Words(from).at[0], 0, 0, 0);
  if (bytes == 2) return uvec4(uint(Shorts(from).at[0]), 0, 0, 0);
  if (bytes == 1) return uvec4(uint(Bytes(from).at[0]), 0, 0, 0);
  return uvec4(0);
}

Packed load_slab(Address tile, uint slabs, uint slab, uint row) {
  Places at = places_of(slabs, slab, row);
  return Packed(load_plane(advance(tile, at.codes), CODE_BYTES), load_plane(advance(tile, at.extra), EXTRA_BYTES),
                load_plane(advance(tile, at.scale), SCALE_BYTES).x, load_plane(advance(tile, at.super), SUPER_BYTES).xy);
}
