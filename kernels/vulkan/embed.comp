#version 460
// Looks up a row of a table for each row of the batch. A thread decodes one slab.
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"
#include "batch.glsl"
#include "slabs.glsl"

ARGUMENTS {
  Address tiles, rows, result;
  uint type, slabs, stride, by;
};

void main() {
  share_codebook();
  uint slabs = a.slabs, slab = BLOCK.x * THREADS + THREAD, index = index_of(Rows(a.rows).at[BLOCK.y], a.by);
  if (slab >= slabs) return;
  Slab s = unpack(load_slab(advance(a.tiles, index / TILE_ROWS * tile_bytes(slabs)), slabs, slab, index % TILE_ROWS), slab);
  FourFloats result = FourFloats(advance(a.result, 4 * (BLOCK.y * a.stride + slab * SLAB_VALUES)));
  UNROLL for (uint i = 0; i < SLAB_VALUES / 4; i++) {
    uint h = i / quads_of(TYPE);
    vec4 v = quad_of(TYPE, s.halves[h], i % quads_of(TYPE));
    result.at[i] = QUANTIZED ? s.scales[h] * v + s.offsets[h] : v;
  }
}
