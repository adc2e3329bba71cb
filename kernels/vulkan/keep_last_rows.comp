#version 460
// Updates the state after convolve. Grid: (columns / 256, spans). Rows only move towards
// the front of a slot, so in this order each is read before it is overwritten.
#extension GL_GOOGLE_include_directive : require
#include "dialect.glsl"
#include "convolution.glsl"

void main() {
  uint column = BLOCK.x * THREADS + THREAD, kept = a.taps - 1;
  Span span = Spans(a.spans).at[BLOCK.y];
  if (span.rows == 0 || column >= a.width) return;
  for (uint i = 0; i <= span.snapshot_count; i++) {
    uint slot = span.to, rows = span.rows;
    if (i < span.snapshot_count) slot = Spans(a.spans).at[BLOCK.y].snapshots[i], rows = i + 1;
    for (uint k = 0; k < kept; k++) kept_row(slot, k).at[column] = input_at(span, int(rows - kept + k), column);
  }
}
