// The argument of the kernels around a mixture's products; ../cuda/experts.cuh has their parts.
#include "batch.glsl"
#include "operand.glsl"
#include "share.glsl"

struct Choice {
  int expert; // negative for a padding row
  uint place;
  float weight;
};
ARRAY(Choices, Choice, 4);

struct Router {
  Address scores, bias;
  uint sigmoid, normalizes, groups, used_groups;
  float scale;
};

ARGUMENTS {
  Router router;
  Address routes, source, rows, choices, shares;
  Output result;
  uint row_count, experts, used, share_count, share_tokens;
};
