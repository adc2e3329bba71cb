// The kernels that treat each row by itself. Values lie as image.cuh says, and
// blockIdx.y is the row.
#pragma once
#include "batch.cuh"
#include "image.cuh"

constexpr int ROW_THREADS = 256;

struct Embed {
  const u8 *tiles;
  const Row *rows;
  float *out;
  int type, slabs, stride;
};

// A thread decodes one slab.
KERNEL(ROW_THREADS, 1) embed(Embed a) {
  int slab = blockIdx.x * ROW_THREADS + threadIdx.x, token = a.rows[blockIdx.y].token;
  await_inputs();
  if (slab >= a.slabs) return;
  with_format(a.type, [&](auto format) {
    using F = decltype(format);
    const u8 *tile = a.tiles + token / TILE_ROWS * tile_bytes<F>(a.slabs);
    Slab s = unpack<F>(load_slab<F>(tile, a.slabs, slab, token % TILE_ROWS), slab);
    float *out = a.out + u64(blockIdx.y) * a.stride + slab * F::slab_values;
    UNROLL for (int i = 0; i < F::slab_values; i += 4) {
      *(Floats *)(out + i) = {{value_of<F>(s, i), value_of<F>(s, i + 1), value_of<F>(s, i + 2), value_of<F>(s, i + 3)}};
    }
  });
}

enum Operation { COPY, ADD, GATE };

struct Combine {
  const float *first, *second;
  const int *sources; // the input row of each output row; null for the same row
  Output out;
  int operation;
};

// Add, GLU, Select, and making an image of a value. A thread takes four columns.
KERNEL(ROW_THREADS, 1) combine(Combine a) {
  int column = 4 * (blockIdx.x * ROW_THREADS + threadIdx.x), row = blockIdx.y;
  u64 at = u64(a.sources ? a.sources[row] : row) * a.out.stride + lesser(column, a.out.stride - 4);
  await_inputs();
  Floats v = load_floats(a.first + at);
  if (a.operation != COPY) {
    Floats other = load_floats(a.second + at);
    UNROLL for (int i = 0; i < 4; i++) {
      v.at[i] = a.operation == ADD ? v.at[i] + other.at[i] : gate_with_silu(v.at[i], other.at[i]);
    }
  }
  write_four(a.out, row, column, v, true);
}

struct Normalize {
  const float *in, *gain; // gain is padded like a row
  Output out;
  float epsilon;
  int group; // the length of gain
};

// Norm of whole rows, straight into an image. A row's blocks each sum all of it
// and write a share: with few rows that is quicker than one block doing both.
KERNEL(ROW_THREADS, 1) normalize(Normalize a) {
  __shared__ float sums[ROW_THREADS / 32];
  const float *in = a.in + u64(blockIdx.y) * a.out.stride;
  int last = a.out.stride - 4, own = 4 * threadIdx.x;
  prefetch(a.gain + lesser(blockIdx.x * 4 * ROW_THREADS + own, last));
  await_inputs();
  constexpr int LOADS = 4;
  float sum = 0;
  for (int start = own; start < a.out.width; start += LOADS * 4 * ROW_THREADS) {
    Floats v[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) v[j] = load_floats(in + lesser(start + j * 4 * ROW_THREADS, last));
    UNROLL for (int j = 0; j < LOADS; j++) {
      UNROLL for (int i = 0; i < 4; i++) {
        if (start + j * 4 * ROW_THREADS + i < a.out.width) sum += v[j].at[i] * v[j].at[i];
      }
    }
  }
  sum = sum_lanes<32>(sum);
  if (threadIdx.x % 32 == 0) sums[threadIdx.x / 32] = sum;
  __syncthreads();
  sum = 0;
  UNROLL for (int i = 0; i < ROW_THREADS / 32; i++) sum += sums[i];
  float scale = rsqrtf(sum * reciprocal(float(a.out.width)) + a.epsilon);
  for (int start = blockIdx.x * 4 * ROW_THREADS; start < a.out.stride; start += gridDim.x * 4 * ROW_THREADS) {
    int column = start + own;
    Floats v = load_floats(in + lesser(column, last)), gain = load_floats(a.gain + lesser(column, last));
    UNROLL for (int i = 0; i < 4; i++) v.at[i] = v.at[i] * scale * gain.at[i];
    write_four(a.out, blockIdx.y, column, v, true);
  }
}

// Norm of each group of a row, such as a head. 32 lanes take a group.
KERNEL(ROW_THREADS, 1) normalize_groups(Normalize a) {
  await_inputs();
  int start = (blockIdx.x * ROW_THREADS + threadIdx.x) / 32 * a.group, length = start < a.out.width ? a.group : 0;
  u64 at = u64(blockIdx.y) * a.out.stride + start;
  float sum = 0;
  for (int i = threadIdx.x % 32; i < length; i += 32) sum += a.in[at + i] * a.in[at + i];
  float scale = rsqrtf(sum_lanes<32>(sum) * reciprocal(float(a.group)) + a.epsilon);
  for (int i = threadIdx.x % 32; i < length; i += 32) a.out.floats[at + i] = a.in[at + i] * scale * a.gain[i];
}
