#pragma once

// The entry points of one padded head size's code object.
#include "backends/gpu/kernels/attend_decode.h"
#include "backends/gpu/kernels/attend_prompt.h"

#define OCHRE_HEAD_KERNELS(size)                                                            \
  KERNEL(rotate_head##size, AttendArguments, common_threads, 1) {                           \
    rotate<size>(arguments);                                                                \
  }                                                                                         \
  KERNEL(attend_prompt_head##size, AttendArguments, common_threads, 1) {                    \
    attend_prompt<size>(arguments);                                                         \
  }                                                                                         \
  KERNEL(attend_decode_head##size, AttendArguments, common_threads, (size) > 128 ? 1 : 2) { \
    attend_decode<size>(arguments);                                                         \
  }
