// RMS norm and LayerNorm. Values lie as operand.cuh says, and blockIdx.y is the row.
#pragma once
#include "rows.cuh"

struct Normalize {
  const float *in, *gain, *bias; // gain is padded like a row, and so is bias unless it is null
  Output out;
  float epsilon;
  int group; // the length of gain
  int center;
};

// mean_of_row gives every thread of a block the mean of term(x) over a row.
template <class Term> DEVICE float mean_of_row(const Normalize &a, const float *in, float *shared, Term term) {
  constexpr int LOADS = 4, STEP = 4 * ROW_THREADS;
  float sum = 0;
  for (int start = 4 * threadIdx.x; start < a.out.width; start += LOADS * STEP) {
    Floats v[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) v[j] = load_floats(in + lesser(start + j * STEP, a.out.stride - 4));
    UNROLL for (int j = 0; j < LOADS; j++) {
      UNROLL for (int i = 0; i < 4; i++) {
        if (start + j * STEP + i < a.out.width) sum += term(v[j].at[i]);
      }
    }
  }
  sum = sum_lanes<32>(sum);
  if (threadIdx.x % 32 == 0) shared[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  UNROLL for (int i = 0; i < ROW_THREADS / 32; i++) sum += shared[i];
  return sum * reciprocal(float(a.out.width));
}

// Norm of whole rows, straight into an operand. A row's blocks each sum all of it
// and write a share: with few rows that is quicker than one block doing both.
KERNEL(ROW_THREADS, 1) normalize(Normalize a) {
  __shared__ float sums[ROW_THREADS / 32], squares[ROW_THREADS / 32];
  const float *in = a.in + u64(blockIdx.y) * a.out.stride;
  int last = a.out.stride - 4;
  prefetch(a.gain + lesser(own_columns(), last));
  await_inputs();
  float mean = a.center ? mean_of_row(a, in, sums, [](float x) { return x; }) : 0.0f;
  float scale = rsqrtf(mean_of_row(a, in, squares, [&](float x) { return (x - mean) * (x - mean); }) + a.epsilon);
  for (int start = blockIdx.x * 4 * ROW_THREADS; start < a.out.stride; start += gridDim.x * 4 * ROW_THREADS) {
    int column = start + 4 * threadIdx.x, at = lesser(column, last);
    Floats v = load_floats(in + at), gain = load_floats(a.gain + at);
    UNROLL for (int i = 0; i < 4; i++) v.at[i] = (v.at[i] - mean) * scale * gain.at[i];
    if (a.bias) add_floats(v, a.bias + at);
    write_four(a.out, blockIdx.y, column, v, true);
  }
}

// Norm of each group of a row, such as a head. 32 lanes take a group.
KERNEL(ROW_THREADS, 1) normalize_groups(Normalize a) {
  await_inputs();
  int start = (blockIdx.x * ROW_THREADS + threadIdx.x) / 32 * a.group, length = start < a.out.width ? a.group : 0;
  u64 at = u64(blockIdx.y) * a.out.stride + start;
  auto mean_of = [&](auto term) {
    float sum = 0;
    for (int i = threadIdx.x % 32; i < length; i += 32) sum += term(a.in[at + i]);
    return sum_lanes<32>(sum) * reciprocal(float(a.group));
  };
  float mean = a.center ? mean_of([](float x) { return x; }) : 0.0f;
  float scale = rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + a.epsilon);
  for (int i = threadIdx.x % 32; i < length; i += 32) {
    a.out.floats[at + i] = (a.in[at + i] - mean) * scale * a.gain[i] + (a.bias ? a.bias[i] : 0.0f);
  }
}
