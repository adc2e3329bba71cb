// RoPE, fused with storing keys and values in the cache.
#pragma once
#include "cache.cuh"

// A Rotation is a value and the RoPE to apply to it: none if there are no pairs.
struct Rotation {
  const float *in, *frequencies;
  const float *axes; // axis_count of op.Index, or null
  float scale, growth;
  int period, pairs, halves, head_width, width, axis_count;
};

DEVICE float rotated(const Rotation &r, int row, int column, const Row &place) {
  const float *at = r.in + u64(row) * stride_of(r.width) + column;
  int i = column % r.head_width;
  if (i >= 2 * r.pairs) return *at;
  bool second = r.halves ? i >= r.pairs : i % 2;
  int pair = r.halves ? i - (second ? r.pairs : 0) : i / 2, distance = r.halves ? r.pairs : 1;
  int steps = place.base;
  if (r.axes) {
    int axis = int(r.axes[(column / r.head_width * r.pairs + pair) % r.axis_count]);
    if (axis != BY_POSITION) steps += index_of(place, axis);
  }
  // The fast sine is only accurate near zero, so whole turns are taken out of the
  // angle first, with 1/2π in two parts.
  constexpr float TURNS_HIGH = 0.15915494f, TURNS_LOW = 6.4206383e-9f;
  float angle = float(steps) * r.frequencies[pair];
  float turns = fmaf(angle, TURNS_LOW, fmaf(angle, TURNS_HIGH, -rintf(angle * TURNS_HIGH)));
  float other = second ? at[-distance] : -at[distance], scale = r.scale;
  if (r.growth != 0) scale *= 1 + r.growth * log1pf(float(place.base / r.period));
  return scale * (*at * cosine_of_turns(turns) + other * sine_of_turns(turns));
}

struct Rotate {
  Rotation queries, keys; // either may have a width of zero
  const float *values;    // null for a latent cache
  float *out;             // the rotated queries
  const Row *rows;
  Cache cache;
  int group;
};

// Grid: (columns of the queries / 256 and then of the keys / 256, rows).
KERNEL(256, 1) rotate_and_store(Rotate a) {
  int row = blockIdx.y, slot = a.rows[row].slots[a.group];
  Row place = a.rows[row];
  bool padding = place.span < 0;
  await_inputs();
  if (padding) return;
  int column = blockIdx.x * 256 + threadIdx.x, first_key = divide_up(a.queries.width, 256) * 256;
  if (column < first_key) {
    if (column < a.queries.width) a.out[u64(row) * stride_of(a.queries.width) + column] = rotated(a.queries, row, column, place);
    return;
  }
  column -= first_key;
  // Values are never wider than keys.
  int value_width = a.cache.heads * a.cache.widths[VALUES];
  int key_column = column < a.keys.width ? column : 0, value_column = column < value_width ? column : 0;
  float value = a.values ? a.values[u64(row) * stride_of(value_width) + value_column] : 0.0f;
  store_value(a.cache, KEYS, slot, key_column, rotated(a.keys, row, key_column, place), column < a.keys.width);
  if (a.values) store_value(a.cache, VALUES, slot, value_column, value, column < value_width);
}
