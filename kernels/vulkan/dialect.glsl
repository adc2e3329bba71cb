// What every shader starts from. The shaders take the arguments and the grids of their
// namesakes in ../cuda, whose headers describe the layouts in memory.
//
// No shader depends on the size of a subgroup, which may be from 4 to 64, nor takes
// more than 32 KiB of shared memory.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_integer_dot_product : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_KHR_shader_subgroup_shuffle : require

// The fields of Constants in vulkan.go.
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint THREADS = 256;
layout(constant_id = 2) const uint SUBGROUP = 32;
layout(constant_id = 3) const uint SIZE = 32;      // the number that ends the kernel's name
layout(constant_id = 4) const uint TYPE = 8;       // of the weights, or of a cache's keys
layout(constant_id = 5) const uint VALUE_TYPE = 1; // of a cache's values
layout(constant_id = 6) const bool DOT = true;     // whether integer dot products are fast
// The shape of a cooperative matrix product, or zeros.
layout(constant_id = 7) const uint MATRIX_M = 16;
layout(constant_id = 8) const uint MATRIX_N = 16;
layout(constant_id = 9) const uint MATRIX_K = 16;

// GGUF's numbers.
const uint F32 = 0, F16 = 1, Q4_0 = 2, Q4_1 = 3, Q5_0 = 6, Q5_1 = 7, Q8_0 = 8, Q2_K = 10, Q3_K = 11, Q4_K = 12, Q5_K = 13, Q6_K = 14,
           IQ2_XXS = 16, IQ2_XS = 17, IQ3_XXS = 18, IQ1_S = 19, IQ4_NL = 20, IQ3_S = 21, IQ2_S = 22, IQ4_XS = 23, IQ1_M = 29, BF16 = 30,
           TQ1_0 = 34, TQ2_0 = 35, MXFP4 = 39, NVFP4 = 40, Q1_0 = 41, Q2_0 = 42;

// Some drivers lack 64-bit integers. No allocation reaches 4 GiB, so an offset fits 32 bits.
#define Address uvec2

Address advance(Address address, uint bytes) {
  uint carry, low = uaddCarry(address.x, bytes, carry);
  return Address(low, address.y + carry);
}

bool is_set(Address address) { return address != Address(0); }

#define ARRAY(Name, Element, alignment) \
  layout(buffer_reference, std430, buffer_reference_align = alignment) buffer Name { Element at[]; }
ARRAY(Bytes, uint8_t, 1);
ARRAY(Shorts, uint16_t, 2);
ARRAY(Words, uint, 4);
ARRAY(TwoWords, uvec2, 8);
ARRAY(FourWords, uvec4, 16);
ARRAY(Floats, float, 4);
ARRAY(TwoFloats, vec2, 8);
ARRAY(FourFloats, vec4, 16);

// A long launch is cut into dispatches, each of which starts at its origin in the grid.
layout(push_constant) uniform Launch {
  Address arguments, codebooks;
  uvec3 origin;
  uvec3 grid;
} launch;

// A shader declares its struct as ARGUMENTS { ... }, and reads it as a.
#define ARGUMENTS layout(buffer_reference, std430, buffer_reference_align = 16) restrict readonly buffer Arguments
#define a Arguments(launch.arguments)
#define BLOCK (gl_WorkGroupID + launch.origin)
#define GRID launch.grid
// Subgroups are full, so this numbers a block's threads in the order of their lanes.
#define THREAD (gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID)
#define UNROLL [[unroll]]
#define ROLLED [[dont_unroll]]

// optional_word reads an array that may be null. lavapipe makes a load from a uniform
// address even in a branch that is not taken, so the address is always a valid one.
uint optional_word(Address array, uint index, uint otherwise) {
  uint word = Words(is_set(array) ? advance(array, 4 * index) : launch.arguments).at[0];
  return is_set(array) ? word : otherwise;
}

float optional_float(Address array, uint index, float otherwise) { return uintBitsToFloat(optional_word(array, index, floatBitsToUint(otherwise))); }

const float LOG2_E = 1.44269504;
const float SMALLEST_STEP = 1e-36; // between 8-bit codes, whose reciprocal is still finite

uint divide_up(uint n, uint by) { return (n + by - 1) / by; }
uint shift_left(uint word, int by) { return by >= 0 ? word << by : word >> -by; }

// stride_of returns how many floats apart the rows of a value are.
uint stride_of(uint width) { return (width + 31) & ~31u; }
Address row_of(Address value, uint row, uint width) { return advance(value, 4 * row * stride_of(width)); }
vec4 load_four(Address row, uint column) { return FourFloats(row).at[column / 4]; }

float low_half(uint word) { return unpackHalf2x16(word).x; }
float high_half(uint word) { return unpackHalf2x16(word).y; }
vec4 four_halves(uvec2 words) { return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y)); }

vec4 four_bytes(uint word) {
  int bytes = int(word);
  return vec4(bitfieldExtract(bytes, 0, 8), bitfieldExtract(bytes, 8, 8), bitfieldExtract(bytes, 16, 8), bytes >> 24);
}

// Compared as integers, a NaN is the largest magnitude and so is not lost.
uint magnitude_bits(float value) { return floatBitsToUint(value) & 0x7fffffff; }
const uint INFINITY_BITS = 0x7f800000;

// round_off rounds away the low bits of a float, to nearest and ties to even.
uint round_off(float value, uint bits) {
  uint word = floatBitsToUint(value), rounded = word + (1 << bits - 1) - 1 + (word >> bits & 1);
  return magnitude_bits(value) > INFINITY_BITS ? 0x7fc00000 : rounded >> bits << bits;
}

// packHalf2x16 may truncate, as it does on AMD.
uint to_halves(vec2 two) { return packHalf2x16(uintBitsToFloat(uvec2(round_off(two.x, 13), round_off(two.y, 13)))); }
uint to_bfloats(vec2 two) { return round_off(two.x, 16) >> 16 | round_off(two.y, 16); }

// A shader defines LANES as the longest aligned run of threads that exchange values.
#ifdef LANES
shared uvec4 exchanged[LANES > SUBGROUP ? THREADS : 1];

// exchange returns the value of thread THREAD ^ mask. The whole block must call it.
uvec4 exchange(uvec4 value, uint mask) {
  if (LANES <= SUBGROUP || mask < SUBGROUP) return subgroupShuffleXor(value, mask);
  barrier();
  exchanged[THREAD] = value;
  barrier();
  return exchanged[THREAD ^ mask];
}

vec4 exchange(vec4 value, uint mask) { return uintBitsToFloat(exchange(floatBitsToUint(value), mask)); }

// These give each of an aligned run of LANES threads the run's result.
vec4 sum_lanes(vec4 value) {
  UNROLL for (uint mask = 1; mask < LANES; mask *= 2) value += exchange(value, mask);
  return value;
}

vec4 max_lanes(vec4 value) {
  UNROLL for (uint mask = 1; mask < LANES; mask *= 2) value = max(value, exchange(value, mask));
  return value;
}

float largest_magnitude(uint bits) {
  UNROLL for (uint mask = 1; mask < LANES; mask *= 2) bits = max(bits, exchange(uvec4(bits, 0, 0, 0), mask).x);
  return uintBitsToFloat(bits);
}

float sum_lanes(float value) { return sum_lanes(vec4(value, 0, 0, 0)).x; }
float max_lanes(float value) { return max_lanes(vec4(value, 0, 0, 0)).x; }
#endif
