// Attention for runs of several rows without matrix hardware, with heads of any width.
// A block of 256 threads takes 32 queries and a slice of 128 output columns, 64
// positions a step. Each 32 lanes take four of the queries:
//
//   scores   a lane takes two positions, and goes through their keys a slice at a time
//   sums     a lane takes four columns, and goes through the positions
//
// Keys and values pass in turn through one buffer, as halves in [chunk][position]. Each
// is on its way to registers while the one before is multiplied.
#pragma once
#include "attention.cuh"

constexpr int PLAIN_THREADS = 256, PLAIN_STEP = 64, LANE_QUERIES = 4, PLAIN_QUERIES = PLAIN_THREADS / 32 * LANE_QUERIES;
constexpr int STAGING_WAYS = PLAIN_THREADS / PLAIN_STEP;

struct PlainShared {
  Floats queries[PLAIN_QUERIES][SLICE_COLUMNS / 4];
  Words plane[SLICE_CHUNKS][PLAIN_STEP + 1]; // a position's chunks lie in different banks
  Floats weights[PLAIN_QUERIES / LANE_QUERIES][PLAIN_STEP];
};

DEVICE void add_scores(float (&scores)[LANE_QUERIES][2], const PlainShared &shared, int chunks) {
  ROLLED for (int chunk = 0; chunk < chunks; chunk++) {
    Words keys[2] = {shared.plane[chunk][threadIdx.x % 32], shared.plane[chunk][threadIdx.x % 32 + 32]};
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      const Floats *from = shared.queries[threadIdx.x / 32 * LANE_QUERIES + q] + 2 * chunk;
      Floats query[2] = {from[0], from[1]};
      UNROLL for (int i = 0; i < CHUNK; i++) {
        UNROLL for (int j = 0; j < 2; j++) {
          u32 word = keys[j].at[i / 2];
          scores[q][j] = fmaf(query[i / 4].at[i % 4], i % 2 ? high_half(word) : low_half(word), scores[q][j]);
        }
      }
    }
  }
}

DEVICE void add_values(Floats (&sums)[LANE_QUERIES], const PlainShared &shared) {
  constexpr int LOADS = 8;
  const TwoWords *values = (const TwoWords *)shared.plane[threadIdx.x % 32 / 2] + threadIdx.x % 2;
  ROLLED for (int first = 0; first < PLAIN_STEP; first += LOADS) {
    UNROLL for (int j = 0; j < LOADS; j++) {
      TwoWords two = values[2 * (first + j)];
      Floats v = {{low_half(two.at[0]), high_half(two.at[0]), low_half(two.at[1]), high_half(two.at[1])}};
      Floats weights = shared.weights[threadIdx.x / 32][first + j];
      UNROLL for (int i = 0; i < 4 * LANE_QUERIES; i++) sums[i / 4].at[i % 4] += weights.at[i / 4] * v.at[i % 4];
    }
  }
}

DEVICE void attend_plainly(const Attend &a, PlainShared &shared) {
  int width = a.cache.widths[KEYS], slices = divide_up(width, SLICE_COLUMNS);
  Task task = task_of_block(a, PLAIN_QUERIES, divide_up(a.cache.widths[VALUES], SLICE_COLUMNS));
  Range range = task.range;
  await_inputs();
  if (is_empty(range)) return;
  int lane = threadIdx.x % 32, first_slot = threadIdx.x / 32 * LANE_QUERIES, place = threadIdx.x % PLAIN_STEP;
  bool busy = task.first + first_slot <= task.last;
  // Queries past the last repeat it, and are not written.
  auto query_of = [&](int q) { return lesser(task.first + first_slot + q, task.last); };

  Words loaded[SLICE_CHUNKS / STAGING_WAYS];
  auto staged_chunk = [](int j) { return j * STAGING_WAYS + int(threadIdx.x) / PLAIN_STEP; };
  auto request = [&](Plane plane, int slice, int page, int start) {
    UNROLL for (int j = 0; j < SLICE_CHUNKS / STAGING_WAYS; j++) {
      loaded[j] = load_visible(a, range, page, plane, slice * SLICE_CHUNKS + staged_chunk(j), start + place);
    }
  };
  auto deliver = [&](Plane plane) {
    UNROLL for (int j = 0; j < SLICE_CHUNKS / STAGING_WAYS; j++) shared.plane[staged_chunk(j)][place] = halves_of(a.cache, plane, loaded[j]);
  };
  auto deliver_queries = [&](int slice) {
    int column = slice * SLICE_COLUMNS + 4 * lane;
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      shared.queries[first_slot + q][lane] = column < width ? load_floats(a.queries + place_of(a, task.run, query_of(q)) + column) : Floats{};
    }
  };

  Range own[LANE_QUERIES];
  Pair running[LANE_QUERIES];
  Floats sums[LANE_QUERIES] = {};
  UNROLL for (int q = 0; q < LANE_QUERIES; q++) own[q] = visible(a, task.run, query_of(q), query_of(q)), running[q] = {LOWEST_SCORE, 0};
  int start = range.begin / PLAIN_STEP * PLAIN_STEP, page = page_of(a, task.run, range, start + place);
  request(KEYS, 0, page, start);
  if (slices == 1) deliver_queries(0);
  ROLLED for (; start < range.end; start += PLAIN_STEP) {
    int next_page = page_of(a, task.run, range, start + PLAIN_STEP + place);
    float scores[LANE_QUERIES][2] = {};
    ROLLED for (int slice = 0; slice < slices; slice++) {
      __syncthreads();
      deliver(KEYS);
      if (slices > 1) deliver_queries(slice);
      __syncthreads();
      if (slice + 1 < slices) {
        request(KEYS, slice + 1, page, start);
      } else {
        request(VALUES, task.slice, page, start);
      }
      if (busy) add_scores(scores, shared, lesser(SLICE_CHUNKS, divide_up(width, CHUNK) - slice * SLICE_CHUNKS));
    }
    UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
      float rescale = weigh<2>(
          a, task.run, query_of(q), running[q], own[q], [&](int j) -> float & { return scores[q][j]; },
          [&](int j) { return start + lane + 32 * j; }, [](float x) { return max_lanes<32>(x); });
      UNROLL for (int i = 0; i < 4; i++) sums[q].at[i] *= rescale;
    }
    UNROLL for (int j = 0; j < 2; j++) shared.weights[threadIdx.x / 32][lane + 32 * j] = {{scores[0][j], scores[1][j], scores[2][j], scores[3][j]}};
    __syncthreads();
    deliver(VALUES);
    __syncthreads();
    page = next_page;
    request(KEYS, 0, page, start + PLAIN_STEP);
    if (busy) add_values(sums, shared);
  }

  int column = task.slice * SLICE_COLUMNS + 4 * lane;
  UNROLL for (int q = 0; q < LANE_QUERIES; q++) {
    running[q].second = sum_lanes<32>(running[q].second);
    if (task.first + first_slot + q > task.last || column >= a.cache.widths[VALUES]) continue;
    Result result = finish_query(a, task, query_of(q), running[q]);
    UNROLL for (int i = 0; i < 4; i++) sums[q].at[i] *= result.scale;
    *(Floats *)(result.sums + column) = sums[q];
  }
}

KERNEL(PLAIN_THREADS, 1) attend_plain(Attend a) {
  __shared__ PlainShared shared;
  attend_plainly(a, shared);
}
