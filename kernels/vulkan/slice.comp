#version 460
// op.Slice.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "operand.glsl"

ARGUMENTS {
  Address source;
  Output result;
  uint source_width, start, run, stride;
};

void main() {
  Output result = a.result;
  Floats source = Floats(row_of(a.source, BLOCK.y, a.source_width));
  uvec4 columns = min(own_column() + uvec4(0, 1, 2, 3), result.width - 1);
  uvec4 at = a.start + columns / a.run * a.stride + columns % a.run;
  write_four(result, BLOCK.y, own_column(), vec4(source.at[at.x], source.at[at.y], source.at[at.z], source.at[at.w]), true);
}
