#version 460
// Sums each row's places, weighted. Grid: (columns / 1024, rows).
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "mixture.glsl"

void main() {
  Output result = a.result;
  vec4 sum = vec4(0);
  for (uint k = 0; k < a.used; k++) {
    Choice choice = Choices(a.choices).at[BLOCK.y * a.used + k];
    sum += choice.weight * load_four(row_of(a.source, choice.place, result.width), min(own_column(), result.stride - 4));
  }
  write_four(result, BLOCK.y, own_column(), sum, true);
}
