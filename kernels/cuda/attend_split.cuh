// Attention for single rows, with heads of any width. A block of 256
// threads takes 4 queries and a slice of 128 output columns, 64 positions a step:
//
//   scores    a thread takes a position, and every fourth chunk of its key
//   softmax   32 lanes take a query
//   sums      16 lanes take a chunk of the values, four positions each
#pragma once
#include "attention.cuh"

constexpr int SPLIT_THREADS = 256, SPLIT_QUERIES = 4, WIDEST_HEAD = 576;
constexpr int KEY_WAYS = SPLIT_THREADS / SPLIT_STEP, VALUE_LANES = 16, LANE_POSITIONS = SPLIT_STEP / VALUE_LANES;

struct SplitShared {
  Floats queries[SPLIT_QUERIES][WIDEST_HEAD / 4];
  float scores[KEY_WAYS][SPLIT_QUERIES][SPLIT_STEP];
  float weights[SPLIT_QUERIES][SPLIT_STEP];
  float rescale[SPLIT_QUERIES];
  Pair running[SPLIT_QUERIES];
};

template <int LOADS> DEVICE void score_position(SplitShared &shared, const Cache &cache, const u8 *keys, int chunks, bool valid) {
  int way = threadIdx.x / SPLIT_STEP;
  float scores[SPLIT_QUERIES] = {};
  ROLLED for (int first = way; valid && first < chunks; first += LOADS * KEY_WAYS) {
    Words loaded[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) loaded[j] = load_chunk(cache, keys, KEYS, lesser(first + j * KEY_WAYS, chunks - 1), threadIdx.x);
    UNROLL for (int j = 0; j < LOADS; j++) {
      int chunk = first + j * KEY_WAYS;
      if (chunk >= chunks) break;
      float k[CHUNK];
      widen(k, cache, KEYS, loaded[j]);
      UNROLL for (int q = 0; q < SPLIT_QUERIES; q++) {
        Floats low = shared.queries[q][2 * chunk], high = shared.queries[q][2 * chunk + 1];
        UNROLL for (int i = 0; i < 4; i++) scores[q] = fmaf(high.at[i], k[4 + i], fmaf(low.at[i], k[i], scores[q]));
      }
    }
  }
  UNROLL for (int q = 0; q < SPLIT_QUERIES; q++) shared.scores[way][q][threadIdx.x % SPLIT_STEP] = scores[q];
}

DEVICE void weigh_step(const Attend &a, const Run &run, int query, SplitShared &shared, Pair &running, Range range, int start) {
  int q = threadIdx.x / 32, lane = threadIdx.x % 32;
  float scores[2] = {};
  UNROLL for (int j = 0; j < 2; j++) {
    UNROLL for (int way = 0; way < KEY_WAYS; way++) scores[j] += shared.scores[way][q][lane + 32 * j];
  }
  float rescale = weigh<2>(
      a, run, query, running, range, [&](int j) -> float & { return scores[j]; }, [&](int j) { return start + lane + 32 * j; },
      [](float x) { return max_lanes<32>(x); });
  UNROLL for (int j = 0; j < 2; j++) shared.weights[q][lane + 32 * j] = scores[j];
  if (lane == 0) shared.rescale[q] = rescale;
}

// fold sums N values over 2 * MASK lanes, and leaves each lane its own share of
// the results: lane l has those from l * N / (2 * MASK) on, at the front.
template <int N, int MASK> DEVICE void fold(float *values) {
  bool upper = threadIdx.x & MASK;
  UNROLL for (int i = 0; i < N / 2; i++) {
    float low = values[i], high = values[i + N / 2];
    values[i] = (upper ? high : low) + shuffle_xor(upper ? low : high, MASK);
  }
  if constexpr (MASK > 1) fold<N / 2, MASK / 2>(values);
}

template <int KEY_LOADS> DEVICE void attend_single_row(const Attend &a, const Cache &cache, SplitShared &shared) {
  int width = cache.widths[VALUES], chunks = divide_up(width, CHUNK), key_chunks = divide_up(cache.widths[KEYS], CHUNK);
  Task task = task_of_block(a, SPLIT_QUERIES, divide_up(width, SLICE_COLUMNS));
  const Run &run = task.run;
  Range range = task.range;
  if (is_empty(range)) return await_inputs();
  int first = task.first, last = task.last, start = range.begin / SPLIT_STEP * SPLIT_STEP;
  int pages[2] = {page_of(a, run, range, start), page_of(a, run, range, start + PAGE_TOKENS)};
  await_inputs();

  // Queries past the last repeat it, and are not written.
  int own_query = lesser(first + threadIdx.x / 32, last);
  bool weighs = threadIdx.x / 32 < SPLIT_QUERIES;
  for (int i = threadIdx.x % 32; weighs && i < 2 * key_chunks; i += 32) {
    shared.queries[threadIdx.x / 32][i] = 4 * i < cache.widths[KEYS] ? load_floats(a.queries + place_of(a, run, own_query) + 4 * i) : Floats{};
  }
  __syncthreads();

  Pair running = {LOWEST_SCORE, 0};
  int lane = threadIdx.x % VALUE_LANES;
  int chunk = task.slice * SLICE_CHUNKS + threadIdx.x / VALUE_LANES;
  float sums[SPLIT_QUERIES * CHUNK] = {};
  ROLLED for (; start < range.end; start += SPLIT_STEP) {
    // Values outside the range may be NaN, which a weight of zero would not cancel.
    Words values[LANE_POSITIONS] = {};
    UNROLL for (int j = 0; j < LANE_POSITIONS; j++) {
      int position = start + lane + j * VALUE_LANES, page = pages[j * VALUE_LANES / PAGE_TOKENS];
      const u8 *head = head_in_page(cache, page, VALUES, blockIdx.y);
      if (chunk < chunks && holds(range, position)) values[j] = load_chunk(cache, head, VALUES, chunk, position);
    }
    int place = threadIdx.x % SPLIT_STEP;
    const u8 *keys = head_in_page(cache, place < PAGE_TOKENS ? pages[0] : pages[1], KEYS, blockIdx.y);
    UNROLL for (int j = 0; j < 2; j++) pages[j] = page_of(a, run, range, start + SPLIT_STEP + j * PAGE_TOKENS);
    score_position<KEY_LOADS>(shared, cache, keys, key_chunks, holds(range, start + place));
    __syncthreads();
    if (weighs) weigh_step(a, run, own_query, shared, running, range, start);
    __syncthreads();
    if (chunk >= chunks) continue;
    UNROLL for (int i = 0; i < SPLIT_QUERIES * CHUNK; i++) sums[i] *= shared.rescale[i / CHUNK];
    UNROLL for (int j = 0; j < LANE_POSITIONS; j++) {
      float v[CHUNK];
      widen(v, cache, VALUES, values[j]);
      UNROLL for (int i = 0; i < SPLIT_QUERIES * CHUNK; i++) sums[i] += shared.weights[i / CHUNK][lane + j * VALUE_LANES] * v[i % CHUNK];
    }
  }

  running.second = sum_lanes<32>(running.second);
  if (weighs && threadIdx.x % 32 == 0) shared.running[threadIdx.x / 32] = running;
  __syncthreads();
  fold<SPLIT_QUERIES * CHUNK, VALUE_LANES / 2>(sums);
  constexpr int SHARE = SPLIT_QUERIES * CHUNK / VALUE_LANES;
  int q = lane * SHARE / CHUNK, column = chunk * CHUNK + lane * SHARE % CHUNK;
  if (first + q > last || column >= width) return;
  Result result = finish_query(a, task, first + q, shared.running[q]);
  UNROLL for (int i = 0; i < SHARE; i++) result.sums[column + i] = sums[i] * result.scale;
}

// Knowing that the cache is F16 frees registers for more loads at once.
KERNEL(SPLIT_THREADS, 2) attend_split(Attend a) {
  __shared__ SplitShared shared;
  Cache halves = a.cache;
  halves.quantized[KEYS] = halves.quantized[VALUES] = false;
  attend_single_row<4>(a, halves, shared);
}

KERNEL(SPLIT_THREADS, TIGHT_REGISTERS ? 1 : 2) attend_split_q8(Attend a) {
  __shared__ SplitShared shared;
  attend_single_row<2>(a, a.cache, shared);
}

// Grid: (columns / 256, run_rows, runs). A thread takes four columns.
KERNEL(64, 1) join_splits(Attend a) {
  Run run = a.runs[blockIdx.z];
  await_inputs();
  if (int(blockIdx.y) >= run.rows) return;
  int column = 4 * (blockIdx.x * 64 + threadIdx.x), width = a.cache.widths[VALUES];
  int inside = lesser(column, a.out.width - 4), head = inside / width;
  int splits = divide(a, run).splits;
  u64 first = first_split_of(a, blockIdx.z, blockIdx.y, head);
  constexpr int LOADS = 8;
  float maximum = LOWEST_SCORE, sum = 0;
  Floats v = {};
  ROLLED for (int start = 0; start < splits; start += LOADS) {
    Pair scores[LOADS];
    Floats parts[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) {
      u64 split = first + lesser(start + j, splits - 1);
      scores[j] = a.split_scores[split];
      parts[j] = load_floats(a.split_sums + split * width + inside % width);
    }
    UNROLL for (int j = 0; j < LOADS; j++) {
      float highest = fmaxf(maximum, scores[j].first), rescale = power_of_two(maximum - highest);
      float weight = start + j < splits ? power_of_two(scores[j].first - highest) : 0.0f;
      maximum = highest, sum = sum * rescale + scores[j].second * weight;
      UNROLL for (int i = 0; i < 4; i++) v.at[i] = v.at[i] * rescale + parts[j].at[i] * weight;
    }
  }
  float scale = final_scale(a, head, maximum, sum);
  UNROLL for (int i = 0; i < 4; i++) v.at[i] *= scale;
  write_four(a.out, run.first_row + blockIdx.y, column, v, true);
}
