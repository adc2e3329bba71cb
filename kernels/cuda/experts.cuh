// What a mixture of experts needs around its products. Each row makes `used`
// choices, and each choice has a place: a row of the products' inputs and outputs.
//
//   route            chooses or reads the choices, and gives choice i place i and a block of its own
//   sort_choices     for prefill, gives each expert adjacent places and blocks for them
//   scatter_rows     copies each row to its places, as an operand
//   mix_experts      sums each row's places, weighted
//
// A place that no choice has holds anything, like a padding row.
#pragma once
#include "panels.cuh"
#include "route.cuh"
#include "rows.cuh"

struct Choice {
  int expert; // negative for a padding row
  int place;
  float weight;
};

struct Mixture {
  Router router;
  float *routes;   // the result of an op.Route, or null
  const float *in; // rows as wide as out
  const Row *rows;
  Choice *choices; // [row][used], or null for a Route alone
  Share *shares;
  Output out;
  int row_count, experts, used;
  int share_count, share_tokens;
};

// Grid: rows / 2. 32 lanes take a row, and lane k keeps its choice k.
KERNEL(64, 1) route(Mixture a) {
  int lane = threadIdx.x % 32, row = 2 * blockIdx.x + threadIdx.x / 32;
  await_inputs();
  Chosen own = {};
  if (a.router.scores) own = choose(a.router, a.router.scores + u64(lesser(row, a.row_count - 1)) * stride_of(a.experts), a.experts, a.used);
  if (row >= a.row_count || lane >= a.used) return;
  if (a.routes) {
    Pair &pair = ((Pair *)(a.routes + u64(row) * stride_of(2 * a.used)))[lane];
    if (a.router.scores) {
      pair = {float(own.expert), own.weight};
    } else {
      own = {pair.first >= 0 && pair.first < float(a.experts) ? int(pair.first) : 0, pair.second};
    }
  }
  if (!a.choices) return;
  int i = row * a.used + lane;
  bool padding = a.rows[row].span < 0;
  a.choices[i] = {padding ? -1 : own.expert, i, own.weight};
  if (a.shares) a.shares[i] = {own.expert, i, padding ? i : i + 1};
}

// An expert's places follow those of the experts before it, which have `before`
// choices in all. Leaving a spare place and a spare share for each of those lets
// every expert find its own without knowing their separate counts, and start at
// an even place, as panels.cuh needs.
DEVICE int first_place(int expert, int before) { return (before + expert + 1) / 2 * 2; }
DEVICE int first_share(const Mixture &a, int expert, int before) { return before / a.share_tokens + expert; }

// Grid: experts. A thread looks at a run of the choices.
KERNEL(64, 1) sort_choices(Mixture a) {
  __shared__ int lower[64], equal[64];
  await_inputs();
  int expert = blockIdx.x, choices = a.row_count * a.used, each = divide_up(choices, 64);
  int begin = threadIdx.x * each, end = lesser(begin + each, choices), own_lower = 0, own_equal = 0;
  for (int i = begin; i < end; i++) {
    int e = a.choices[i].expert;
    own_lower += e >= 0 && e < expert, own_equal += e == expert;
  }
  lower[threadIdx.x] = own_lower, equal[threadIdx.x] = own_equal;
  __syncthreads();
  int before = 0, count = 0, rank = 0;
  for (int t = 0; t < 64; t++) {
    if (t == int(threadIdx.x)) rank = count;
    before += lower[t], count += equal[t];
  }
  int first = first_place(expert, before);
  for (int i = begin; i < end; i++) {
    if (a.choices[i].expert == expert) a.choices[i].place = first + rank++;
  }
  int share = first_share(a, expert, before);
  int shares = (expert + 1 < a.experts ? first_share(a, expert + 1, before + count) : a.share_count) - share;
  for (int i = threadIdx.x; i < shares; i += 64) a.shares[share + i] = {expert, first + i * a.share_tokens, first + count};
}

// Grid: (columns / 1024, choices).
KERNEL(ROW_THREADS, 1) scatter_rows(Mixture a) {
  await_inputs();
  Choice choice = a.choices[blockIdx.y];
  if (choice.expert < 0) return;
  Floats v = load_floats(a.in + u64(blockIdx.y / a.used) * a.out.stride + lesser(own_columns(), a.out.stride - 4));
  write_four(a.out, choice.place, own_columns(), v, true);
}

// Grid: (columns / 1024, rows).
KERNEL(ROW_THREADS, 1) mix_experts(Mixture a) {
  await_inputs();
  Floats sum = {};
  for (int k = 0; k < a.used; k++) {
    Choice choice = a.choices[blockIdx.y * a.used + k];
    Floats v = load_floats(a.in + u64(choice.place) * a.out.stride + lesser(own_columns(), a.out.stride - 4));
    UNROLL for (int i = 0; i < 4; i++) sum.at[i] += choice.weight * v.at[i];
  }
  write_four(a.out, blockIdx.y, own_columns(), sum, true);
}
