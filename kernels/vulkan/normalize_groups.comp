#version 460
// Norm of each group of a row, such as a head. 32 threads take a group.
#extension GL_GOOGLE_include_directive : require
#define LANES 32
#include "dialect.glsl"
#include "operand.glsl"
#include "norm.glsl"

float mean_of(Floats values, uint count, float origin, bool squared) {
  float sum = 0;
  for (uint i = THREAD % LANES; i < count; i += LANES) {
    float x = values.at[i] - origin;
    sum += squared ? x * x : x;
  }
  return sum_lanes(sum) / a.group;
}

void main() {
  uint width = a.result.width, start = (BLOCK.x * THREADS + THREAD) / LANES * a.group, count = start < width ? a.group : 0;
  Floats values = Floats(advance(row_of(a.source, BLOCK.y, width), 4 * start));
  Floats result = Floats(advance(row_of(a.result.floats, BLOCK.y, width), 4 * start));
  float mean = 0;
  if (a.center != 0) mean = mean_of(values, count, 0, false);
  float scale = inversesqrt(mean_of(values, count, mean, true) + a.epsilon);
  for (uint i = THREAD % LANES; i < count; i += LANES) {
    float y = (values.at[i] - mean) * scale * Floats(a.gain).at[i];
    if (is_set(a.bias)) y += Floats(a.bias).at[i];
    result.at[i] = y;
  }
}
