#version 460
// op.Conv. Grid: (columns / 256, rows).
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"
#include "activation.glsl"
#include "convolution.glsl"

void main() {
  uint column = BLOCK.x * THREADS + THREAD, row = BLOCK.y, taps = a.taps;
  int index = Rows(a.rows).at[row].span;
  if (index < 0 || column >= a.width) return;
  Span span = Spans(a.spans).at[index];
  float sum = 0;
  if (is_set(a.bias)) sum = Floats(a.bias).at[column];
  for (uint k = 0; k < taps; k++) {
    sum += Floats(a.weights).at[k * a.width + column] * input_at(span, int(row - span.first_row - (taps - 1) + k), column);
  }
  Floats(row_of(a.result, row, a.width)).at[column] = activate(a.activation, vec4(sum)).x;
}
