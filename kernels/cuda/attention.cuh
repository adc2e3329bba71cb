// What the attention kernels share. All are flash attention: they walk the
// positions in steps and keep a running maximum and sum for each query, with
// scores in powers of two.
//
// The queries of a run that use one cache head are numbered row * group + head
// of the group. A block takes consecutive ones, and reads each key and value once
// for all of them. blockIdx.y is the cache head and blockIdx.z the run.
#pragma once
#include "cache.cuh"
#include "image.cuh"

struct Attend {
  const float *queries; // laid out as out
  const Run *runs;
  const int *page_table; // starts at the cache's group
  const float *sinks; // may be null
  float *split_sums;  // [run][query head][split][column], not yet divided
  Pair *split_scores; // [run][query head][split]: the maximum and the sum
  Cache cache;
  Output out;
  float scale;
  int group, window, bidirectional, splits;
};

// A running maximum starts finite, so that subtracting it from a hidden score gives no NaN.
constexpr float LOWEST_SCORE = -1e30f;
DEVICE float hidden_score() { return -infinity(); }

// A Range is the positions from begin up to end.
struct Range { int begin, end; };

DEVICE bool holds(Range range, int position) { return position >= range.begin && position < range.end; }

// visible returns what any of the queries from first to last may see.
DEVICE Range visible(const Attend &a, const Run &run, int first, int last) {
  return {a.window ? greater(0, run.position + first / a.group - a.window + 1) : 0,
          a.bidirectional ? run.end : run.position + last / a.group + 1};
}

DEVICE int head_of(const Attend &a, int query) { return blockIdx.y * a.group + query % a.group; }

// place_of returns where a query starts in the queries and in the output.
DEVICE u64 place_of(const Attend &a, const Run &run, int query) {
  return u64(run.first_row + query / a.group) * a.out.stride + head_of(a, query) * a.cache.head_width;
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
