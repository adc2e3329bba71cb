// The argument of the kernels around a product for each head. Head h of row r has the place h * rows + r.
#include "operand.glsl"
#include "share.glsl"

ARGUMENTS {
  Address source, shares;
  Output result;
  uint heads, rows, share_tokens;
};
