// The kernels that treat each row by itself. Values lie as operand.cuh says, and
// blockIdx.y is the row.
#pragma once
#include "activation.cuh"
#include "batch.cuh"
#include "operand.cuh"

constexpr int ROW_THREADS = 256;

// own_columns returns the first of the four columns that a thread takes.
DEVICE int own_columns() { return 4 * (blockIdx.x * ROW_THREADS + threadIdx.x); }

struct Embed {
  const u8 *tiles;
  const Row *rows;
  float *out;
  int type, slabs, stride;
  int by; // an op.Index
};

// A thread decodes one slab.
KERNEL(ROW_THREADS, 1) embed(Embed a) {
  Row r = a.rows[blockIdx.y];
  int slab = blockIdx.x * ROW_THREADS + threadIdx.x, index = index_of(r, a.by);
  await_inputs();
  if (slab >= a.slabs) return;
  with_format(a.type, [&](auto format) {
    using F = decltype(format);
    const u8 *tile = a.tiles + index / TILE_ROWS * tile_bytes<F>(a.slabs);
    Slab s = unpack<F>(load_slab<F>(tile, a.slabs, slab, index % TILE_ROWS), slab);
    float *out = a.out + u64(blockIdx.y) * a.stride + slab * F::slab_values;
    UNROLL for (int i = 0; i < F::slab_values; i += 4) {
      *(Floats *)(out + i) = {{value_of<F>(s, i), value_of<F>(s, i + 1), value_of<F>(s, i + 2), value_of<F>(s, i + 3)}};
    }
  });
}

enum Operation { COPY, ACTIVATE, ADD, SCALE, GATE, CLAMP, MASK, XIELU };

struct Combine {
  const float *first;
  const float *second; // null, a value, or for SCALE one row of constants; for GATE it is the gate
  const int *sources;  // the input row of each output row; null for the same row
  Output out;
  int operation, second_width, activation;
  float constants[3]; // a cap; the two ends of a clamp; or op.XIELU's fields
};

DEVICE float combined(const Combine &a, float first, float second) {
  switch (a.operation) {
  case ACTIVATE: return a.constants[0] * activate(a.activation, first * reciprocal(a.constants[0]));
  case XIELU: return xielu(first, a.constants[0], a.constants[1], a.constants[2]);
  case ADD: return first + second;
  case SCALE: return first * second;
  case GATE: return gated(a.activation, second, first);
  case CLAMP: return first < a.constants[0] ? a.constants[0] : first > a.constants[1] ? a.constants[1] : first;
  case MASK: return second == 0 ? first : 0;
  default: return first;
  }
}

// The ops that go value by value, Select, and making an operand of a value.
KERNEL(ROW_THREADS, 1) combine(Combine a) {
  int row = blockIdx.y, source = a.sources ? a.sources[row] : row, at = lesser(own_columns(), a.out.stride - 4);
  await_inputs();
  Floats v = load_floats(a.first + u64(source) * a.out.stride + at), other = {};
  if (a.second) {
    const float *second = a.second + (a.operation == SCALE ? 0 : u64(row) * stride_of(a.second_width));
    if (a.second_width == a.out.width) {
      other = load_floats(second + at);
    } else {
      int run = a.out.width / a.second_width;
      UNROLL for (int i = 0; i < 4; i++) other.at[i] = second[lesser(at + i, a.out.width - 1) / run];
    }
  }
  UNROLL for (int i = 0; i < 4; i++) v.at[i] = combined(a, v.at[i], other.at[i]);
  write_four(a.out, row, own_columns(), v, true);
}

struct Slice {
  const float *in;
  Output out;
  int in_width, start, run, stride;
};

KERNEL(ROW_THREADS, 1) slice(Slice a) {
  await_inputs();
  const float *in = a.in + u64(blockIdx.y) * stride_of(a.in_width) + a.start;
  Floats v;
  UNROLL for (int i = 0; i < 4; i++) {
    int column = lesser(own_columns() + i, a.out.width - 1);
    v.at[i] = in[column / a.run * a.stride + column % a.run];
  }
  write_four(a.out, blockIdx.y, own_columns(), v, true);
}

struct Concat {
  const float *first, *second;
  Output out;
  int heads, first_head; // the width of a head of first
};

KERNEL(ROW_THREADS, 1) concat(Concat a) {
  await_inputs();
  int both = a.out.width / a.heads, second_head = both - a.first_head;
  const float *first = a.first + u64(blockIdx.y) * stride_of(a.heads * a.first_head);
  const float *second = a.second + u64(blockIdx.y) * stride_of(a.heads * second_head);
  Floats v;
  UNROLL for (int i = 0; i < 4; i++) {
    int column = lesser(own_columns() + i, a.out.width - 1), head = column / both, at = column % both;
    v.at[i] = at < a.first_head ? first[head * a.first_head + at] : second[head * second_head + at - a.first_head];
  }
  write_four(a.out, blockIdx.y, own_columns(), v, true);
}
