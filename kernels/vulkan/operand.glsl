// Writes values and operands, which lie as ../cuda/operand.cuh says. It needs LANES to be 8.

struct Operand {
  Address codes, scales;
  uint type, rows;
};

struct Output {
  Address floats;
  Operand operand;
  uint width, stride;
};

void write_bytes(Operand operand, uint row, uint column, vec4 v, bool live) {
  uint largest = max(max(magnitude_bits(v.x), magnitude_bits(v.y)), max(magnitude_bits(v.z), magnitude_bits(v.w)));
  float step = largest_magnitude(largest) * (1.0 / 127);
  vec4 codes = roundEven(v * (step > SMALLEST_STEP ? 1 / step : 0));
  float sum = sum_lanes(codes.x + codes.y + codes.z + codes.w);
  if (!live) return;
  uint cell = column / 32 * operand.rows + row;
  uvec4 bytes = (uvec4(ivec4(codes)) & 255) << uvec4(0, 8, 16, 24);
  Words(advance(operand.codes, 32 * cell + column % 32)).at[0] = bytes.x | bytes.y | bytes.z | bytes.w;
  if (column % 32 == 0) TwoFloats(operand.scales).at[cell] = vec2(step, step * sum);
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
    write_bytes(operand, row, column, v, live);
  } else if (live && operand.type == F32) {
    FourFloats(advance(operand.codes, (column / 8 * operand.rows + row) * 32 + column % 8 * 4)).at[0] = v;
  } else if (live) {
    uvec2 two = operand.type == F16 ? uvec2(to_halves(v.xy), to_halves(v.zw)) : uvec2(to_bfloats(v.xy), to_bfloats(v.zw));
    TwoWords(advance(operand.codes, (column / 16 * operand.rows + row) * 32 + column % 16 * 2)).at[0] = two;
  }
}

// own_column returns the first of a thread's four columns, in a grid that covers a row.
uint own_column() { return 4 * (BLOCK.x * THREADS + THREAD); }
