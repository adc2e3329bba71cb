// The activations of package op, by its numbers.
#pragma once
#include "dialect.cuh"

enum Activation { SILU, GELU, SIGMOID, TANH, CLAMPED_SILU, EXACT_GELU, RELU, IDENTITY };

constexpr float GELU_LINEAR = 1.59576912f, GELU_CUBIC = 0.044715f * GELU_LINEAR;
constexpr float CLAMPED_SLOPE = 1.702f, CLAMPED_LIMIT = 7;

DEVICE float sigmoid(float x) { return reciprocal(1 + power_of_two(-x * LOG2_E)); }

// The polynomial of op.ExactGELUTerms, over x.
DEVICE float exact_gelu_slope(float square) {
  return 1.59565515f + square * (7.29398630e-2f + square * (-2.50953199e-4f + square * (-6.09342502e-5f + square * 2.22525517e-6f)));
}

// Limits are comparisons and not fminf, which would drop a NaN.
DEVICE float activate(int activation, float x) {
  if (activation >= RELU) return activation == RELU && x < 0 ? 0.0f : x;
  if (activation == CLAMPED_SILU && x > CLAMPED_LIMIT) x = CLAMPED_LIMIT;
  float slope = activation == TANH ? 2.0f : activation == CLAMPED_SILU ? CLAMPED_SLOPE : 1.0f;
  if (activation == EXACT_GELU) slope = exact_gelu_slope(x * x);
  float s = sigmoid(x * (activation == GELU ? GELU_LINEAR + GELU_CUBIC * x * x : slope));
  return activation == SIGMOID ? s : activation == TANH ? 2 * s - 1 : x * s;
}

DEVICE float xielu(float x, float slope, float positive, float negative) {
  return slope * x + (x > 0 ? positive * x * x : negative * (power_of_two(x * LOG2_E) - 1 - x));
}

DEVICE float gated(int activation, float gate, float up) {
  float clamped = up > CLAMPED_LIMIT ? CLAMPED_LIMIT : up < -CLAMPED_LIMIT ? -CLAMPED_LIMIT : up;
  return activate(activation, gate) * (activation == CLAMPED_SILU ? clamped + 1 : up);
}
