// The key and value cache. A page is [head][keys, values], and each of those planes is one of:
//
//   F16   [chunk of 8 values][position in the page] 16 bytes
//   Q8    [chunk of 8 values][position] 8 bytes, then [4 chunks][position] a half, their step
//
// So a page is one piece of memory, lanes that take neighbouring positions read
// adjacent bytes, and eight positions of a chunk are a matrix for tensor cores.
// A head's width is a multiple of four; zeros fill its last chunk.
// In a latent cache the plane of values is that of the keys.
#pragma once
#include "batch.cuh"
#include "dialect.cuh"

constexpr int PAGE_TOKENS = 32, CHUNK = 8;
enum Plane { KEYS, VALUES };

struct Cache {
  u8 *pages;
  int heads, head_bytes; // of all that a head has in a page
  // For each plane: a head's width, whether it is Q8, and where in it the steps start.
  int widths[2], quantized[2], steps[2];
  int values_start;
};

DEVICE u8 *head_in_page(const Cache &c, int page, Plane plane, int head) {
  return c.pages + (u64(u32(page)) * u32(c.heads) + u32(head)) * u32(c.head_bytes) + (plane == VALUES ? c.values_start : 0);
}

DEVICE u32 cell_of(u32 chunk, u32 position) { return chunk * PAGE_TOKENS + position % PAGE_TOKENS; }
DEVICE u32 step_at(const Cache &c, Plane plane, int chunk, int position) { return c.steps[plane] + 2 * cell_of(chunk / 4, position); }

// load_chunk returns eight halves, or two words of bytes and their step. It is
// apart from widen so that a thread can have several loads on their way.
DEVICE Words load_chunk(const Cache &c, const u8 *head, Plane plane, int chunk, int position) {
  if (!c.quantized[plane]) return ((const Words *)head)[cell_of(chunk, position)];
  TwoWords codes = ((const TwoWords *)head)[cell_of(chunk, position)];
  return {{codes.at[0], codes.at[1], *(const u16 *)(head + step_at(c, plane, chunk, position)), 0}};
}

DEVICE void widen(float (&to)[CHUNK], const Cache &c, Plane plane, const Words &from) {
  if (c.quantized[plane]) {
    UNROLL for (int i = 0; i < CHUNK; i++) to[i] = low_half(from.at[2]) * float((signed char)(from.at[i / 4] >> 8 * (i % 4)));
  } else {
    UNROLL for (int i = 0; i < 4; i++) to[2 * i] = low_half(from.at[i]), to[2 * i + 1] = high_half(from.at[i]);
  }
}

// store_value stores one column of a position, if live, and rounds as
// quant.Encode does. Every lane must call it, with neighbouring columns.
DEVICE void store_value(const Cache &c, Plane plane, int slot, int column, float x, bool live) {
  int i = column % c.widths[plane];
  u8 *head = head_in_page(c, slot / PAGE_TOKENS, plane, column / c.widths[plane]);
  u32 at = cell_of(i / CHUNK, slot) * CHUNK + i % CHUNK;
  if (c.quantized[plane]) {
    float step = largest_magnitude<32>(magnitude_bits(x)) / 127;
    if (!live) return;
    head[at] = u8(int(step > SMALLEST_STEP ? roundf(x * (1 / step)) : 0.0f));
    if (i % 32 == 0) *(u16 *)(head + step_at(c, plane, i / CHUNK, slot)) = to_half(step);
  } else if (live) {
    ((u16 *)head)[at] = to_half(x);
    if (i % CHUNK < 4 && i + 4 >= c.widths[plane]) ((u16 *)head)[at + 4] = 0;
  }
}
