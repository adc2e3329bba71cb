#version 460
// Chooses experts as op.Route defines it, or reads the choices. Grid: rows / 2.
// 32 threads take a row, and the kth keeps its choice k.
#extension GL_GOOGLE_include_directive : require
#define LANES 32
#include "dialect.glsl"
#include "activation.glsl"
#include "mixture.glsl"

#define LANE (THREAD % LANES)

Router router;
Floats scores;
float highest, total;

float probability(uint e) { return router.sigmoid != 0 ? sigmoid(scores.at[e]) : exp2((scores.at[e] - highest) * LOG2_E) / total; }
bool ranks_by_score() { return !is_set(router.bias) && router.groups == 0; }

float rank_of(uint e) {
  if (ranks_by_score()) return scores.at[e];
  return is_set(router.bias) ? probability(e) + Floats(router.bias).at[e] : probability(e);
}

// Ranks are compared as integers, so that NaN is the lowest whatever a compiler assumes.
int key_of(float rank) {
  int size = int(magnitude_bits(rank));
  return size > INFINITY_BITS ? -int(INFINITY_BITS) : floatBitsToInt(rank) < 0 ? -size : size;
}

// A candidate is the key and the number of an expert or a group.
const ivec2 BEFORE_ALL = ivec2(0x7fffffff, 0), AFTER_ALL = ivec2(-0x7fffffff, 0);

bool precedes(ivec2 x, ivec2 y) { return x.x > y.x || x.x == y.x && x.y < y.y; }

ivec2 best_of_lanes(ivec2 best) {
  UNROLL for (uint mask = 1; mask < LANES; mask *= 2) {
    ivec2 other = ivec2(exchange(uvec4(best, 0, 0), mask).xy);
    if (precedes(other, best)) best = other;
  }
  return best;
}

// best_groups returns a bit for each group that may be chosen from. Thread g ranks group g.
uint best_groups(uint size) {
  float first = -3e38, second = -3e38;
  for (uint i = 0; i < size; i++) {
    float x = rank_of(min(LANE, router.groups - 1) * size + i);
    second = max(second, min(first, x)), first = max(first, x);
  }
  ivec2 own = LANE < router.groups ? ivec2(key_of(router.sigmoid != 0 ? first + second : first), LANE) : AFTER_ALL;
  uint allowed = 0;
  for (uint k = 0; k < router.used_groups; k++) allowed |= 1 << best_of_lanes((allowed >> LANE & 1) == 0 ? own : AFTER_ALL).y;
  return allowed;
}

Choice choose(uint row) {
  uint experts = a.experts, used = a.used;
  scores = Floats(row_of(router.scores, row, experts));
  highest = -3e38, total = 1;
  for (uint e = LANE; e < experts; e += LANES) highest = max(highest, scores.at[e]);
  highest = max_lanes(highest);
  // Otherwise the softmax's total would cancel.
  if (router.sigmoid == 0 && !(router.normalizes != 0 && ranks_by_score())) {
    float sum = 0;
    for (uint e = LANE; e < experts; e += LANES) sum += probability(e);
    total = sum_lanes(sum);
  }
  uint size = experts / max(router.groups, 1), allowed = 1;
  if (router.groups != 0) allowed = best_groups(size);

  ivec2 previous = BEFORE_ALL;
  int own = 0;
  for (uint k = 0; k < used; k++) {
    ivec2 best = AFTER_ALL;
    for (uint e = LANE; e < experts; e += LANES) {
      ivec2 candidate = ivec2(key_of(rank_of(e)), e);
      if ((allowed >> e / size & 1) != 0 && precedes(previous, candidate) && precedes(candidate, best)) best = candidate;
    }
    previous = best_of_lanes(best);
    if (k == LANE) own = previous.y;
  }
  float weight = LANE < used ? probability(own) : 0, sum = sum_lanes(weight) + 1e-20;
  return Choice(own, 0, router.scale * weight / (router.normalizes != 0 ? sum : 1));
}

void main() {
  uint row = 2 * BLOCK.x + THREAD / LANES, used = a.used;
  router = a.router;
  Choice own = Choice(0, 0, 0);
  if (is_set(router.scores)) own = choose(min(row, a.row_count - 1));
  if (row >= a.row_count || LANE >= used) return;
  if (is_set(a.routes)) {
    TwoFloats routes = TwoFloats(row_of(a.routes, row, 2 * used));
    if (is_set(router.scores)) {
      routes.at[LANE] = vec2(own.expert, own.weight);
    } else {
      vec2 given = routes.at[LANE];
      // As integers, the negative floats and NaN are above all others.
      own = Choice(floatBitsToUint(given.x) < floatBitsToUint(float(a.experts)) ? int(given.x) : 0, 0, given.y);
    }
  }
  if (!is_set(a.choices)) return;
  uint i = row * used + LANE;
  bool padding = Rows(a.rows).at[row].span < 0;
  Choices(a.choices).at[i] = Choice(padding ? -1 : own.expert, i, own.weight);
  if (is_set(a.shares)) Shares(a.shares).at[i] = Share(own.expert, i, padding ? i : i + 1);
}
