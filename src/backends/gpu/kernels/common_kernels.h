#pragma once

// The entry points that depend on neither a layout nor a head size.
#include "backends/gpu/kernels/delta_net.h"
#include "backends/gpu/kernels/hadamard.h"
#include "backends/gpu/kernels/merge.h"
#include "backends/gpu/kernels/narrow.h"
#include "backends/gpu/kernels/route.h"
#include "backends/gpu/kernels/sample.h"

#define OCHRE_COMMON_KERNELS()                                       \
  KERNEL(stage_common, StageArguments, common_threads, 1) {          \
    stage_buffer(arguments);                                         \
  }                                                                  \
  KERNEL(narrow_common, NarrowArguments, common_threads, 1) {        \
    narrow(arguments);                                               \
  }                                                                  \
  KERNEL(blend_common, BlendArguments, common_threads, 1) {          \
    blend(arguments);                                                \
  }                                                                  \
  KERNEL(hadamard_common, HadamardArguments, common_threads, 1) {    \
    hadamard(arguments);                                             \
  }                                                                  \
  KERNEL(route_common, RouteArguments, common_threads, 1) {          \
    route(arguments);                                                \
  }                                                                  \
  KERNEL(members_common, MemberArguments, common_threads, 1) {       \
    list_members(arguments);                                         \
  }                                                                  \
  KERNEL(mix_common, MixArguments, common_threads, 1) {              \
    mix(arguments);                                                  \
  }                                                                  \
  KERNEL(delta_common, DeltaArguments, delta_threads, 1) {           \
    delta_net(arguments);                                            \
  }                                                                  \
  KERNEL(gate_common, AttendArguments, common_threads, 1) {          \
    gate_output(arguments);                                          \
  }                                                                  \
  KERNEL(merge_common, AttendArguments, common_threads, 1) {         \
    merge_splits(arguments);                                         \
  }                                                                  \
  KERNEL(merge_columns_common, AttendArguments, common_threads, 1) { \
    merge_columns(arguments);                                        \
  }                                                                  \
  KERNEL(copy_common, CopyArguments, common_threads, 1) {            \
    copy_words(arguments);                                           \
  }                                                                  \
  KERNEL(mask_common, SampleArguments, common_threads, 1) {          \
    mask_logits(arguments);                                          \
  }                                                                  \
  KERNEL(sample_common, SampleArguments, sample_threads, 1) {        \
    sample_tokens(arguments);                                        \
  }
