// What the flash attention kernels share. They deal queries and positions as ../cuda/attention.cuh says.
#include "activation.glsl"
#include "batch.glsl"
#include "cache.glsl"
#include "operand.glsl"

ARGUMENTS {
  Address queries, runs, page_table, sinks, distance_bias, split_sums, split_scores;
  Cache cache;
  Output result;
  float scale;
  uint group, window, bidirectional, run_rows, splits;
  float cap;
  int reach;
};

// Vulkan lets a compiler assume that nothing is infinite. A hidden score is far enough below the
// lowest running maximum to get a weight of zero.
const float LOWEST_SCORE = -1e30, HIDDEN_SCORE = -2e30;
const uint STEP = 64, SLICE_COLUMNS = 128, SLICE_CHUNKS = SLICE_COLUMNS / CHUNK;

// A Range is the positions from begin up to end.
struct Range { uint begin, end; };

bool holds(Range range, uint position) { return position >= range.begin && position < range.end; }

// visible returns what any of the run's rows from first to last may see.
Range visible(Run run, uint first, uint last) {
  uint window = a.window, own = run.position + last, begin = window != 0 ? max(run.position + first + 1, window) - window : 0;
  if (a.bidirectional == 0 || run.whole_end == 0) return Range(begin, own + 1);
  return Range(begin, window != 0 ? min(run.whole_end, own + window) : run.whole_end);
}

uint head_of(uint query) { return BLOCK.y * a.group + query % a.group; }

// head_in returns where a query starts in a value whose heads are that wide.
Address head_in(Address value, uint width, Run run, uint query) {
  return advance(row_of(value, run.first_row + query / a.group, a.cache.heads * a.group * width), 4 * head_of(query) * width);
}

// page_of is safe for a position outside the range, which is then not to be read.
uint page_of(Run run, Range range, uint position) {
  return Words(a.page_table).at[CACHE_GROUPS * (run.pages + clamp(position, range.begin, range.end - 1) / PAGE_TOKENS)];
}

// load_visible gives zeros past the head, and outside the range. The cache may hold NaN
// there, which a weight of zero would not cancel.
uvec4 load_visible(Cache cache, Range range, uint page, uint plane, uint chunk, uint position) {
  if (chunk * CHUNK >= cache.widths[plane] || !holds(range, position)) return uvec4(0);
  return load_chunk(cache, head_in_page(cache, page, plane, BLOCK.y), plane, chunk, position);
}

// final_scale turns a weighted sum into the result.
float final_scale(uint head, float maximum, float sum) {
  return 1 / (sum + exp2(optional_float(a.sinks, head, HIDDEN_SCORE) * LOG2_E - maximum));
}

// A Division deals a run's positions to splits, in whole steps.
struct Division {
  Range whole;
  uint first_step, steps_each, splits;
};

Division divide(Run run) {
  Range whole = visible(run, 0, run.rows - 1);
  uint first = whole.begin / STEP, steps = divide_up(whole.end, STEP) - first, each = divide_up(steps, a.splits);
  return Division(whole, first, each, divide_up(steps, each));
}

// A Task is what a block does: the queries from first to last and a slice of the columns,
// over a range that is empty if there is nothing to do.
struct Task {
  Run run;
  Range range;
  uint run_index, first, last, slice, split;
};

// BLOCK.x counts blocks of queries, then slices, then splits. Later runs see more positions, so they start first.
Task own_task(uint queries) {
  uint group = a.group, slices = divide_up(a.cache.widths[VALUES], SLICE_COLUMNS);
  uint query_blocks = divide_up(a.run_rows * group, queries), others = BLOCK.x / query_blocks, index = GRID.z - 1 - BLOCK.z;
  Run run = Runs(a.runs).at[index];
  uint first = BLOCK.x % query_blocks * queries, end = min(first + queries, run.rows * group);
  Task t = Task(run, Range(0, 0), index, first, end - 1, others % slices, others / slices);
  if (first >= end) return t;
  if (a.splits == 0) {
    t.range = visible(run, first / group, t.last / group);
  } else {
    Division d = divide(run);
    uint start = (d.first_step + t.split * d.steps_each) * STEP;
    t.range = Range(max(start, d.whole.begin), min(start + d.steps_each * STEP, d.whole.end));
  }
  return t;
}

uint first_split_of(uint run_index, uint row, uint head) { return ((run_index * a.run_rows + row) * a.cache.heads * a.group + head) * a.splits; }

// finish_query writes four columns of a query's weighted sums, given its maximum and the sum of its weights.
void finish_query(Task t, uint query, uint column, vec4 sums, vec2 running) {
  uint head = head_of(query), width = a.cache.widths[VALUES];
  if (query > t.last || column >= width) return;
  if (a.splits == 0) {
    FourFloats(head_in(a.result.floats, width, t.run, query)).at[column / 4] = sums * final_scale(head, running.x, running.y);
    return;
  }
  uint split = first_split_of(t.run_index, query / a.group, head) + t.split;
  if (column == 0) TwoFloats(a.split_scores).at[split] = running;
  FourFloats(advance(a.split_sums, 4 * split * width)).at[column / 4] = sums;
}

// Four holds four queries of a task. Those past the last repeat it.
struct Four { uvec4 heads, positions, begins, ends; };

Four four_of(Task t, uvec4 queries) {
  Four f;
  UNROLL for (uint i = 0; i < 4; i++) {
    uint query = min(queries[i], t.last), row = query / a.group;
    Range own = visible(t.run, row, row);
    f.heads[i] = head_of(query), f.positions[i] = t.run.position + row, f.begins[i] = own.begin, f.ends[i] = own.end;
  }
  return f;
}

// scored turns the dot products of four queries, each with the key at a position, into powers of two.
vec4 scored(vec4 dots, Four queries, uvec4 positions) {
  vec4 scores = dots * a.scale;
  if (a.cap != 0) scores = a.cap * activate(TANH, scores / a.cap);
  if (is_set(a.distance_bias)) {
    int reach = a.reach;
    ivec4 at = ivec4(queries.heads) * (2 * reach + 1) + reach + clamp(ivec4(positions - queries.positions), -reach, reach);
    Floats bias = Floats(a.distance_bias);
    scores += vec4(bias.at[at.x], bias.at[at.y], bias.at[at.z], bias.at[at.w]);
  }
  // A position before the beginning wraps around.
  return mix(vec4(HIDDEN_SCORE), scores * LOG2_E, lessThan(positions - queries.begins, queries.ends - queries.begins));
}
