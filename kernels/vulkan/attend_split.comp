#version 460
// Attention for single rows, with heads of any width. A block of 256 threads takes 4 queries
// and a slice of 128 output columns, 64 positions a step:
//
//   scores    a thread takes a position, and every fourth chunk of its key
//   softmax   16 threads take a query, four positions each
//   sums      16 threads take a chunk of the values, four positions each
#extension GL_GOOGLE_include_directive : require
#define LANES 16
#include "dialect.glsl"
#include "attention.glsl"

const uint QUERIES = 4, WIDEST_HEAD = 576, KEY_WAYS = THREADS / STEP, OWN_POSITIONS = STEP / LANES;

shared vec4 queries[QUERIES][WIDEST_HEAD / 4];
shared float dots[QUERIES][KEY_WAYS][STEP], weights[STEP][QUERIES], rescales[QUERIES];
shared vec2 totals[QUERIES];

void share_queries(Task task, uint width) {
  uint q = THREAD / (THREADS / QUERIES);
  Address query = head_in(a.queries, width, task.run, min(task.first + q, task.last));
  for (uint column = 4 * (THREAD % (THREADS / QUERIES)); column < divide_up(width, CHUNK) * CHUNK; column += 4 * THREADS / QUERIES) {
    vec4 v = load_four(query, min(column, width - 4));
    queries[q][column / 4] = column < width ? v : vec4(0);
  }
}

void multiply_keys(Cache cache, Range range, uint page, uint position) {
  const uint LOADS = 2;
  uint way = THREAD / STEP, chunks = divide_up(cache.widths[KEYS], CHUNK);
  vec4 sums = vec4(0);
  ROLLED for (uint first = way; first < chunks; first += LOADS * KEY_WAYS) {
    uvec4 keys[LOADS];
    UNROLL for (uint j = 0; j < LOADS; j++) keys[j] = load_visible(cache, range, page, KEYS, first + j * KEY_WAYS, position);
    UNROLL for (uint j = 0; j < LOADS; j++) {
      uint chunk = min(first + j * KEY_WAYS, chunks - 1);
      vec4 low = widen(KEYS, keys[j], 0), high = widen(KEYS, keys[j], 1);
      UNROLL for (uint q = 0; q < QUERIES; q++) sums[q] += dot(queries[q][2 * chunk], low) + dot(queries[q][2 * chunk + 1], high);
    }
  }
  UNROLL for (uint q = 0; q < QUERIES; q++) dots[q][way][THREAD % STEP] = sums[q];
}

// running is a query's maximum, and this thread's share of the sum of its weights.
// Only the first 64 threads have work, but all must join the exchanges.
void weigh(Four own, uint start, inout vec2 running) {
  uint q = THREAD / LANES;
  uvec4 places = THREAD % LANES + LANES * uvec4(0, 1, 2, 3);
  vec4 scores = vec4(0);
  if (q < QUERIES) {
    UNROLL for (uint i = 0; i < 4 * KEY_WAYS; i++) scores[i % 4] += dots[q][i / 4][places[i % 4]];
    scores = scored(scores, own, start + places);
  }
  float maximum = max(running.x, max_lanes(max(max(scores.x, scores.y), max(scores.z, scores.w))));
  if (q >= QUERIES) return;
  float rescale = exp2(running.x - maximum);
  scores = exp2(scores - maximum);
  running = vec2(maximum, running.y * rescale + scores.x + scores.y + scores.z + scores.w);
  UNROLL for (uint i = 0; i < 4; i++) weights[places[i]][q] = scores[i];
  if (THREAD % LANES == 0) rescales[q] = rescale;
}

void main() {
  Task task = own_task(QUERIES);
  Range range = task.range;
  if (range.end <= range.begin) return;
  Cache cache = a.cache;
  share_queries(task, cache.widths[KEYS]);
  barrier();

  Four own = four_of(task, uvec4(task.first + THREAD / LANES));
  uint lane = THREAD % LANES, chunk = task.slice * SLICE_CHUNKS + THREAD / LANES;
  vec2 running = vec2(LOWEST_SCORE, 0);
  vec4 sums[2 * QUERIES];
  UNROLL for (uint i = 0; i < 2 * QUERIES; i++) sums[i] = vec4(0);
  ROLLED for (uint start = range.begin / STEP * STEP; start < range.end; start += STEP) {
    uvec2 pages = uvec2(page_of(task.run, range, start), page_of(task.run, range, start + PAGE_TOKENS));
    uvec4 values[OWN_POSITIONS];
    UNROLL for (uint j = 0; j < OWN_POSITIONS; j++) {
      values[j] = load_visible(cache, range, pages[j * LANES / PAGE_TOKENS], VALUES, chunk, start + lane + j * LANES);
    }
    multiply_keys(cache, range, THREAD % STEP < PAGE_TOKENS ? pages.x : pages.y, start + THREAD % STEP);
    barrier();
    weigh(own, start, running);
    barrier();
    UNROLL for (uint i = 0; i < 2 * QUERIES; i++) {
      sums[i] *= rescales[i / 2];
      UNROLL for (uint j = 0; j < OWN_POSITIONS; j++) sums[i] += weights[lane + j * LANES][i / 2] * widen(VALUES, values[j], i % 2);
    }
  }

  running.y = sum_lanes(running.y);
  if (lane == 0 && THREAD / LANES < QUERIES) totals[THREAD / LANES] = running;
  barrier();
  // Each exchange halves what a thread keeps, until threads 2i and 2i+1 have sums[i].
  UNROLL for (uint kept = QUERIES; kept > 0; kept /= 2) {
    bool upper = (lane & 2 * kept) != 0;
    UNROLL for (uint i = 0; i < QUERIES; i++) {
      if (i < kept) sums[i] = (upper ? sums[i + kept] : sums[i]) + exchange(upper ? sums[i] : sums[i + kept], 2 * kept);
    }
  }
  sums[0] += exchange(sums[0], 1);
  if (lane % 2 == 0) finish_query(task, task.first + lane / 4, chunk * CHUNK + lane % 4 * 2, sums[0], totals[lane / 4]);
}
