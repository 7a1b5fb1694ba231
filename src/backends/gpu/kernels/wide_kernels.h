#pragma once

// The entry points for wide and latent heads.
#include "backends/gpu/kernels/attend_wide.h"

#define OCHRE_WIDE_KERNELS()                                \
  KERNEL(rotate_wide, AttendArguments, common_threads, 1) { \
    rotate<widest_key>(arguments);                          \
  }                                                         \
  KERNEL(attend_wide, AttendArguments, common_threads, 2) { \
    attend_in_chunks(arguments);                            \
  }
