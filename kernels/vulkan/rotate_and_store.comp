#version 460
// RoPE, fused with storing keys and values in the cache.
// Grid: (columns of the queries / 256 and then of the keys / 256, rows).
#extension GL_GOOGLE_include_directive : require
#define LANES 32
#include "dialect.glsl"
#include "batch.glsl"
#include "cache.glsl"

struct Rotation {
  Address source, frequencies, axes;
  float scale, growth;
  uint period, pairs, halves, head_width, width, axis_count;
};

ARGUMENTS {
  Rotation rotations[2]; // of the queries and of the keys
  Address values, result, rows;
  Cache cache;
  uint group;
};

// phase_of returns what an angle has beyond whole turns, in units of 2^-32 turns. Vulkan
// promises no fused multiply-add, so the mantissa is multiplied by 1/2π as integers.
uint phase_of(float angle) {
  const uint TURNS_HIGH = 0x28be60db, TURNS_LOW = 0x9391054a;
  uint bits = magnitude_bits(angle), mantissa = bits & 0x7fffff | 0x800000, high, low, below, unused, carry;
  umulExtended(mantissa, TURNS_LOW, below, unused);
  umulExtended(mantissa, TURNS_HIGH, high, low);
  low = uaddCarry(low, below, carry);
  high += carry;
  int shift = min(150 - int(bits >> 23), 63);
  uint phase = shift <= 0 ? low << min(-shift, 31) : shift < 32 ? low >> shift | high << 32 - shift : high >> shift - 32;
  return angle < 0 ? -phase : phase;
}

// Vulkan's own cosine and sine may be off by 2^-11, so these are series within an eighth of a turn.
vec2 cosine_and_sine(uint phase) {
  uint quadrant = phase + (1 << 29) >> 30;
  float x = float(int(phase - (quadrant << 30))) * (6.28318531 / 4294967296.0), square = x * x;
  vec2 series = vec2(1);
  UNROLL for (int n = 8; n > 0; n -= 2) series = 1 - square * vec2(1.0 / (n * (n - 1)), 1.0 / (n * (n + 1))) * series;
  series.y *= x;
  if (quadrant % 2 == 1) series = vec2(-series.y, series.x);
  return quadrant >= 2 ? -series : series;
}

float rotated(Rotation r, uint row, uint column, Row place) {
  Floats source = Floats(row_of(r.source, row, r.width));
  float x = source.at[column];
  uint i = column % r.head_width;
  if (i >= 2 * r.pairs) return x;
  bool second = r.halves != 0 ? i >= r.pairs : i % 2 == 1;
  uint pair = r.halves != 0 ? i - (second ? r.pairs : 0) : i / 2, apart = r.halves != 0 ? r.pairs : 1;
  int steps = place.base;
  if (is_set(r.axes)) {
    uint axis = uint(Floats(r.axes).at[(column / r.head_width * r.pairs + pair) % r.axis_count]);
    if (axis != BY_POSITION) steps += index_of(place, axis);
  }
  vec2 turn = cosine_and_sine(phase_of(float(steps) * Floats(r.frequencies).at[pair]));
  float other = source.at[second ? column - apart : column + apart], scale = r.scale;
  if (r.growth != 0) scale *= 1 + r.growth * log(float(1 + uint(place.base) / r.period));
  return scale * (x * turn.x + (second ? other : -other) * turn.y);
}

// store_value stores one column of a position, if live, and rounds as quant.Encode
// does. The whole block must call it, with neighbouring columns.
void store_value(Cache c, uint plane, uint slot, uint column, float x, bool live) {
  uint i = column % c.widths[plane], at = cell_of(i / CHUNK, slot) * CHUNK + i % CHUNK;
  Address head = head_in_page(c, slot / PAGE_TOKENS, plane, column / c.widths[plane]);
  if (is_quantized(plane)) {
    float step = largest_magnitude(magnitude_bits(x)) / 127, scaled = step > SMALLEST_STEP ? x * (1 / step) : 0;
    if (!live) return;
    Bytes(head).at[at] = uint8_t(uint(int(scaled + (scaled < 0 ? -0.5 : 0.5))));
    if (i % 32 == 0) Shorts(head).at[step_at(c, plane, i / CHUNK, slot)] = uint16_t(to_halves(vec2(step)));
  } else if (live) {
    Shorts(head).at[at] = uint16_t(to_halves(vec2(x)));
    if (i % CHUNK < 4 && i + 4 >= c.widths[plane]) Shorts(head).at[at + 4] = uint16_t(0u);
  }
}

void main() {
  uint row = BLOCK.y, query_blocks = divide_up(a.rotations[0].width, THREADS);
  Row place = Rows(a.rows).at[row];
  if (place.span < 0) return;
  bool keys = BLOCK.x >= query_blocks;
  Rotation r = a.rotations[uint(keys)];
  uint column = (keys ? BLOCK.x - query_blocks : BLOCK.x) * THREADS + THREAD;
  float x = rotated(r, row, min(column, r.width - 1), place);
  if (!keys) {
    if (column < r.width) Floats(row_of(a.result, row, r.width)).at[column] = x;
    return;
  }
  Cache cache = a.cache;
  uint slot = a.group == 0 ? place.slots[0] : place.slots[1];
  store_value(cache, KEYS, slot, column, x, column < r.width);
  if (!is_set(a.values)) return;
  // Values are never wider than keys.
  uint width = cache.heads * cache.widths[VALUES];
  store_value(cache, VALUES, slot, column, Floats(row_of(a.values, row, width)).at[min(column, width - 1)], column < width);
}
