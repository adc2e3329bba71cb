#version 460
// Gives each expert adjacent places, and blocks for them. Grid: experts. A thread looks at a run of the choices.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "mixture.glsl"

// How many of a thread's choices are of an earlier expert, and of this one.
shared uvec2 counts[THREADS];

// A spare place and a spare share for each earlier expert let every expert find its own from their total alone.
uint first_share(uint expert, uint before) { return before / a.share_tokens + expert; }

void main() {
  Choices choices = Choices(a.choices);
  uint expert = BLOCK.x, all_choices = a.row_count * a.used, each = divide_up(all_choices, THREADS);
  uint begin = THREAD * each, end = min(begin + each, all_choices);
  uvec2 own = uvec2(0), total = uvec2(0);
  for (uint i = begin; i < end; i++) {
    uint e = choices.at[i].expert; // a padding row's wraps around
    own += uvec2(e < expert, e == expert);
  }
  counts[THREAD] = own;
  barrier();
  uint rank = 0;
  ROLLED for (uint t = 0; t < THREADS; t++) {
    if (t == THREAD) rank = total.y;
    total += counts[t];
  }
  uint first = (total.x + expert + 1) / 2 * 2;
  for (uint i = begin; i < end; i++) {
    if (choices.at[i].expert == expert) choices.at[i].place = first + rank++;
  }
  uint share = first_share(expert, total.x);
  uint shares = (expert + 1 < a.experts ? first_share(expert + 1, total.x + total.y) : a.share_count) - share;
  for (uint i = THREAD; i < shares; i += THREADS) Shares(a.shares).at[share + i] = Share(expert, first + i * a.share_tokens, first + total.y);
}
