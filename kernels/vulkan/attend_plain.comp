#version 460
// Attention for runs of several rows, with heads of any width. A block of 256 threads takes 32
// queries and a slice of 128 output columns, 64 positions a step. Each 32 threads take four queries:
//
//   scores   a thread takes two positions, and goes through their keys 64 columns at a time
//   sums     a thread takes four columns, and goes through the positions
#extension GL_GOOGLE_include_directive : require
#define LANES 32
#include "dialect.glsl"
#include "attention.glsl"

const uint TEAMS = THREADS / LANES, KEY_CHUNKS = 8, STAGING_WAYS = THREADS / STEP;

// Keys and then values, as halves. A position's chunks lie in different memory banks.
shared uvec4 staged[SLICE_CHUNKS][STEP + 1];
// A team's 64 columns of each query, and then its four weights for each position.
shared vec4 factors[TEAMS][STEP];

#define TEAM (THREAD / LANES)
#define LANE (THREAD % LANES)

void stage(Cache cache, Range range, uint page, uint position, uint plane, uint first_chunk, uint chunks) {
  UNROLL for (uint j = 0; j < chunks; j += STAGING_WAYS) {
    uint chunk = j + THREAD / STEP;
    staged[chunk][THREAD % STEP] = halves_of(plane, load_visible(cache, range, page, plane, first_chunk + chunk, position));
  }
}

// A thread stages four columns of two queries, which lie at those addresses.
void stage_queries(Address queries[2], uint width, uint first_chunk) {
  uint column = first_chunk * CHUNK + LANE % 16 * 4;
  UNROLL for (uint j = 0; j < 2; j++) {
    vec4 v = load_four(queries[j], min(column, width - 4));
    factors[TEAM][LANE + LANES * j] = column < width ? v : vec4(0);
  }
}

void add_dots(inout vec4 dots[2], uint chunks) {
  ROLLED for (uint chunk = 0; chunk < chunks; chunk++) {
    uvec4 keys[2] = {staged[chunk][LANE], staged[chunk][LANE + LANES]};
    UNROLL for (uint i = 0; i < 8; i++) {
      uint q = i / 2, h = i % 2;
      vec4 query = factors[TEAM][16 * q + 2 * chunk + h];
      UNROLL for (uint j = 0; j < 2; j++) {
        vec4 key = four_halves(h == 0 ? keys[j].xy : keys[j].zw);
        dots[j][q] = fma(query.w, key.w, fma(query.z, key.z, fma(query.y, key.y, fma(query.x, key.x, dots[j][q]))));
      }
    }
  }
}

void add_values(inout vec4 sums[4]) {
  const uint LOADS = 4;
  ROLLED for (uint first = 0; first < STEP; first += LOADS) {
    UNROLL for (uint j = 0; j < LOADS; j++) {
      uvec4 chunk = staged[LANE / 2][first + j];
      vec4 v = four_halves(LANE % 2 == 0 ? chunk.xy : chunk.zw), weights = factors[TEAM][first + j];
      UNROLL for (uint q = 0; q < 4; q++) sums[q] += weights[q] * v;
    }
  }
}

void main() {
  Task task = own_task(4 * TEAMS);
  Range range = task.range;
  if (range.end <= range.begin) return;
  Cache cache = a.cache;
  uint width = cache.widths[KEYS], chunks = divide_up(width, CHUNK), first = task.first + 4 * TEAM;
  uint column = task.slice * SLICE_COLUMNS + 4 * LANE;
  bool busy = first <= task.last;
  Four own = four_of(task, first + uvec4(0, 1, 2, 3));
  Address queries[2];
  UNROLL for (uint j = 0; j < 2; j++) queries[j] = head_in(a.queries, width, task.run, min(first + LANE / 16 + 2 * j, task.last));

  vec4 maxima = vec4(LOWEST_SCORE), totals = vec4(0), sums[4] = {vec4(0), vec4(0), vec4(0), vec4(0)};
  ROLLED for (uint start = range.begin / STEP * STEP; start < range.end; start += STEP) {
    uint position = start + THREAD % STEP, page = page_of(task.run, range, position);
    vec4 scores[2] = {vec4(0), vec4(0)};
    ROLLED for (uint chunk = 0; chunk < chunks; chunk += KEY_CHUNKS) {
      stage(cache, range, page, position, KEYS, chunk, KEY_CHUNKS);
      stage_queries(queries, width, chunk);
      barrier();
      if (busy) add_dots(scores, min(KEY_CHUNKS, chunks - chunk));
      barrier();
    }
    stage(cache, range, page, position, VALUES, task.slice * SLICE_CHUNKS, SLICE_CHUNKS);
    UNROLL for (uint j = 0; j < 2; j++) scores[j] = scored(scores[j], own, uvec4(start + LANE + LANES * j));
    vec4 highest = max(maxima, max_lanes(max(scores[0], scores[1]))), rescales = exp2(maxima - highest);
    maxima = highest, totals *= rescales;
    UNROLL for (uint j = 0; j < 2; j++) {
      vec4 weights = exp2(scores[j] - maxima);
      factors[TEAM][LANE + LANES * j] = weights, totals += weights;
    }
    UNROLL for (uint q = 0; q < 4; q++) sums[q] *= rescales[q];
    barrier();
    if (busy && column < cache.widths[VALUES]) add_values(sums);
    barrier();
  }

  totals = sum_lanes(totals);
  UNROLL for (uint q = 0; q < 4; q++) finish_query(task, first + q, column, sums[q], vec2(maxima[q], totals[q]));
}
