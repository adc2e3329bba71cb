// The ops that carry a state from token to token. A state is [slot][floats].
// Spans never write a slot that another reads, and within a span each number
// of a state belongs to one thread, so a slot can be updated in place.
#pragma once
#include "rows.cuh"

struct Convolve {
  const float *in, *weights, *bias; // weights: [tap][column], unpadded; bias may be null
  float *out, *state;               // a slot: [the last taps - 1 rows][column], unpadded
  const Row *rows;
  const Span *spans;
  int width, taps, activation;
};

// input_at returns a column of a span's row i, which is in the state if i is negative.
DEVICE float input_at(const Convolve &a, const Span &span, int i, int column) {
  if (i >= 0) return a.in[u64(span.first_row + i) * stride_of(a.width) + column];
  return span.from < 0 ? 0.0f : a.state[(u64(span.from + 1) * (a.taps - 1) + i) * a.width + column];
}

// Grid: (columns / 256, rows).
KERNEL(ROW_THREADS, 1) convolve(Convolve a) {
  int column = blockIdx.x * ROW_THREADS + threadIdx.x, row = blockIdx.y, index = a.rows[row].span;
  await_inputs();
  if (index < 0 || column >= a.width) return;
  Span span = a.spans[index];
  float sum = a.bias ? a.bias[column] : 0.0f;
  for (int k = 0; k < a.taps; k++) {
    sum += a.weights[k * a.width + column] * input_at(a, span, row - span.first_row - (a.taps - 1) + k, column);
  }
  a.out[u64(row) * stride_of(a.width) + column] = activate(a.activation, sum);
}

// Grid: (columns / 256, spans). It follows convolve. Rows only move towards the
// front of a slot, so in this order each is read before it is overwritten.
KERNEL(ROW_THREADS, 1) keep_last_rows(Convolve a) {
  int column = blockIdx.x * ROW_THREADS + threadIdx.x, kept = a.taps - 1;
  const Span &span = a.spans[blockIdx.y];
  await_inputs();
  if (span.rows == 0 || column >= a.width) return;
  auto keep = [&](int slot, int rows) {
    for (int k = 0; k < kept; k++) a.state[(u64(slot) * kept + k) * a.width + column] = input_at(a, span, rows - kept + k, column);
  };
  for (int i = 0; i < span.snapshot_count; i++) keep(span.snapshots[i], i + 1);
  keep(span.to, span.rows);
}

struct Delta {
  const float *in, *alpha, *beta, *decay, *decay_bias;
  float *out, *state; // a slot: [head][j][i], the transpose of each matrix S
  const Span *spans;
  int heads, key_heads, head_width, grouped;
  float epsilon;
};

constexpr int DELTA_THREADS = 128, DELTA_VALUES = 16;

DEVICE float softplus(float x) { return fmaxf(x, 0.0f) + log1pf(power_of_two(-fabsf(x) * LOG2_E)); }

// The columns of S do not depend on each other. LANES lanes keep one in registers
// and walk the span's rows. Grid: (a head's columns * LANES / 128, heads, spans).
template <int LANES> DEVICE void apply_delta_rule(const Delta &a) {
  const Span &span = a.spans[blockIdx.z];
  await_inputs();
  if (span.rows == 0) return;
  int width = a.head_width, head = blockIdx.y, lane = threadIdx.x % LANES;
  int column = (blockIdx.x * DELTA_THREADS + threadIdx.x) / LANES, j = lesser(column, width - 1);
  int key_head = a.grouped ? head / (a.heads / a.key_heads) : head % a.key_heads;
  // Lanes past the last column only take part in the exchanges.
  int length = column < width ? width : 0;
  auto column_in = [&](int slot) { return a.state + ((u64(slot) * a.heads + head) * width + j) * width; };
  auto load = [&](float (&to)[DELTA_VALUES], const float *from) {
    UNROLL for (int n = 0; n < DELTA_VALUES; n++) to[n] = lane + n * LANES < length ? from[lane + n * LANES] : 0.0f;
  };
  auto dot = [&](const float (&x)[DELTA_VALUES], const float (&y)[DELTA_VALUES]) {
    float sum = 0;
    UNROLL for (int n = 0; n < DELTA_VALUES; n++) sum += x[n] * y[n];
    return sum_lanes<LANES>(sum);
  };

  float s[DELTA_VALUES] = {}, q[DELTA_VALUES], k[DELTA_VALUES];
  auto keep = [&](int slot) {
    UNROLL for (int n = 0; n < DELTA_VALUES; n++) {
      if (lane + n * LANES < length) column_in(slot)[lane + n * LANES] = s[n];
    }
  };
  if (span.from >= 0) load(s, column_in(span.from));
  int first = span.first_row, end = first + span.rows, snapshots_end = first + span.snapshot_count;
  ROLLED for (int row = first; row < end; row++) {
    const float *in = a.in + u64(row) * stride_of((2 * a.key_heads + a.heads) * width);
    load(q, in + key_head * width);
    load(k, in + (a.key_heads + key_head) * width);
    float v = in[(2 * a.key_heads + head) * width + j];
    int gate = row * stride_of(a.heads) + head;
    float decay = power_of_two(a.decay[head] * softplus(a.alpha[gate] + a.decay_bias[head]) * LOG2_E);
    float k_scale = rsqrtf(dot(k, k) + a.epsilon), q_scale = rsqrtf((dot(q, q) + a.epsilon) * float(width));
    float delta = (v - dot(k, s) * k_scale * decay) * sigmoid(a.beta[gate]) * k_scale;
    UNROLL for (int n = 0; n < DELTA_VALUES; n++) s[n] = s[n] * decay + k[n] * delta;
    float y = dot(q, s) * q_scale;
    if (lane == 0 && column < width) a.out[u64(row) * stride_of(a.heads * width) + head * width + j] = y;
    if (row < snapshots_end) keep(span.snapshots[row - first]);
  }
  keep(span.to);
}

KERNEL(DELTA_THREADS, 1) delta_rule_128(Delta a) { apply_delta_rule<128 / DELTA_VALUES>(a); }
KERNEL(DELTA_THREADS, 1) delta_rule_512(Delta a) { apply_delta_rule<512 / DELTA_VALUES>(a); }

struct Scan {
  const float *in, *dt, *decay, *step_bias, *skip;
  float *out, *state; // a slot: [head][j][i], the transpose of each matrix S
  const Span *spans;
  int heads, head_width, groups, state_size;
};

constexpr int SCAN_THREADS = 128, SCAN_LANES = 16, SCAN_VALUES = 16;

// Mamba-2, dealt as the delta rule is. Grid: (columns * SCAN_LANES / 128, spans).
KERNEL(SCAN_THREADS, 1) selective_scan(Scan a) {
  const Span &span = a.spans[blockIdx.y];
  await_inputs();
  if (span.rows == 0) return;
  int width = a.heads * a.head_width, lane = threadIdx.x % SCAN_LANES;
  int column = (blockIdx.x * SCAN_THREADS + threadIdx.x) / SCAN_LANES, j = lesser(column, width - 1), head = j / a.head_width;
  int length = column < width ? a.state_size : 0, vectors = a.groups * a.state_size;
  auto each_value = [&](auto visit) {
    UNROLL for (int n = 0; n < SCAN_VALUES; n++) {
      if (lane + n * SCAN_LANES < length) visit(n, lane + n * SCAN_LANES);
    }
  };
  auto column_in = [&](int slot) { return a.state + (u64(slot) * width + j) * a.state_size; };

  float s[SCAN_VALUES] = {};
  if (span.from >= 0) each_value([&](int n, int i) { s[n] = column_in(span.from)[i]; });
  auto keep = [&](int slot) { each_value([&](int n, int i) { column_in(slot)[i] = s[n]; }); };
  int first = span.first_row, end = first + span.rows, snapshots_end = first + span.snapshot_count;
  ROLLED for (int row = first; row < end; row++) {
    const float *in = a.in + u64(row) * stride_of(width + 2 * vectors), *b = in + width + head / (a.heads / a.groups) * a.state_size;
    float x = in[j], step = softplus(a.dt[row * stride_of(a.heads) + head] + a.step_bias[head]);
    float decay = power_of_two(a.decay[head] * step * LOG2_E), y = 0;
    each_value([&](int n, int i) {
      s[n] = s[n] * decay + b[i] * (x * step);
      y += b[vectors + i] * s[n];
    });
    y = sum_lanes<SCAN_LANES>(y) + a.skip[head] * x;
    if (lane == 0 && column < width) a.out[u64(row) * stride_of(width) + column] = y;
    if (row < snapshots_end) keep(span.snapshots[row - first]);
  }
  keep(span.to);
}
