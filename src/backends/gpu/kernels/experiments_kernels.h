#pragma once

// The entry points of the experimental routes. Each is empty on a family that lacks its instructions.
#include "backends/gpu/kernels/project_coarse.h"
#include "backends/gpu/kernels/project_decode.h"

#define OCHRE_COARSE_KERNEL(kind, name, nibbles)                            \
  KERNEL(kind##_##name##_experiments, PromptArguments, common_threads, 1) { \
    project_coarse<LayoutId::name, nibbles>(arguments);                     \
  }

#define OCHRE_EXPERIMENTS_KERNELS()                                                \
  OCHRE_COARSE_KERNEL(nibbles, int4_g32, true)                                     \
  OCHRE_COARSE_KERNEL(bytes, int1_g128, false)                                     \
  OCHRE_COARSE_KERNEL(bytes, int2_g64, false)                                      \
  OCHRE_COARSE_KERNEL(bytes, int2_g128, false)                                     \
  OCHRE_COARSE_KERNEL(bytes, int4_g32, false)                                      \
  OCHRE_COARSE_KERNEL(bytes, int8_g32, false)                                      \
  KERNEL(dot2_f16_experiments, DecodeArguments, 2 * most_strands * band_rows, 1) { \
    if constexpr (has_dot2) project_dot<LayoutId::f16, true>(arguments);           \
  }
