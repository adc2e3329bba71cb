#version 460
// The ops that go value by value, Select, and making an operand of a value.
#extension GL_GOOGLE_include_directive : require
#define LANES 8
#include "dialect.glsl"
#include "activation.glsl"
#include "operand.glsl"

const uint COPY = 0, ACTIVATE = 1, ADD = 2, SCALE = 3, GATE = 4, CLAMP = 5, MASK = 6, XIELU = 7;

ARGUMENTS {
  Address first, second, sources;
  Output result;
  uint operation, second_width, activation;
  float constants[3];
};

vec4 combined(vec4 first, vec4 second) {
  vec3 c = vec3(a.constants[0], a.constants[1], a.constants[2]);
  switch (a.operation) {
  case ACTIVATE: return c.x * activate(a.activation, first / c.x);
  case XIELU: return c.x * first + mix(c.z * (exp2(first * LOG2_E) - 1 - first), c.y * first * first, greaterThan(first, vec4(0)));
  case ADD: return first + second;
  case SCALE: return first * second;
  case GATE: return gated(a.activation, second, first);
  case CLAMP: return at_most(at_least(first, c.x), c.y);
  case MASK: return mix(vec4(0), first, equal(second, vec4(0)));
  }
  return first;
}

void main() {
  Output result = a.result;
  uint row = BLOCK.y, source = optional_word(a.sources, row, row), at = min(own_column(), result.stride - 4);
  vec4 first = load_four(row_of(a.first, source, result.width), at), second = vec4(0);
  if (is_set(a.second)) {
    Address from = row_of(a.second, a.operation == SCALE ? 0 : row, a.second_width);
    if (a.second_width == result.width) {
      second = load_four(from, at);
    } else {
      uint run = result.width / a.second_width;
      UNROLL for (uint i = 0; i < 4; i++) second[i] = Floats(from).at[min(at + i, result.width - 1) / run];
    }
  }
  write_four(result, row, own_column(), combined(first, second), true);
}
