// Writes values and operands, which lie as ../cuda/operand.cuh says. It needs LANES to be 8.
//
// A few channels of a norm's result are many times the rest, and coarsen their slabs' bytes. So a
// shader that defines REFINES gives such a slab a second one, of what rounding has left over. That lies
// as many cells on as the operand has, and the sign of the first slab's step says that it is there.

struct Operand {
  Address codes, scales;
  uint type, rows;
};

struct Output {
  Address floats;
  Operand operand;
  uint width, stride;
};

// A remainder's step is this many times finer. An outlier is that many times its slab's mean magnitude.
const float FINER = 254, OUTLIER = 8;

// A product is told that its operand has room for remainders by this type. Padding rows of others hold anything.
const uint REFINED_BYTES = 9;

bool is_refined(Operand operand, float step) { return operand.type == REFINED_BYTES && floatBitsToInt(step) < 0; }

void write_cell(Operand operand, uint cell, uint column, vec4 codes, vec2 scales) {
  uvec4 bytes = (uvec4(ivec4(codes)) & 255) << uvec4(0, 8, 16, 24);
  Words(advance(operand.codes, 32 * cell + column % 32)).at[0] = bytes.x | bytes.y | bytes.z | bytes.w;
  if (column % 32 == 0) TwoFloats(operand.scales).at[cell] = scales;
}

void write_bytes(Operand operand, uint slabs, uint row, uint column, vec4 v, bool live) {
  uint largest = max(max(magnitude_bits(v.x), magnitude_bits(v.y)), max(magnitude_bits(v.z), magnitude_bits(v.w)));
  float step = largest_magnitude(largest) * (1.0 / 127);
  vec4 scaled = v * (step > SMALLEST_STEP ? 1 / step : 0), codes = roundEven(scaled);
  uint cell = column / 32 * operand.rows + row;
#ifdef REFINES
  vec4 remainders = roundEven((scaled - codes) * FINER);
  vec4 sums = sum_lanes(vec4(dot(codes, vec4(1)), dot(remainders, vec4(1)), dot(abs(codes), vec4(1)), 0));
  bool refined = step > SMALLEST_STEP * FINER && sums.z < 127 * 32 / OUTLIER;
  if (live && refined) write_cell(operand, slabs * operand.rows + cell, column, remainders, step / FINER * vec2(1, sums.y));
  if (live) write_cell(operand, cell, column, codes, vec2(refined ? -step : step, step * sums.x));
#else
  float sum = sum_lanes(dot(codes, vec4(1)));
  if (live) write_cell(operand, cell, column, codes, vec2(step, step * sum));
#endif
}

void write_floats(Output to, uint row, uint column, vec4 v) { FourFloats(row_of(to.floats, row, to.width)).at[column / 4] = v; }

// write_four writes four columns of a row, if live, as floats unless those are null,
// and to the operand if there is one. The whole block must call it; for an operand,
// each aligned run of eight threads holds an aligned run of 32 columns.
void write_four(Output to, uint row, uint column, vec4 v, bool live) {
  live = live && column < to.stride;
  v = mix(vec4(0), v, lessThan(column + uvec4(0, 1, 2, 3), uvec4(live ? to.width : 0)));
  if (live && is_set(to.floats)) write_floats(to, row, column, v);
  Operand operand = to.operand;
  if (!is_set(operand.codes)) return;
  if (operand.type == Q8_0) {
    write_bytes(operand, to.stride / 32, row, column, v, live);
  } else if (live && operand.type == F32) {
    FourFloats(advance(operand.codes, (column / 8 * operand.rows + row) * 32 + column % 8 * 4)).at[0] = v;
  } else if (live) {
    uvec2 two = operand.type == F16 ? uvec2(to_halves(v.xy), to_halves(v.zw)) : uvec2(to_bfloats(v.xy), to_bfloats(v.zw));
    TwoWords(advance(operand.codes, (column / 16 * operand.rows + row) * 32 + column % 16 * 2)).at[0] = two;
  }
}

// own_column returns the first of a thread's four columns, in a grid that covers a row.
uint own_column() { return 4 * (BLOCK.x * THREADS + THREAD); }
