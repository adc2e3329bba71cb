#version 460
// Copies each row to its places, as an operand. Grid: (columns / 1024, choices).
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "mixture.glsl"

void main() {
  Choice choice = Choices(a.choices).at[BLOCK.y];
  if (choice.expert < 0) return;
  Output result = a.result;
  vec4 v = load_four(row_of(a.source, BLOCK.y / a.used, result.width), min(own_column(), result.stride - 4));
  write_four(result, choice.place, own_column(), v, true);
}
