// Choosing experts, as op.Route defines it. 32 lanes take a row.
#pragma once
#include "activation.cuh"

struct Router {
  const float *scores; // null if the choices are already made
  const float *bias;   // may be null
  int sigmoid, normalize, groups, used_groups;
  float scale;
};

// A Candidate is an expert or a group. NaN counts as the lowest rank.
struct Candidate { float rank; int index; };

DEVICE bool precedes(Candidate a, Candidate b) { return a.rank > b.rank || (a.rank == b.rank && a.index < b.index); }

// next_best gives 32 lanes the first of count candidates that comes after previous.
template <class Rank> DEVICE Candidate next_best(int count, Rank rank, Candidate previous) {
  Candidate best = {-infinity(), count};
  for (int i = threadIdx.x % 32; i < count; i += 32) {
    Candidate c = {fmaxf(rank(i), -infinity()), i};
    if (precedes(previous, c) && precedes(c, best)) best = c;
  }
  UNROLL for (int mask = 16; mask > 0; mask /= 2) {
    Candidate other = {shuffle_xor(best.rank, mask), int(shuffle_xor(u32(best.index), mask))};
    if (precedes(other, best)) best = other;
  }
  return best;
}

// best_groups returns a bit for each group that may be chosen from. Lane g ranks group g.
template <class Rank> DEVICE u32 best_groups(const Router &r, int size, Rank rank) {
  float first = -infinity(), second = -infinity();
  for (int i = 0; i < size; i++) {
    float x = rank(lesser(threadIdx.x % 32, r.groups - 1) * size + i);
    second = fmaxf(second, fminf(first, x)), first = fmaxf(first, x);
  }
  Candidate best = {infinity(), -1};
  u32 allowed = 0;
  for (int k = 0; k < r.used_groups; k++) {
    best = next_best(r.groups, [&](int) { return r.sigmoid ? first + second : first; }, best);
    allowed |= 1u << best.index;
  }
  return allowed;
}

struct Chosen { int expert; float weight; };

// choose gives lane k the row's choice k, if k is below used.
DEVICE Chosen choose(const Router &r, const float *scores, int experts, int used) {
  int lane = threadIdx.x % 32;
  bool by_score = !r.bias && !r.groups;
  float highest = -infinity(), total = 1;
  for (int e = lane; e < experts; e += 32) highest = fmaxf(highest, scores[e]);
  highest = max_lanes<32>(highest);
  auto probability = [&](int e) { return r.sigmoid ? sigmoid(scores[e]) : power_of_two((scores[e] - highest) * LOG2_E) * reciprocal(total); };
  // Otherwise the softmax's total would cancel.
  if (!r.sigmoid && !(r.normalize && by_score)) {
    float sum = 0;
    for (int e = lane; e < experts; e += 32) sum += probability(e);
    total = sum_lanes<32>(sum);
  }
  auto rank = [&](int e) { return by_score ? scores[e] : probability(e) + (r.bias ? r.bias[e] : 0.0f); };
  int size = r.groups ? experts / r.groups : experts, own = 0;
  u32 allowed = r.groups ? best_groups(r, size, rank) : 1;

  Candidate best = {infinity(), -1};
  for (int k = 0; k < used; k++) {
    best = next_best(experts, [&](int e) { return !r.groups || allowed >> e / size & 1 ? rank(e) : -infinity(); }, best);
    if (k == lane) own = best.index;
  }
  float weight = lane < used ? probability(own) : 0.0f, sum = sum_lanes<32>(weight) + 1e-20f;
  return {own, r.scale * weight * (r.normalize ? reciprocal(sum) : 1.0f)};
}
