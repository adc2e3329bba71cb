// Attention without tensor cores, for heads of any width. A block of 256 threads
// takes QUERIES queries and 128 output columns, 64 positions a step:
//
//   scores    a thread takes a position, and every fourth chunk of its key
//   softmax   32 lanes take a query
//   sums      16 lanes take a chunk of the values, four positions each
//
// Decoding has too few queries to fill a GPU, so attend_split also divides the
// positions among blocks, and join_splits puts their results together.
#pragma once
#include "attention.cuh"

constexpr int PLAIN_THREADS = 256, PLAIN_STEP = 64, PLAIN_COLUMNS = 128, WIDEST_HEAD = 512;
constexpr int KEY_WAYS = PLAIN_THREADS / PLAIN_STEP, VALUE_LANES = 16, LANE_POSITIONS = PLAIN_STEP / VALUE_LANES;

template <int QUERIES> struct PlainShared {
  Floats queries[QUERIES][WIDEST_HEAD / 4];
  float scores[KEY_WAYS][QUERIES][PLAIN_STEP];
  float weights[QUERIES][PLAIN_STEP];
  float rescale[QUERIES], final[QUERIES];
};

// A Division deals the steps of a range to at most a given number of splits.
struct Division { int first_step, steps_each, splits; };

DEVICE Division divide(Range range, int splits) {
  int first = range.begin / PLAIN_STEP, steps = divide_up(range.end, PLAIN_STEP) - first, each = divide_up(steps, splits);
  return {first, each, divide_up(steps, each)};
}

template <int LOADS, int QUERIES>
DEVICE void score_position(PlainShared<QUERIES> &shared, const Cache &cache, const u8 *keys, int chunks, bool valid) {
  int way = threadIdx.x / PLAIN_STEP;
  float scores[QUERIES] = {};
  ROLLED for (int first = way; valid && first < chunks; first += LOADS * KEY_WAYS) {
    Words loaded[LOADS];
    UNROLL for (int j = 0; j < LOADS; j++) loaded[j] = load_chunk(cache, keys, KEYS, lesser(first + j * KEY_WAYS, chunks - 1), threadIdx.x);
    UNROLL for (int j = 0; j < LOADS; j++) {
      int chunk = first + j * KEY_WAYS;
      if (chunk >= chunks) break;
      float k[CHUNK];
      widen(k, cache, KEYS, loaded[j]);
      UNROLL for (int q = 0; q < QUERIES; q++) {
        Floats low = shared.queries[q][2 * chunk], high = shared.queries[q][2 * chunk + 1];
        UNROLL for (int i = 0; i < 4; i++) scores[q] = fmaf(high.at[i], k[4 + i], fmaf(low.at[i], k[i], scores[q]));
      }
    }
  }
  UNROLL for (int q = 0; q < QUERIES; q++) shared.scores[way][q][threadIdx.x % PLAIN_STEP] = scores[q];
}

// running is the query's maximum, and this lane's share of its sum.
template <int QUERIES> DEVICE void weigh_step(PlainShared<QUERIES> &shared, Pair &running, Range own, int start, float scale) {
  int q = threadIdx.x / 32, lane = threadIdx.x % 32;
  float scores[2];
  UNROLL for (int j = 0; j < 2; j++) {
    float sum = 0;
    UNROLL for (int way = 0; way < KEY_WAYS; way++) sum += shared.scores[way][q][lane + 32 * j];
    scores[j] = holds(own, start + lane + 32 * j) ? sum * scale : hidden_score();
  }
  float maximum = fmaxf(running.first, max_lanes<32>(fmaxf(scores[0], scores[1])));
  float rescale = power_of_two(running.first - maximum);
  running = {maximum, running.second * rescale};
  UNROLL for (int j = 0; j < 2; j++) running.second += shared.weights[q][lane + 32 * j] = power_of_two(scores[j] - maximum);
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

// blockIdx.x counts runs of queries, then runs of columns, then splits.
template <int QUERIES, bool SPLIT, int KEY_LOADS>
DEVICE void attend_plainly(const Attend &a, const Cache &cache, PlainShared<QUERIES> &shared) {
  int width = cache.head_width, chunks = divide_up(width, CHUNK), column_runs = divide_up(width, PLAIN_COLUMNS);
  int splits = SPLIT ? a.splits : 1, query_runs = gridDim.x / (column_runs * splits);
  int first = blockIdx.x % query_runs * QUERIES, split = blockIdx.x / query_runs / column_runs;
  Run run = a.runs[blockIdx.z];
  int last = lesser(first + QUERIES, run.rows * a.group) - 1;
  if (last < first) return await_inputs();
  Range range = visible(a, run, first, last);
  Division division = divide(range, splits);
  if (split >= division.splits) return await_inputs();
  int start = (division.first_step + split * division.steps_each) * PLAIN_STEP;
  int end = lesser(range.end, start + division.steps_each * PLAIN_STEP);
  int pages[2] = {page_of(a, run, range, start), page_of(a, run, range, start + PAGE_TOKENS)};
  await_inputs();

  // Queries past the last repeat it, and are not written.
  int own_query = lesser(first + threadIdx.x / 32, last);
  bool weighs = threadIdx.x / 32 < QUERIES;
  for (int i = threadIdx.x % 32; weighs && i < 2 * chunks; i += 32) {
    shared.queries[threadIdx.x / 32][i] = 4 * i < width ? load_floats(a.queries + place_of(a, run, own_query) + 4 * i) : Floats{};
  }
  __syncthreads();

  Range own = visible(a, run, own_query, own_query);
  Pair running = {LOWEST_SCORE, 0};
  int lane = threadIdx.x % VALUE_LANES;
  int chunk = blockIdx.x / query_runs % column_runs * (PLAIN_COLUMNS / CHUNK) + threadIdx.x / VALUE_LANES;
  float sums[QUERIES * CHUNK] = {};
  ROLLED for (; start < end; start += PLAIN_STEP) {
    // Values outside the range may be NaN, which a weight of zero would not cancel.
    Words values[LANE_POSITIONS] = {};
    UNROLL for (int j = 0; j < LANE_POSITIONS; j++) {
      int position = start + lane + j * VALUE_LANES, page = pages[j * VALUE_LANES / PAGE_TOKENS];
      const u8 *head = head_in_page(cache, page, VALUES, blockIdx.y);
      if (chunk < chunks && holds(range, position)) values[j] = load_chunk(cache, head, VALUES, chunk, position);
    }
    int place = threadIdx.x % PLAIN_STEP;
    const u8 *keys = head_in_page(cache, place < PAGE_TOKENS ? pages[0] : pages[1], KEYS, blockIdx.y);
    UNROLL for (int j = 0; j < 2; j++) pages[j] = page_of(a, run, range, start + PLAIN_STEP + j * PAGE_TOKENS);
    score_position<KEY_LOADS>(shared, cache, keys, chunks, holds(range, start + place));
    __syncthreads();
    if (weighs) weigh_step(shared, running, own, start, a.scale * LOG2_E);
    __syncthreads();
    if (chunk >= chunks) continue;
    UNROLL for (int i = 0; i < QUERIES * CHUNK; i++) sums[i] *= shared.rescale[i / CHUNK];
    UNROLL for (int j = 0; j < LANE_POSITIONS; j++) {
      float v[CHUNK];
      widen(v, cache, VALUES, values[j]);
      UNROLL for (int i = 0; i < QUERIES * CHUNK; i++) sums[i] += shared.weights[i / CHUNK][lane + j * VALUE_LANES] * v[i % CHUNK];
    }
  }

  auto split_of = [&](int query) { return (u64(blockIdx.z) * gridDim.y * a.group + head_of(a, query)) * splits + split; };
  running.second = sum_lanes<32>(running.second);
  if (weighs && threadIdx.x % 32 == 0) {
    if constexpr (SPLIT) {
      a.split_scores[split_of(own_query)] = running; // blocks of other columns write the same
    } else {
      shared.final[threadIdx.x / 32] = final_scale(a, head_of(a, own_query), running.first, running.second);
    }
  }
  if constexpr (!SPLIT) __syncthreads();
  fold<QUERIES * CHUNK, VALUE_LANES / 2>(sums);
  constexpr int SHARE = QUERIES * CHUNK / VALUE_LANES;
  int q = lane * SHARE / CHUNK, column = chunk * CHUNK + lane * SHARE % CHUNK;
  if (first + q > last || column >= width) return;
  float *out = SPLIT ? a.split_sums + split_of(first + q) * width : a.out.floats + place_of(a, run, first + q);
  UNROLL for (int i = 0; i < SHARE; i++) out[column + i] = SPLIT ? sums[i] : sums[i] * shared.final[q];
}

KERNEL(PLAIN_THREADS, 1) attend_plain(Attend a) {
  __shared__ PlainShared<8> shared;
  attend_plainly<8, false, 4>(a, a.cache, shared);
}

// Each run is one row. Knowing that the cache is F16 frees registers for more loads at once.
KERNEL(PLAIN_THREADS, 2) attend_split(Attend a) {
  __shared__ PlainShared<4> shared;
  Cache halves = a.cache;
  halves.quantized[KEYS] = halves.quantized[VALUES] = false;
  attend_plainly<4, true, 4>(a, halves, shared);
}

KERNEL(PLAIN_THREADS, TIGHT_REGISTERS ? 1 : 2) attend_split_q8(Attend a) {
  __shared__ PlainShared<4> shared;
  attend_plainly<4, true, 2>(a, a.cache, shared);
}

// Grid: (columns / 256, 1, runs). A thread takes four columns.
KERNEL(64, 1) join_splits(Attend a) {
  Run run = a.runs[blockIdx.z];
  await_inputs();
  if (run.rows == 0) return;
  int column = 4 * (blockIdx.x * 64 + threadIdx.x), width = a.cache.head_width;
  int inside = lesser(column, a.out.width - 4), head = inside / width;
  int splits = divide(visible(a, run, 0, 0), a.splits).splits;
  u64 first = (u64(blockIdx.z) * a.cache.heads * a.group + head) * a.splits;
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
  write_four(a.out, run.first_row, column, v, true);
}
