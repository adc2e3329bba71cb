#version 460
// op.DeltaNet, for heads up to SIZE wide. Grid: (a head's columns * LANES / 128, heads, spans).
// A slot of the state is [head][j][i], the transpose of each matrix S.
#extension GL_GOOGLE_include_directive : require
#define LANES (SIZE / 16)
#include "dialect.glsl"
#include "recurrent.glsl"

ARGUMENTS {
  Address source, alpha, beta, decay, decay_bias, result, state, spans;
  uint heads, key_heads, head_width, grouped;
  float epsilon;
};

void main() {
  Span span = Spans(a.spans).at[BLOCK.z];
  if (span.rows == 0) return;
  uint width = a.head_width, heads = a.heads, key_heads = a.key_heads, head = BLOCK.y;
  uint key_head = a.grouped != 0 ? head / (heads / key_heads) : head % key_heads;
  // Threads past the last column only take part in the exchanges.
  uint column = (BLOCK.x * THREADS + THREAD) / LANES, j = min(column, width - 1), kept = column < width ? width : 0;
  uint slot_bytes = 4 * heads * width * width;
  Address state = advance(a.state, 4 * (head * width + j) * width);
  float rate = Floats(a.decay).at[head] * LOG2_E, bias = Floats(a.decay_bias).at[head], epsilon = a.epsilon;

  Column s = first_column(span, state, slot_bytes, width);
  ROLLED for (uint i = 0; i < span.rows; i++) {
    uint row = span.first_row + i;
    Address source = row_of(a.source, row, (2 * key_heads + heads) * width);
    Column q = load_column(advance(source, 4 * key_head * width), width);
    Column k = load_column(advance(source, 4 * (key_heads + key_head) * width), width);
    float v = Floats(source).at[(2 * key_heads + head) * width + j];
    float decay = exp2(rate * softplus(Floats(row_of(a.alpha, row, heads)).at[head] + bias));
    vec4 dots = sum_lanes(vec4(own_dot(k, k), own_dot(q, q), own_dot(k, s), 0));
    float k_scale = inversesqrt(dots.x + epsilon), q_scale = inversesqrt((dots.y + epsilon) * width);
    update(s, decay, k, (v - dots.z * k_scale * decay) * sigmoid(Floats(row_of(a.beta, row, heads)).at[head]) * k_scale);
    float y = sum_lanes(own_dot(q, s)) * q_scale;
    if (THREAD % LANES == 0 && column < width) Floats(row_of(a.result, row, heads * width)).at[head * width + j] = y;
    if (i < span.snapshot_count) store_column(advance(state, Spans(a.spans).at[BLOCK.z].snapshots[i] * slot_bytes), kept, s);
  }
  store_column(advance(state, span.to * slot_bytes), kept, s);
}
