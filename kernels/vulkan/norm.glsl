// The argument of RMS norm and LayerNorm.

ARGUMENTS {
  Address source, gain, bias;
  Output result;
  float epsilon;
  uint group, center;
};
