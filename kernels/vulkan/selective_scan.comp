#version 460
// op.Scan, for Mamba-2. Grid: (columns * LANES / 128, spans).
// A slot of the state is [head][j][i], the transpose of each matrix S.
#extension GL_GOOGLE_include_directive : require
#define LANES 16
#include "dialect.glsl"
#include "recurrent.glsl"

ARGUMENTS {
  Address source, dt, decay, step_bias, skip, result, state, spans;
  uint heads, head_width, groups, state_size;
};

void main() {
  Span span = Spans(a.spans).at[BLOCK.y];
  if (span.rows == 0) return;
  uint heads = a.heads, width = heads * a.head_width, size = a.state_size, vectors = a.groups * size;
  // Threads past the last column only take part in the exchanges.
  uint column = (BLOCK.x * THREADS + THREAD) / LANES, j = min(column, width - 1), kept = column < width ? size : 0;
  uint head = j / a.head_width, first_b = width + head / (heads / a.groups) * size, slot_bytes = 4 * width * size;
  Address state = advance(a.state, 4 * j * size);
  float rate = Floats(a.decay).at[head] * LOG2_E, bias = Floats(a.step_bias).at[head], skip = Floats(a.skip).at[head];

  Column s = first_column(span, state, slot_bytes, size);
  ROLLED for (uint i = 0; i < span.rows; i++) {
    uint row = span.first_row + i;
    Address source = row_of(a.source, row, width + 2 * vectors);
    float x = Floats(source).at[j], step = softplus(Floats(row_of(a.dt, row, heads)).at[head] + bias);
    update(s, exp2(rate * step), load_column(advance(source, 4 * first_b), size), x * step);
    float y = sum_lanes(own_dot(load_column(advance(source, 4 * (first_b + vectors)), size), s)) + skip * x;
    if (THREAD % LANES == 0 && column < width) Floats(row_of(a.result, row, width)).at[column] = y;
    if (i < span.snapshot_count) store_column(advance(state, Spans(a.spans).at[BLOCK.y].snapshots[i] * slot_bytes), kept, s);
  }
  store_column(advance(state, span.to * slot_bytes), kept, s);
}
