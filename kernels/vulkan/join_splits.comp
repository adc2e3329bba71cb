#version 460
// Puts together the results of a run's splits. Grid: (columns / 256, run_rows, runs). A thread takes four columns.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "attention.glsl"

void main() {
  Run run = Runs(a.runs).at[BLOCK.z];
  if (BLOCK.y >= run.rows) return;
  Output result = a.result;
  uint width = a.cache.widths[VALUES], column = min(own_column(), result.width - 4), head = column / width;
  uint first = first_split_of(BLOCK.z, BLOCK.y, head), end = first + divide(run).splits;
  TwoFloats scores = TwoFloats(a.split_scores);
  Address parts = advance(a.split_sums, 4 * (column % width));
  float maximum = LOWEST_SCORE, sum = 0;
  vec4 v = vec4(0);
  for (uint split = first; split < end; split++) {
    vec2 running = scores.at[split];
    vec4 part = load_four(advance(parts, 4 * split * width), 0);
    float highest = max(maximum, running.x), rescale = exp2(maximum - highest), weight = exp2(running.x - highest);
    maximum = highest, sum = sum * rescale + running.y * weight, v = v * rescale + part * weight;
  }
  write_four(result, run.first_row + BLOCK.y, own_column(), v * final_scale(head, maximum, sum), true);
}
