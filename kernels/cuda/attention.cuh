// What the attention kernels share. All are flash attention: they walk the
// positions in steps and keep a running maximum and sum for each query, with
// scores in powers of two.
//
// The queries of a run that use one cache head are numbered row * group + head
// of the group. A block takes consecutive ones, and reads each key and value once
// for all of them. blockIdx.y is the cache head and blockIdx.z the run.
//
// A few rows have too few queries to fill a GPU, so a run's positions can also be
// divided among blocks. join_splits then puts their results together.
#pragma once
#include "activation.cuh"
#include "cache.cuh"
#include "operand.cuh"

struct Attend {
  const float *queries;
  const Run *runs;
  const int *page_table; // starts at the cache's group
  const float *sinks; // may be null
  const float *distance_bias; // may be null; [query head][2 * reach + 1]
  float *split_sums;  // [run][row][query head][split][column], not yet divided
  Pair *split_scores; // [run][row][query head][split]: the maximum and the sum
  Cache cache;
  Output out;
  float scale;
  int group, window, bidirectional;
  int run_rows; // the most in a run
  int splits;   // the most of a run; 0 if blocks write out themselves
  float cap;    // 0 for none
  int reach;
};

// A running maximum starts finite, so that subtracting it from a hidden score gives no NaN.
constexpr float LOWEST_SCORE = -1e30f;
DEVICE float hidden_score() { return -infinity(); }

// A Range is the positions from begin up to end.
struct Range { int begin, end; };

DEVICE bool holds(Range range, int position) { return position >= range.begin && position < range.end; }

// visible returns what any of the queries from first to last may see.
DEVICE Range visible(const Attend &a, const Run &run, int first, int last) {
  int own = run.position + last / a.group;
  return {a.window ? greater(0, run.position + first / a.group - a.window + 1) : 0,
          !a.bidirectional || !run.whole_end ? own + 1 : a.window ? lesser(run.whole_end, own + a.window) : run.whole_end};
}

DEVICE int head_of(const Attend &a, int query) { return blockIdx.y * a.group + query % a.group; }

// place_of returns where a query starts in the queries, or with VALUES, in the output.
DEVICE u64 place_of(const Attend &a, const Run &run, int query, Plane plane = KEYS) {
  int width = a.cache.widths[plane];
  return u64(run.first_row + query / a.group) * stride_of(a.cache.heads * a.group * width) + head_of(a, query) * width;
}

// page_of is safe for a position outside the range, which is then not to be read.
DEVICE int page_of(const Attend &a, const Run &run, Range range, int position) {
  return a.page_table[CACHE_GROUPS * (run.pages + lesser(greater(position, range.begin), range.end - 1) / PAGE_TOKENS)];
}

// final_scale turns a weighted sum into the result.
DEVICE float final_scale(const Attend &a, int head, float maximum, float sum) {
  if (a.sinks) sum += power_of_two(a.sinks[head] * LOG2_E - maximum);
  return reciprocal(sum);
}

// A Division deals a run's positions to splits, in steps that suit every kernel.
constexpr int SPLIT_STEP = 64;
struct Division {
  Range whole;
  int first_step, steps_each, splits;
};

DEVICE Division divide(const Attend &a, const Run &run) {
  Range whole = visible(a, run, 0, run.rows * a.group - 1);
  int first = whole.begin / SPLIT_STEP, steps = divide_up(whole.end, SPLIT_STEP) - first, each = divide_up(steps, a.splits);
  return {whole, first, each, divide_up(steps, each)};
}

// Blocks without matrix hardware take this many columns of a head.
constexpr int SLICE_COLUMNS = 128, SLICE_CHUNKS = SLICE_COLUMNS / CHUNK;

// A Task is what a block does: the queries from first to last, over a range that is
// empty if there is nothing to do. slice tells apart blocks that share the columns.
struct Task {
  Run run;
  Range range;
  int run_index, first, last, slice, split;
};

// blockIdx.x counts blocks of queries, then slices, then splits. Later runs see more
// positions, so they start first.
DEVICE Task task_of_block(const Attend &a, int queries, int slices) {
  int query_blocks = divide_up(a.run_rows * a.group, queries), others = blockIdx.x / query_blocks;
  Task t = {};
  t.run_index = gridDim.z - 1 - blockIdx.z;
  t.run = a.runs[t.run_index];
  t.first = blockIdx.x % query_blocks * queries;
  t.last = lesser(t.first + queries, t.run.rows * a.group) - 1;
  t.slice = others % slices, t.split = others / slices;
  if (t.last < t.first) return t;
  if (a.splits == 0) {
    t.range = visible(a, t.run, t.first, t.last);
    return t;
  }
  Division d = divide(a, t.run);
  int start = (d.first_step + t.split * d.steps_each) * SPLIT_STEP;
  t.range = {greater(start, d.whole.begin), lesser(start + d.steps_each * SPLIT_STEP, d.whole.end)};
  return t;
}

DEVICE bool is_empty(Range range) { return range.end <= range.begin; }

DEVICE u64 first_split_of(const Attend &a, int run_index, int row, int head) {
  return (u64(run_index * a.run_rows + row) * (a.cache.heads * a.group) + head) * a.splits;
}

// A Result is where a query's weighted sums go, and by what they are first multiplied.
struct Result {
  float *sums;
  float scale;
};

// finish_query takes a query's maximum and sum. All that call it for one query write the same.
DEVICE Result finish_query(const Attend &a, const Task &t, int query, Pair running) {
  int head = head_of(a, query);
  if (a.splits == 0) return {a.out.floats + place_of(a, t.run, query, VALUES), final_scale(a, head, running.first, running.second)};
  u64 split = first_split_of(a, t.run_index, query / a.group, head) + t.split;
  a.split_scores[split] = running;
  return {a.split_sums + split * a.cache.widths[VALUES], 1};
}

// load_visible is load_chunk, but gives zeros past the head, and outside the range. The
// cache may hold NaN there, which a weight of zero would not cancel.
DEVICE Words load_visible(const Attend &a, Range range, int page, Plane plane, int chunk, int position) {
  if (chunk * CHUNK >= a.cache.widths[plane] || !holds(range, position)) return {};
  return load_chunk(a.cache, head_in_page(a.cache, page, plane, blockIdx.y), plane, chunk, position);
}

DEVICE Words narrow(const float (&x)[CHUNK]) { return {{to_halves(x[0], x[1]), to_halves(x[2], x[3]), to_halves(x[4], x[5]), to_halves(x[6], x[7])}}; }

// halves_of returns a loaded chunk as halves.
DEVICE Words halves_of(const Cache &cache, Plane plane, const Words &loaded) {
  if (!cache.quantized[plane]) return loaded;
  float x[CHUNK];
  widen(x, cache, plane, loaded);
  return narrow(x);
}

// weigh turns a lane's N scores of one query into weights, and returns by how much the
// query's earlier sums shrink. score(i) is at position(i). running is the query's maximum,
// which highest(x) finds among the query's lanes, and this lane's share of its sum.
template <int N, class Score, class Position, class Highest>
DEVICE float weigh(const Attend &a, const Run &run, int query, Pair &running, Range own, Score score, Position position, Highest highest) {
  if (a.cap != 0) {
    UNROLL for (int i = 0; i < N; i++) score(i) = a.cap * reciprocal(a.scale) * activate(TANH, score(i) * (a.scale * reciprocal(a.cap)));
  }
  if (a.distance_bias) {
    const float *bias = a.distance_bias + head_of(a, query) * (2 * a.reach + 1) + a.reach;
    int origin = run.position + query / a.group;
    UNROLL for (int i = 0; i < N; i++) score(i) += bias[lesser(greater(position(i) - origin, -a.reach), a.reach)] * reciprocal(a.scale);
  }
  float maximum = running.first;
  UNROLL for (int i = 0; i < N; i++) {
    score(i) = holds(own, position(i)) ? score(i) * (a.scale * LOG2_E) : hidden_score();
    maximum = fmaxf(maximum, score(i));
  }
  maximum = highest(maximum);
  float rescale = power_of_two(running.first - maximum);
  running = {maximum, running.second * rescale};
  UNROLL for (int i = 0; i < N; i++) {
    score(i) = power_of_two(score(i) - maximum);
    running.second += score(i);
  }
  return rescale;
}
