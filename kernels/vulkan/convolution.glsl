// What the kernels of op.Conv share. A slot of the state is [the last taps - 1 rows][column], unpadded.
#include "batch.glsl"

ARGUMENTS {
  Address source, weights, bias, result, state, rows, spans;
  uint width, taps, activation;
};

Floats kept_row(uint slot, uint k) { return Floats(advance(a.state, 4 * (slot * (a.taps - 1) + k) * a.width)); }

// input_at returns a column of a span's row i, which is in the state if i is negative.
float input_at(Span span, int i, uint column) {
  if (i >= 0) return Floats(row_of(a.source, span.first_row + i, a.width)).at[column];
  if (span.from < 0) return 0;
  return kept_row(span.from, a.taps - 1 + i).at[column];
}
