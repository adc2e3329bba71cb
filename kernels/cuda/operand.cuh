// How activations lie on the device.
//
// A value is rows of floats, each padded to a stride that is a multiple of 32.
// A batch is padded too, to the rows of its bucket. Padding holds anything, NaN
// included: rows never mix, and padding columns are dropped on the way to an operand.
//
// An operand is a value as a matrix product wants it, in slabs like the weights':
//
//   codes    [slab][row] 32 bytes   rounded to the weights' float type, or to signed bytes
//   scales   [slab][row] Pair       bytes only: the step, and the sum of the rounded values
#pragma once
#include "slabs.cuh"

struct Operand {
  u8 *codes; // null when no operand is wanted
  Pair *scales;
  int type; // Q8_0 for all quantized weights
  int rows;
};

struct Output {
  float *floats;
  Operand operand;
  int width, stride;
};

DEVICE Floats load_floats(const float *at) { return *(const Floats *)at; }

DEVICE void add_floats(Floats &sum, const float *from) {
  Floats v = load_floats(from);
  UNROLL for (int i = 0; i < 4; i++) sum.at[i] += v.at[i];
}

DEVICE void write_bytes(const Operand &operand, int row, int column, const Floats &v, bool live) {
  int largest = 0;
  UNROLL for (int i = 0; i < 4; i++) largest = greater(largest, magnitude_bits(v.at[i]));
  float step = largest_magnitude<8>(largest) * (1.0f / 127), inverse = step > SMALLEST_STEP ? reciprocal(step) : 0.0f;
  u32 word = 0;
  float sum = 0;
  UNROLL for (int i = 0; i < 4; i++) {
    float code = rintf(v.at[i] * inverse);
    word |= (u32(int(code)) & 255) << 8 * i;
    sum += code;
  }
  sum = sum_lanes<8>(sum);
  if (!live) return;
  u64 cell = u64(column / 32) * operand.rows + row;
  *(u32 *)(operand.codes + cell * 32 + column % 32) = word;
  if (column % 32 == 0) operand.scales[cell] = {step, step * sum};
}

// write_four writes four columns of a row, if live, as floats unless out.floats
// is null, and to the operand if there is one. Every lane must call it; for an
// operand, each aligned run of eight lanes holds an aligned run of 32 columns.
DEVICE void write_four(const Output &out, int row, int column, Floats v, bool live) {
  live = live && column < out.stride;
  UNROLL for (int i = 0; i < 4; i++) v.at[i] = live && column + i < out.width ? v.at[i] : 0.0f;
  if (live && out.floats) *(Floats *)(out.floats + u64(row) * out.stride + column) = v;
  const Operand &operand = out.operand;
  if (!operand.codes) return;
  if (operand.type == Q8_0) return write_bytes(operand, row, column, v, live);
  if (!live) return;
  if (operand.type == F32) {
    *(Floats *)(operand.codes + (u64(column / 8) * operand.rows + row) * 32 + column % 8 * 4) = v;
    return;
  }
  TwoWords two;
  UNROLL for (int i = 0; i < 2; i++) {
    float low = v.at[2 * i], high = v.at[2 * i + 1];
    two.at[i] = operand.type == F16 ? to_halves(low, high) : to_bfloat(low) | to_bfloat(high) << 16;
  }
  *(TwoWords *)(operand.codes + (u64(column / 16) * operand.rows + row) * 32 + column % 16 * 2) = two;
}
