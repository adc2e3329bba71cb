#version 460
// op.Concat.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "operand.glsl"

ARGUMENTS {
  Address first, second;
  Output result;
  uint heads, first_head;
};

void main() {
  Output result = a.result;
  uint both = result.width / a.heads, first_head = a.first_head, second_head = both - first_head;
  Address first = row_of(a.first, BLOCK.y, a.heads * first_head), second = row_of(a.second, BLOCK.y, a.heads * second_head);
  vec4 v;
  UNROLL for (uint i = 0; i < 4; i++) {
    uint column = min(own_column() + i, result.width - 1), head = column / both, at = column % both;
    v[i] = Floats(at < first_head ? first : second).at[at < first_head ? head * first_head + at : head * second_head + at - first_head];
  }
  write_four(result, BLOCK.y, own_column(), v, true);
}
