#version 460
// Puts each row's heads side by side again. Grid: (columns / 1024, rows).
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "heads.glsl"

void main() {
  Output result = a.result;
  uint width = result.width / a.heads;
  vec4 v;
  UNROLL for (uint i = 0; i < 4; i++) {
    uint column = min(own_column() + i, result.width - 1);
    v[i] = Floats(row_of(a.source, column / width * a.rows + BLOCK.y, width)).at[column % width];
  }
  write_four(result, BLOCK.y, own_column(), v, true);
}
