// Prefill attention on tensor cores, for heads up to WIDTH wide. A block takes 64
// queries, 16 to a warp, held as halves. Lane 4g+t has queries g and
// g+8 of its warp. The keys and values of a step lie in shared memory as they do
// in a page, [chunk][position]. The values arrive while the keys are multiplied,
// and the next keys while the values are.
#pragma once
#include "attention.cuh"

constexpr int TENSOR_THREADS = 128, TENSOR_QUERIES = 64;

#if TENSOR_CORES
template <int WIDTH, int STEP> struct TensorShared {
  // Wide queries do not fit the registers, so each thread parks its share here.
  static constexpr bool parks = WIDTH > 128;
  Words planes[2][WIDTH / CHUNK][STEP];
  Words parked[parks ? WIDTH / 16 : 1][TENSOR_THREADS];
};

// Positions outside the range may hold NaN. They arrive as zeros, as do chunks past the head.
template <int WIDTH, int STEP>
DEVICE void start_plane(const Attend &a, TensorShared<WIDTH, STEP> &shared, Plane plane, Range range, int page, int position) {
  const u8 *head = head_in_page(a.cache, page, plane, blockIdx.y);
  if (a.cache.quantized[plane]) {
    ROLLED for (int chunk = threadIdx.x / STEP; chunk < WIDTH / CHUNK; chunk += TENSOR_THREADS / STEP) {
      bool valid = chunk * CHUNK < a.cache.head_width && holds(range, position);
      float x[CHUNK];
      widen(x, a.cache, plane, valid ? load_chunk(a.cache, head, plane, chunk, position) : Words{});
      Words halves = {{to_halves(x[0], x[1]), to_halves(x[2], x[3]), to_halves(x[4], x[5]), to_halves(x[6], x[7])}};
      shared.planes[plane][chunk][threadIdx.x % STEP] = halves;
    }
    return;
  }
  const Words *from = (const Words *)head + cell_of(0, position);
  UNROLL for (int j = 0; j < WIDTH / CHUNK; j += TENSOR_THREADS / STEP) {
    int chunk = j + threadIdx.x / STEP;
    bool inside = chunk * CHUNK < a.cache.head_width;
    start_copy(&shared.planes[plane][chunk][threadIdx.x % STEP], inside ? from + chunk * PAGE_TOKENS : from,
               inside && holds(range, position));
  }
}

// weigh_scores turns one of the lane's two rows of scores into weights, and
// returns by how much its earlier sums shrink. start is the lane's first position.
template <int RUNS> DEVICE float weigh_scores(float (&scores)[RUNS][4], int side, Pair &running, Range own, int start, float scale) {
  float maximum = running.first;
  UNROLL for (int i = 0; i < 2 * RUNS; i++) {
    float &score = scores[i / 2][2 * side + i % 2];
    score = holds(own, start + i / 2 * 8 + i % 2) ? score * scale : hidden_score();
    maximum = fmaxf(maximum, score);
  }
  maximum = max_lanes<4>(maximum);
  float rescale = power_of_two(running.first - maximum);
  running = {maximum, running.second * rescale};
  UNROLL for (int i = 0; i < 2 * RUNS; i++) {
    float &score = scores[i / 2][2 * side + i % 2];
    running.second += score = power_of_two(score - maximum);
  }
  return rescale;
}

template <int WIDTH, int STEP> DEVICE void attend_on_tensor_cores(const Attend &a, TensorShared<WIDTH, STEP> &shared) {
  // Later runs see more positions, so they start first.
  Run run = a.runs[gridDim.z - 1 - blockIdx.z];
  int first = blockIdx.x * TENSOR_QUERIES, last = lesser(first + TENSOR_QUERIES, run.rows * a.group) - 1;
  await_inputs();
  if (last < first) return;
  Range range = visible(a, run, first, last);
  int lane = threadIdx.x % 32, own_first = first + threadIdx.x / 32 * 16 + lane / 4, own_column = lane % 4 * 2;
  int start = range.begin / STEP * STEP, place = threadIdx.x % STEP;
  int page = page_of(a, run, range, start + place);
  start_plane(a, shared, KEYS, range, page, start + place);

  // Queries past the last repeat it, and are not written.
  Words queries[WIDTH / 16];
  Range own[2];
  UNROLL for (int side = 0; side < 2; side++) {
    int query = lesser(own_first + 8 * side, last);
    own[side] = visible(a, run, query, query);
    const float *from = a.queries + place_of(a, run, query) + own_column;
    UNROLL for (int chunk = 0; chunk < WIDTH / CHUNK; chunk++) {
      Pair two = {};
      if (chunk * CHUNK + own_column < a.cache.head_width) two = *(const Pair *)(from + chunk * CHUNK);
      queries[chunk / 2].at[chunk % 2 * 2 + side] = to_halves(two.first, two.second);
    }
  }
  constexpr bool parks = TensorShared<WIDTH, STEP>::parks;
  if constexpr (parks) {
    UNROLL for (int k = 0; k < WIDTH / 16; k++) shared.parked[k][threadIdx.x] = queries[k];
  }

  Pair running[2] = {{LOWEST_SCORE, 0}, {LOWEST_SCORE, 0}};
  float sums[WIDTH / CHUNK][4] = {};
  ROLLED for (; start < range.end; start += STEP) {
    finish_copies();
    __syncthreads();
    start_plane(a, shared, VALUES, range, page, start + place);
    page = page_of(a, run, range, start + STEP + place);
    float scores[STEP / 8][4] = {};
    UNROLL for (int k = 0; k < WIDTH / 16; k++) {
      Words query = parks ? shared.parked[k][threadIdx.x] : queries[k];
      UNROLL for (int p = 0; p < STEP / 8; p += 2) {
        u32 keys[4];
        load_matrices(keys, &shared.planes[KEYS][2 * k + lane / 8 % 2][8 * p + lane / 16 * 8 + lane % 8]);
        multiply_halves(scores[p], query.at, keys);
        multiply_halves(scores[p + 1], query.at, keys + 2);
      }
    }
    UNROLL for (int side = 0; side < 2; side++) {
      float rescale = weigh_scores(scores, side, running[side], own[side], start + own_column, a.scale * LOG2_E);
      UNROLL for (int chunk = 0; chunk < WIDTH / CHUNK; chunk++) sums[chunk][2 * side] *= rescale, sums[chunk][2 * side + 1] *= rescale;
    }

    finish_copies();
    __syncthreads();
    if (start + STEP < range.end) start_plane(a, shared, KEYS, range, page, start + STEP + place);
    UNROLL for (int p = 0; p < STEP / 8; p += 2) {
      u32 weights[4];
      UNROLL for (int i = 0; i < 4; i++) weights[i] = to_halves(scores[p + i / 2][i % 2 * 2], scores[p + i / 2][i % 2 * 2 + 1]);
      UNROLL for (int chunk = 0; chunk < WIDTH / CHUNK; chunk += 2) {
        u32 values[4];
        load_matrices_transposed(values, &shared.planes[VALUES][chunk + lane / 16][8 * p + lane % 16]);
        multiply_halves(sums[chunk], weights, values);
        multiply_halves(sums[chunk + 1], weights, values + 2);
      }
    }
  }

  UNROLL for (int side = 0; side < 2; side++) {
    int query = own_first + 8 * side;
    float scale = final_scale(a, head_of(a, query), running[side].first, sum_lanes<4>(running[side].second));
    float *out = a.out.floats + place_of(a, run, query) + own_column;
    UNROLL for (int chunk = 0; chunk < WIDTH / CHUNK; chunk++) {
      if (query > last || chunk * CHUNK + own_column >= a.cache.head_width) break;
      *(Pair *)(out + chunk * CHUNK) = {sums[chunk][2 * side] * scale, sums[chunk][2 * side + 1] * scale};
    }
  }
}

#define ATTEND_TENSOR(WIDTH, STEP)                            \
  KERNEL(TENSOR_THREADS, 2) attend_tensor_##WIDTH(Attend a) { \
    __shared__ TensorShared<WIDTH, STEP> shared;              \
    attend_on_tensor_cores(a, shared);                        \
  }
#else
#define ATTEND_TENSOR(WIDTH, STEP) KERNEL(TENSOR_THREADS, 2) attend_tensor_##WIDTH(Attend) {}
#endif

ATTEND_TENSOR(64, 64)
ATTEND_TENSOR(128, 64)
ATTEND_TENSOR(256, 16)
