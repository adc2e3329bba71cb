// Attention with AMD's WMMA. A wave takes 16 queries, which are the right lines of both
// products, so lane 16h+r has half of query r's scores and half of its sums:
//
//   scores   the left lines are keys, [chunk][position] as in a page
//   sums     the left lines are columns of the values, transposed to [8 positions][column]
//
// The values are on their way to registers while the keys are multiplied, and the next
// keys while the values are.
#pragma once
#include "attention.cuh"

template <int WIDTH> struct TensorShared {
  // Wide queries do not fit the registers, so they are parked here.
  static constexpr bool parks = WIDTH > 128;
  // A thread stages two chunks of two positions.
  static constexpr int step = 4 * TENSOR_THREADS * CHUNK / WIDTH;
  Words keys[WIDTH / CHUNK][step];
  Words values[step / 8][WIDTH + 1];
  Words parked[parks ? WIDTH / CHUNK : 1][TENSOR_QUERIES];
};

// Staged is a thread's share of a step's keys or values, [chunk][position].
struct Staged { Words at[2][2]; };

// A Cell is the first position and the first chunk that a thread stages.
struct Cell { int place, chunk; };

template <int STEP> DEVICE Cell own_cell() {
  // Otherwise every address is computed before the loop, and keeps a register through it.
  u32 thread = threadIdx.x;
  settle(thread);
  return {int(2 * thread % STEP), int(2 * thread / STEP * 2)};
}

template <int STEP> DEVICE Staged request_plane(const Attend &a, Plane plane, Range range, int page, int start) {
  Cell cell = own_cell<STEP>();
  Staged staged;
  UNROLL for (int i = 0; i < 4; i++) staged.at[i / 2][i % 2] = load_visible(a, range, page, plane, cell.chunk + i / 2, start + cell.place + i % 2);
  return staged;
}

template <int WIDTH> DEVICE void deliver_keys(const Cache &cache, TensorShared<WIDTH> &shared, const Staged &staged) {
  Cell cell = own_cell<TensorShared<WIDTH>::step>();
  UNROLL for (int i = 0; i < 4; i++) shared.keys[cell.chunk + i / 2][cell.place + i % 2] = halves_of(cache, KEYS, staged.at[i / 2][i % 2]);
}

template <int WIDTH> DEVICE void deliver_values(const Cache &cache, TensorShared<WIDTH> &shared, const Staged &staged) {
  Cell cell = own_cell<TensorShared<WIDTH>::step>();
  UNROLL for (int j = 0; j < 2; j++) {
    Words even = halves_of(cache, VALUES, staged.at[j][0]), odd = halves_of(cache, VALUES, staged.at[j][1]);
    UNROLL for (int i = 0; i < CHUNK; i++) {
      u32 first = even.at[i / 2], second = odd.at[i / 2];
      u32 both = i % 2 ? first >> 16 | (second & 0xffff0000) : (first & 0xffff) | second << 16;
      shared.values[cell.place / 8][(cell.chunk + j) * CHUNK + i].at[cell.place % 8 / 2] = both;
    }
  }
}

// query_chunk returns a chunk of a query as halves, with zeros past the head.
DEVICE Words query_chunk(const float *query, int chunk, int width) {
  Words halves;
  UNROLL for (int i = 0; i < 2; i++) {
    int column = chunk * CHUNK + 4 * i;
    Floats x = load_floats(query + lesser(column, width - 4));
    UNROLL for (int j = 0; j < 2; j++) halves.at[2 * i + j] = column < width ? to_halves(x.at[2 * j], x.at[2 * j + 1]) : 0;
  }
  return halves;
}

template <int WIDTH> DEVICE void attend_on_tensor_cores(const Attend &a, TensorShared<WIDTH> &shared) {
  constexpr int STEP = TensorShared<WIDTH>::step;
  constexpr bool parks = TensorShared<WIDTH>::parks;
  // Left to itself, the compiler reads more fragments ahead than it has registers for.
  constexpr int LOADS = parks ? 2 : 4;
  Task task = task_of_block(a, TENSOR_QUERIES, 1);
  Range range = task.range;
  await_inputs();
  if (is_empty(range)) return;
  int h = threadIdx.x / 16 % 2, slot = threadIdx.x / 32 * 16 + threadIdx.x % 16, width = a.cache.widths[KEYS];
  bool busy = task.first + slot / 16 * 16 <= task.last;

  // Queries past the last repeat it, and are not written.
  int query = lesser(task.first + slot, task.last);
  Range own = visible(a, task.run, query, query);
  const float *from = a.queries + place_of(a, task.run, query);
  Fragment queries[parks ? 1 : WIDTH / 16];
  if constexpr (parks) {
    ROLLED for (int chunk = h; chunk < WIDTH / CHUNK; chunk += 2) shared.parked[chunk][slot] = query_chunk(from, chunk, width);
  } else {
    UNROLL for (int k = 0; k < WIDTH / 16; k++) queries[k] = join_fragment(query_chunk(from, 2 * k + h, width));
  }

  int start = range.begin / STEP * STEP;
  auto page_at = [&](int step) { return page_of(a, task.run, range, step + 2 * threadIdx.x % STEP); };
  int page = page_at(start);
  Staged staged = request_plane<STEP>(a, KEYS, range, page, start);
  Pair running = {LOWEST_SCORE, 0};
  EightSums sums[WIDTH / 16] = {};
  ROLLED for (; start < range.end; start += STEP) {
    int next_page = page_at(start + STEP);
    deliver_keys(a.cache, shared, staged);
    __syncthreads();
    staged = request_plane<STEP>(a, VALUES, range, page, start);
    float scores[STEP / 16][8] = {};
    UNROLL for (int p = 0; p < STEP / 16; p++) {
      if (!busy) break;
      EightSums dots = {};
      UNROLL for (int k = 0; k < WIDTH / 16; k++) {
        Fragment keys = load_fragment([&](int half) { return shared.keys[2 * k + half][16 * p + left_line()]; });
        if constexpr (parks) {
          multiply_halves(dots, keys, load_fragment([&](int half) { return shared.parked[2 * k + half][slot]; }));
        } else {
          multiply_halves(dots, keys, queries[k]);
        }
        if (k % LOADS == LOADS - 1) settle(dots);
      }
      UNROLL for (int i = 0; i < 8; i++) scores[p][i] = dots[i];
    }
    deliver_values(a.cache, shared, staged);
    float rescale = weigh<STEP / 2>(
        a, task.run, query, running, own, [&](int i) -> float & { return scores[i / 8][i % 8]; },
        [&](int i) { return start + i / 8 * 16 + 8 * h + i % 8; }, [](float x) { return fmaxf(x, shuffle_xor(x, 16)); });
    __syncthreads();
    page = next_page;
    staged = request_plane<STEP>(a, KEYS, range, page, start + STEP);
    if (!busy) continue;
    UNROLL for (int c = 0; c < WIDTH / 16; c++) sums[c] *= rescale;
    UNROLL for (int p = 0; p < STEP / 16; p++) {
      Fragment weights = join_fragment(narrow(scores[p]));
      UNROLL for (int c = 0; c < WIDTH / 16; c++) {
        multiply_halves(sums[c], load_fragment([&](int half) { return shared.values[2 * p + half][16 * c + left_line()]; }), weights);
        if (c % LOADS == LOADS - 1) settle(sums[c]);
      }
    }
  }

  running.second += shuffle_xor(running.second, 16);
  if (task.first + slot > task.last) return;
  Result result = finish_query(a, task, query, running);
  UNROLL for (int c = 0; c < WIDTH / 16; c++) {
    EightSums v = sums[c] * result.scale;
    UNROLL for (int i = 0; i < 8; i += 4) {
      int column = 16 * c + 8 * h + i;
      if (column < width) *(Floats *)(result.sums + column) = {{v[i], v[i + 1], v[i + 2], v[i + 3]}};
    }
  }
}
