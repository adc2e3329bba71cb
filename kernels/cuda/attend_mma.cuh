// Attention on NVIDIA's tensor cores. A warp takes 16 queries, held as halves, of which
// lane 4g+t has g and g+8. The keys and values of a step lie in shared memory as they
// do in a page, [chunk][position]. The values arrive while the keys are multiplied,
// and the next keys while the values are.
#pragma once
#include "attention.cuh"

template <int WIDTH> struct TensorShared {
  // Wide queries do not fit the registers, so each thread parks its share here.
  static constexpr bool parks = WIDTH > 128;
  static constexpr int step = parks ? 16 : 64;
  Words planes[2][WIDTH / CHUNK][step];
  Words parked[parks ? WIDTH / 16 : 1][TENSOR_THREADS];
};

// Positions outside the range may hold NaN. They arrive as zeros, as do chunks past the head.
template <int WIDTH> DEVICE void start_plane(const Attend &a, TensorShared<WIDTH> &shared, Plane plane, Range range, int page, int position) {
  constexpr int STEP = TensorShared<WIDTH>::step;
  if (a.cache.quantized[plane]) {
    ROLLED for (int chunk = threadIdx.x / STEP; chunk < WIDTH / CHUNK; chunk += TENSOR_THREADS / STEP) {
      shared.planes[plane][chunk][threadIdx.x % STEP] = halves_of(a.cache, plane, load_visible(a, range, page, plane, chunk, position));
    }
    return;
  }
  const Words *from = (const Words *)head_in_page(a.cache, page, plane, blockIdx.y) + cell_of(0, position);
  UNROLL for (int j = 0; j < WIDTH / CHUNK; j += TENSOR_THREADS / STEP) {
    int chunk = j + threadIdx.x / STEP;
    bool inside = chunk * CHUNK < a.cache.widths[KEYS];
    start_copy(&shared.planes[plane][chunk][threadIdx.x % STEP], inside ? from + chunk * PAGE_TOKENS : from,
               inside && holds(range, position));
  }
}

template <int WIDTH> DEVICE void attend_on_tensor_cores(const Attend &a, TensorShared<WIDTH> &shared) {
  constexpr int STEP = TensorShared<WIDTH>::step;
  Task task = task_of_block(a, TENSOR_QUERIES, 1);
  const Run &run = task.run;
  Range range = task.range;
  int first = task.first, last = task.last;
  await_inputs();
  if (is_empty(range)) return;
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
      if (chunk * CHUNK + own_column < a.cache.widths[KEYS]) two = *(const Pair *)(from + chunk * CHUNK);
      queries[chunk / 2].at[chunk % 2 * 2 + side] = to_halves(two.first, two.second);
    }
  }
  constexpr bool parks = TensorShared<WIDTH>::parks;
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
      float rescale = weigh<STEP / 4>(
          a, run, lesser(own_first + 8 * side, last), running[side], own[side],
          [&](int i) -> float & { return scores[i / 2][2 * side + i % 2]; },
          [&](int i) { return start + own_column + i / 2 * 8 + i % 2; }, [](float x) { return max_lanes<4>(x); });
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
    running[side].second = sum_lanes<4>(running[side].second);
    if (query > last) continue;
    Result result = finish_query(a, task, query, running[side]);
    UNROLL for (int chunk = 0; chunk < WIDTH / CHUNK; chunk++) {
      int column = chunk * CHUNK + own_column;
      if (column >= a.cache.widths[KEYS]) break;
      *(Pair *)(result.sums + column) = {sums[chunk][2 * side] * result.scale, sums[chunk][2 * side + 1] * result.scale};
    }
  }
}
