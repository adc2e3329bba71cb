// A column of a recurrent state, which LANES threads keep in registers while they walk a span's rows.
#include "activation.glsl"
#include "batch.glsl"

// A thread has every LANESth of a column's values.
struct Column { vec4 at[4]; };

Column load_column(Address from, uint count) {
  Column c;
  UNROLL for (uint n = 0; n < 16; n++) {
    uint i = THREAD % LANES + n * LANES;
    float x = Floats(from).at[min(i, count - 1)];
    c.at[n / 4][n % 4] = i < count ? x : 0;
  }
  return c;
}

void store_column(Address to, uint count, Column c) {
  UNROLL for (uint n = 0; n < 16; n++) {
    uint i = THREAD % LANES + n * LANES;
    if (i < count) Floats(to).at[i] = c.at[n / 4][n % 4];
  }
}

// first_column returns the column that a span starts from. The same column of the next slot is slot_bytes on.
Column first_column(Span span, Address column, uint slot_bytes, uint count) {
  if (span.from >= 0) return load_column(advance(column, span.from * slot_bytes), count);
  return Column(vec4[](vec4(0), vec4(0), vec4(0), vec4(0)));
}

// These are a thread's share of a dot product, and s * decay + x * factor.
float own_dot(Column x, Column y) { return dot(x.at[0], y.at[0]) + dot(x.at[1], y.at[1]) + dot(x.at[2], y.at[2]) + dot(x.at[3], y.at[3]); }

void update(inout Column s, float decay, Column x, float factor) {
  UNROLL for (uint n = 0; n < 4; n++) s.at[n] = s.at[n] * decay + x.at[n] * factor;
}
