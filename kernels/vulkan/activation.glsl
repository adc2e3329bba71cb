// The activations of package op, by its numbers.

const uint SILU = 0, GELU = 1, SIGMOID = 2, TANH = 3, CLAMPED_SILU = 4, EXACT_GELU = 5, RELU = 6;
const float GELU_LINEAR = 1.59576912, GELU_CUBIC = 0.044715 * GELU_LINEAR;
const float CLAMPED_SLOPE = 1.702, CLAMPED_LIMIT = 7;

// Limits are comparisons and not min or max, which may drop a NaN.
vec4 at_most(vec4 x, float limit) { return mix(x, vec4(limit), greaterThan(x, vec4(limit))); }
vec4 at_least(vec4 x, float limit) { return mix(x, vec4(limit), lessThan(x, vec4(limit))); }

vec4 sigmoid(vec4 x) { return 1 / (1 + exp2(-x * LOG2_E)); }
float sigmoid(float x) { return sigmoid(vec4(x)).x; }

// The polynomial of op.ExactGELUTerms, over x.
vec4 exact_gelu_slope(vec4 square) {
  return 1.59565515 + square * (7.29398630e-2 + square * (-2.50953199e-4 + square * (-6.09342502e-5 + square * 2.22525517e-6)));
}

vec4 activate(uint activation, vec4 x) {
  if (activation >= RELU) return activation == RELU ? at_least(x, 0) : x;
  if (activation == CLAMPED_SILU) x = at_most(x, CLAMPED_LIMIT);
  vec4 slope = vec4(activation == TANH ? 2 : activation == CLAMPED_SILU ? CLAMPED_SLOPE : 1);
  if (activation == GELU) slope = GELU_LINEAR + GELU_CUBIC * x * x;
  if (activation == EXACT_GELU) slope = exact_gelu_slope(x * x);
  vec4 s = sigmoid(x * slope);
  return activation == SIGMOID ? s : activation == TANH ? 2 * s - 1 : x * s;
}

vec4 gated(uint activation, vec4 gate, vec4 up) {
  if (activation == CLAMPED_SILU) up = at_least(at_most(up, CLAMPED_LIMIT), -CLAMPED_LIMIT) + 1;
  return activate(activation, gate) * up;
}

// Vulkan's log is only absolutely accurate near 1, so log(1 + e) is the series of 2 atanh(z).
float softplus(float x) {
  float e = exp2(-abs(x) * LOG2_E), z = e / (2 + e), series = 0;
  UNROLL for (int n = 13; n > 0; n -= 2) series = series * z * z + 1.0 / n;
  return max(x, 0) + 2 * z * series;
}
