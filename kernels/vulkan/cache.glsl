// The key and value cache of ../cuda/cache.cuh. The pipeline's TYPE and VALUE_TYPE are F16 or Q8_0.

const uint PAGE_TOKENS = 32, CHUNK = 8, KEYS = 0, VALUES = 1;

struct Cache {
  Address pages;
  uint heads, head_bytes, widths[2], quantized[2], steps[2], values_start;
};

bool is_quantized(uint plane) { return (plane == KEYS ? TYPE : VALUE_TYPE) == Q8_0; }

Address head_in_page(Cache c, uint page, uint plane, uint head) {
  return advance(c.pages, (page * c.heads + head) * c.head_bytes + (plane == VALUES ? c.values_start : 0));
}

uint cell_of(uint chunk, uint position) { return chunk * PAGE_TOKENS + position % PAGE_TOKENS; }
// step_at counts halves from the start of a head.
uint step_at(Cache c, uint plane, uint chunk, uint position) { return c.steps[plane] / 2 + cell_of(chunk / 4, position); }

// load_chunk returns eight halves, or two words of bytes and their step.
uvec4 load_chunk(Cache c, Address head, uint plane, uint chunk, uint position) {
  if (!is_quantized(plane)) return FourWords(head).at[cell_of(chunk, position)];
  return uvec4(TwoWords(head).at[cell_of(chunk, position)], uint(Shorts(head).at[step_at(c, plane, chunk, position)]), 0);
}

// widen returns the first or the second four values of a loaded chunk.
vec4 widen(uint plane, uvec4 chunk, uint h) {
  return is_quantized(plane) ? low_half(chunk.z) * four_bytes(chunk[h]) : four_halves(h == 0 ? chunk.xy : chunk.zw);
}

uvec4 narrow(vec4 low, vec4 high) { return uvec4(to_halves(low.xy), to_halves(low.zw), to_halves(high.xy), to_halves(high.zw)); }

// halves_of returns a loaded chunk as halves.
uvec4 halves_of(uint plane, uvec4 chunk) { return is_quantized(plane) ? narrow(widen(plane, chunk, 0), widen(plane, chunk, 1)) : chunk; }
