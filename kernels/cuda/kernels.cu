// All device code. By itself this file compiles to PTX; library.cu adds the host side.
#include "attend_plain.cuh"
#include "attend_split.cuh"
#include "attend_tensor.cuh"
#include "experts.cuh"
#include "heads.cuh"
#include "multiply_plain.cuh"
#include "multiply_tensor.cuh"
#include "multiply_vectors.cuh"
#include "norm.cuh"
#include "probe.cuh"
#include "recurrent.cuh"
#include "repack.cuh"
#include "rotate.cuh"
#include "rows.cuh"

#define EACH_KERNEL(X)                                                                       \
  X(describe) X(sweep) X(repack) X(embed) X(combine) X(slice) X(normalize)                   \
  X(normalize_groups) X(multiply_vectors_1) X(multiply_vectors_2) X(multiply_vectors_4)      \
  X(multiply_vectors_8) X(multiply_tensor_32) X(multiply_tensor_64) X(multiply_tensor_128)   \
  X(multiply_plain_32) X(multiply_plain_64) X(multiply_plain_128) X(join_products)           \
  X(rotate_and_store)                                                                        \
  X(attend_split) X(attend_split_q8) X(join_splits) X(attend_plain) X(attend_tensor_64)      \
  X(attend_tensor_128) X(attend_tensor_256) X(route) X(sort_choices) X(scatter_rows)         \
  X(mix_experts) X(convolve) X(keep_last_rows) X(delta_rule_128) X(delta_rule_512)          \
  X(selective_scan) X(concat) X(scatter_heads) X(gather_heads)
