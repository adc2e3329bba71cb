// The key and value cache, and the kernel that rotates and stores into it.
//
//   [page][keys, values][head][chunk of 8 halves][position in the page] 16 bytes
//
// So a page is one piece of memory, lanes that take neighbouring positions read
// adjacent bytes, and eight positions of a chunk are a matrix for tensor cores.
// A head's width is a multiple of four; zeros fill its last chunk.
#pragma once
#include "batch.cuh"
#include "dialect.cuh"

constexpr int PAGE_TOKENS = 32, CHUNK = 8;
enum Plane { KEYS, VALUES };

struct Cache {
  Words *pages;
  int heads, head_width;
};

// first_chunk returns a position's first chunk. Its others are PAGE_TOKENS apart.
DEVICE Words *first_chunk(const Cache &c, int page, Plane plane, int head, int position) {
  u64 head_words = divide_up(c.head_width, CHUNK) * PAGE_TOKENS;
  return c.pages + ((u64(page) * 2 + plane) * c.heads + head) * head_words + position % PAGE_TOKENS;
}

// A Rotation is a value and the RoPE to apply to it: none if there are no pairs.
struct Rotation {
  const float *in, *frequencies;
  float scale;
  int pairs, halves, head_width, width, stride;
};

DEVICE float rotated(const Rotation &r, int row, int column, int position) {
  const float *at = r.in + u64(row) * r.stride + column;
  int i = column % r.head_width;
  if (i >= 2 * r.pairs) return *at;
  bool second = r.halves ? i >= r.pairs : i % 2;
  int pair = r.halves ? i - (second ? r.pairs : 0) : i / 2, distance = r.halves ? r.pairs : 1;
  // The fast sine is only accurate near zero, so whole turns are taken out of the
  // angle first, with 1/2π in two parts.
  constexpr float TURNS_HIGH = 0.15915494f, TURNS_LOW = 6.4206383e-9f;
  float angle = float(position) * r.frequencies[pair];
  float turns = fmaf(angle, TURNS_LOW, fmaf(angle, TURNS_HIGH, -rintf(angle * TURNS_HIGH)));
  float other = second ? at[-distance] : -at[distance];
  return r.scale * (*at * cosine_of_turns(turns) + other * sine_of_turns(turns));
}

struct Rotate {
  Rotation queries, keys; // either may have a width of zero
  const float *values;    // laid out as the keys
  float *out;             // the rotated queries
  const Row *rows;
  Cache cache;
};

// Grid: (columns of the queries and then of the keys / 256, rows).
KERNEL(256, 1) rotate_and_store(Rotate a) {
  int column = blockIdx.x * 256 + threadIdx.x, row = blockIdx.y;
  Row r = a.rows[row];
  await_inputs();
  if (r.slot < 0) return;
  if (column < a.queries.width) {
    a.out[u64(row) * a.queries.stride + column] = rotated(a.queries, row, column, r.position);
    return;
  }
  column -= a.queries.width;
  if (column >= a.keys.width) return;
  float value = a.values[u64(row) * a.keys.stride + column], key = rotated(a.keys, row, column, r.position);
  int head = column / a.cache.head_width, i = column % a.cache.head_width;
  auto store = [&](Plane plane, float x) {
    Words *chunk = first_chunk(a.cache, r.slot / PAGE_TOKENS, plane, head, r.slot) + i / CHUNK * PAGE_TOKENS;
    ((u16 *)chunk)[i % CHUNK] = to_half(x);
    if (i % CHUNK < 4 && i + 4 >= a.cache.head_width) ((u16 *)chunk)[i % CHUNK + 4] = 0;
  };
  store(KEYS, key);
  store(VALUES, value);
}
