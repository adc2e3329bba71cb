// What a product for each head needs around it. The heads are multiplied as experts
// are, and head h of row r has the place h * rows + r.
#pragma once
#include "product.cuh"
#include "rows.cuh"

struct Heads {
  const float *in;
  Share *shares;
  Output out;
  int heads, rows, share_tokens;
};

// Grid: (a head's columns / 1024, rows, heads). It writes the places as an operand, and their shares.
KERNEL(ROW_THREADS, 1) scatter_heads(Heads a) {
  await_inputs();
  int row = blockIdx.y, head = blockIdx.z, place = head * a.rows + row;
  const float *in = a.in + u64(row) * stride_of(a.heads * a.out.width) + head * a.out.width;
  Floats v;
  UNROLL for (int i = 0; i < 4; i++) v.at[i] = in[lesser(own_columns() + i, a.out.width - 1)];
  write_four(a.out, place, own_columns(), v, true);
  if (own_columns() == 0 && row % a.share_tokens == 0) {
    a.shares[head * divide_up(a.rows, a.share_tokens) + row / a.share_tokens] = {head, place, (head + 1) * a.rows};
  }
}

// Grid: (columns / 1024, rows).
KERNEL(ROW_THREADS, 1) gather_heads(Heads a) {
  await_inputs();
  int width = a.out.width / a.heads;
  Floats v;
  UNROLL for (int i = 0; i < 4; i++) {
    int column = lesser(own_columns() + i, a.out.width - 1);
    v.at[i] = a.in[u64(column / width * a.rows + blockIdx.y) * stride_of(width) + column % width];
  }
  write_four(a.out, blockIdx.y, own_columns(), v, true);
}
