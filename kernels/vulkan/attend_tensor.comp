#version 460
// Attention with cooperative matrices, for keys and values of one width, up to SIZE. A block of
// 128 threads takes 64 queries, a page of positions at a time. The matrices' elements are hidden,
// so scores pass through shared memory, where two threads take the softmax of each query.
#extension GL_GOOGLE_include_directive : require
#define LANES 2
#include "dialect.glsl"
#include "matrices.glsl"
#include "attention.glsl"

const uint QUERIES = 64, CHUNKS = SIZE / CHUNK;
// Words from one query or position to the next: of halves, of scores and of weights. Being odd spreads them over the memory banks.
const uint LINE = CHUNKS + 1, SCORE_LINE = PAGE_TOKENS / 4 + 1, WEIGHT_LINE = PAGE_TOKENS / CHUNK + 1;

// The queries, and in the end this many columns of the results at a time.
shared uvec4 queries[QUERIES * LINE];
const uint PASS_COLUMNS = SIZE / 2;
// A page's keys, then their scores, then its values.
shared uvec4 tile[QUERIES * SCORE_LINE];
shared uvec4 weights[QUERIES * WEIGHT_LINE];
shared float rescales[QUERIES];

// A subgroup has DOWN matrices of queries, by some of the positions or of the columns.
const uint QUERY_WAYS = SUBGROUPS < QUERIES / MATRIX_M ? SUBGROUPS : QUERIES / MATRIX_M, COLUMN_WAYS = SUBGROUPS / QUERY_WAYS;
const uint DOWN = QUERIES / MATRIX_M / QUERY_WAYS, SCORES_ACROSS = PAGE_TOKENS / MATRIX_N / COLUMN_WAYS, SUMS_ACROSS = SIZE / MATRIX_N / COLUMN_WAYS;

uint query_of(uint d) { return (gl_SubgroupID % QUERY_WAYS * DOWN + d) * MATRIX_M; }
uint column_of(uint c) { return (c * COLUMN_WAYS + gl_SubgroupID / QUERY_WAYS) * MATRIX_N; }

#define QUERY (THREAD / 2)
#define SIDE (THREAD % 2)

Sums sums[DOWN * SUMS_ACROSS];

void stage_queries(Task task, uint width) {
  Address query = head_in(a.queries, width, task.run, min(task.first + QUERY, task.last));
  ROLLED for (uint chunk = SIDE; chunk < CHUNKS; chunk += 2) {
    uint column = chunk * CHUNK;
    vec4 low = load_four(query, min(column, width - 4)), high = load_four(query, min(column + 4, width - 4));
    queries[QUERY * LINE + chunk] = narrow(column < width ? low : vec4(0), column + 4 < width ? high : vec4(0));
  }
}

void stage(Cache cache, Range range, uint page, uint plane, uint start) {
  uint place = THREAD % PAGE_TOKENS;
  UNROLL for (uint j = 0; j < CHUNKS; j += THREADS / PAGE_TOKENS) {
    uint chunk = j + THREAD / PAGE_TOKENS;
    tile[place * LINE + chunk] = halves_of(plane, load_visible(cache, range, page, plane, chunk, start + place));
  }
}

// score replaces the keys in the tile with their dot products.
void score(uint width) {
  Sums dots[DOWN * SCORES_ACROSS];
  UNROLL for (uint i = 0; i < DOWN * SCORES_ACROSS; i++) dots[i] = Sums(0);
  ROLLED for (uint chunk = 0; chunk * CHUNK < width; chunk += MATRIX_WORDS) {
    Left own[DOWN];
    UNROLL for (uint d = 0; d < DOWN; d++) coopMatLoad(own[d], queries, query_of(d) * LINE + chunk, LINE, BY_ROWS);
    UNROLL for (uint c = 0; c < SCORES_ACROSS; c++) {
      Right keys;
      coopMatLoad(keys, tile, column_of(c) * LINE + chunk, LINE, BY_COLUMNS);
      UNROLL for (uint d = 0; d < DOWN; d++) dots[c * DOWN + d] = coopMatMulAdd(own[d], keys, dots[c * DOWN + d]);
    }
  }
  barrier();
  UNROLL for (uint i = 0; i < DOWN * SCORES_ACROSS; i++) {
    coopMatStore(dots[i], tile, query_of(i % DOWN) * SCORE_LINE + column_of(i / DOWN) / 4, SCORE_LINE, BY_ROWS);
  }
}

// running is a query's maximum, and this thread's share of the sum of its weights.
void weigh(Four own, uint start, inout vec2 running) {
  vec4 scores[4], highest = vec4(running.x), total = vec4(0);
  UNROLL for (uint i = 0; i < 4; i++) {
    uint word = 4 * SIDE + i;
    scores[i] = scored(uintBitsToFloat(tile[QUERY * SCORE_LINE + word]), own, start + 4 * word + uvec4(0, 1, 2, 3));
    highest = max(highest, scores[i]);
  }
  float maximum = max_lanes(max(max(highest.x, highest.y), max(highest.z, highest.w))), rescale = exp2(running.x - maximum);
  UNROLL for (uint i = 0; i < 4; i++) scores[i] = exp2(scores[i] - maximum), total += scores[i];
  running = vec2(maximum, running.y * rescale + total.x + total.y + total.z + total.w);
  UNROLL for (uint i = 0; i < 2; i++) weights[QUERY * WEIGHT_LINE + 2 * SIDE + i] = narrow(scores[2 * i], scores[2 * i + 1]);
  if (SIDE == 0) rescales[QUERY] = rescale;
}

void add_values() {
  UNROLL for (uint d = 0; d < DOWN; d++) {
    Sums factors;
    coopMatLoad(factors, rescales, query_of(d), 0, BY_COLUMNS);
    UNROLL for (uint c = 0; c < SUMS_ACROSS; c++) sums[c * DOWN + d] *= factors;
  }
  ROLLED for (uint position = 0; position < PAGE_TOKENS; position += MATRIX_K) {
    Left own[DOWN];
    UNROLL for (uint d = 0; d < DOWN; d++) coopMatLoad(own[d], weights, query_of(d) * WEIGHT_LINE + position / CHUNK, WEIGHT_LINE, BY_ROWS);
    UNROLL for (uint c = 0; c < SUMS_ACROSS; c++) {
      Right values;
      coopMatLoad(values, tile, position * LINE + column_of(c) / CHUNK, LINE, BY_ROWS);
      UNROLL for (uint d = 0; d < DOWN; d++) sums[c * DOWN + d] = coopMatMulAdd(own[d], values, sums[c * DOWN + d]);
    }
  }
}

void finish(Task task, vec2 running) {
  ROLLED for (uint first = 0; first < SIZE; first += PASS_COLUMNS) {
    UNROLL for (uint i = 0; i < DOWN * SUMS_ACROSS; i++) {
      uint column = column_of(i / DOWN) - first;
      if (column < PASS_COLUMNS) coopMatStore(sums[i], queries, query_of(i % DOWN) * LINE + column / 4, LINE, BY_ROWS);
    }
    barrier();
    ROLLED for (uint word = SIDE; word < PASS_COLUMNS / 4; word += 2) {
      finish_query(task, task.first + QUERY, first + 4 * word, uintBitsToFloat(queries[QUERY * LINE + word]), running);
    }
    barrier();
  }
}

void main() {
  Task task = own_task(QUERIES);
  Range range = task.range;
  if (range.end <= range.begin) return;
  Cache cache = a.cache;
  stage_queries(task, cache.widths[KEYS]);
  Four own = four_of(task, uvec4(task.first + QUERY));
  vec2 running = vec2(LOWEST_SCORE, 0);
  UNROLL for (uint i = 0; i < DOWN * SUMS_ACROSS; i++) sums[i] = Sums(0);
  ROLLED for (uint start = range.begin / PAGE_TOKENS * PAGE_TOKENS; start < range.end; start += PAGE_TOKENS) {
    uint page = page_of(task.run, range, start);
    stage(cache, range, page, KEYS, start);
    barrier();
    score(cache.widths[KEYS]);
    barrier();
    weigh(own, start, running);
    barrier();
    stage(cache, range, page, VALUES, start);
    barrier();
    add_values();
    barrier();
  }
  finish(task, vec2(running.x, sum_lanes(running.y)));
}
