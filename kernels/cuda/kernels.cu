// All device code. By itself this file compiles to PTX; library.cu adds the host side.
#include "attend_plain.cuh"
#include "attend_tensor.cuh"
#include "multiply_plain.cuh"
#include "multiply_tensor.cuh"
#include "multiply_vectors.cuh"
#include "probe.cuh"
#include "repack.cuh"
#include "rows.cuh"

#define EACH_KERNEL(X)                                                                    \
  X(describe) X(sweep) X(repack) X(embed) X(combine) X(normalize) X(normalize_groups)     \
  X(multiply_vectors_1) X(multiply_vectors_2) X(multiply_vectors_4) X(multiply_vectors_8) \
  X(multiply_tensor) X(multiply_plain) X(rotate_and_store) X(attend_split) X(join_splits) \
  X(attend_plain) X(attend_tensor_64) X(attend_tensor_128) X(attend_tensor_256)
