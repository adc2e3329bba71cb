#version 460
// Norm of whole rows, straight into an operand. A row's blocks each sum all of it and write a share.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#define REFINES
#include "dialect.glsl"
#include "operand.glsl"
#include "norm.glsl"

shared float sums[THREADS / LANES];

// mean_of gives every thread the mean of x - origin over a row, or of its square.
float mean_of(Address row, uint width, float origin, bool squared) {
  vec4 sum = vec4(0);
  for (uint column = 4 * THREAD; column < width; column += 4 * THREADS) {
    vec4 v = mix(vec4(0), load_four(row, column) - origin, lessThan(column + uvec4(0, 1, 2, 3), uvec4(width)));
    sum += squared ? v * v : v;
  }
  float run = sum_lanes(sum.x + sum.y + sum.z + sum.w);
  if (THREAD % LANES == 0) sums[THREAD / LANES] = run;
  barrier();
  float total = 0;
  UNROLL for (uint i = 0; i < THREADS / LANES; i += LANES) total += sums[i + THREAD % LANES];
  return sum_lanes(total) / width;
}

void main() {
  Output result = a.result;
  Address row = row_of(a.source, BLOCK.y, result.width);
  float mean = 0;
  if (a.center != 0) {
    mean = mean_of(row, result.width, 0, false);
    barrier();
  }
  float scale = inversesqrt(mean_of(row, result.width, mean, true) + a.epsilon);
  for (uint start = BLOCK.x * 4 * THREADS; start < result.stride; start += GRID.x * 4 * THREADS) {
    uint column = start + 4 * THREAD, at = min(column, result.stride - 4);
    vec4 v = (load_four(row, at) - mean) * scale * load_four(a.gain, at);
    if (is_set(a.bias)) v += load_four(a.bias, at);
    write_four(result, BLOCK.y, column, v, true);
  }
}
