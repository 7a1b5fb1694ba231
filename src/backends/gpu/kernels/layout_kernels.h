#pragma once

// The entry points of one layout's code object.
#include "backends/gpu/kernels/embed.h"
#include "backends/gpu/kernels/fetch.h"
#include "backends/gpu/kernels/project_few.h"
#include "backends/gpu/kernels/project_prompt.h"
#include "backends/gpu/kernels/project_thin.h"
#include "backends/gpu/kernels/project_tile.h"

#define OCHRE_LAYOUT_KERNELS(name, ...)                                                              \
  KERNEL(embed_##name, EmbedArguments, common_threads, 1) {                                          \
    embed<LayoutId::name>(arguments);                                                                \
  }                                                                                                  \
  KERNEL(fetch_##name, FetchArguments, common_threads, 1) {                                          \
    fetch_experts<LayoutId::name>(arguments);                                                        \
  }                                                                                                  \
  KERNEL(project_dot_##name, DecodeArguments, 2 * most_strands * band_rows, 1) {                     \
    project_dot<LayoutId::name>(arguments);                                                          \
  }                                                                                                  \
  KERNEL(project_few_##name, DecodeArguments, most_strands* band_rows, few_groups(LayoutId::name)) { \
    project_few<LayoutId::name>(arguments);                                                          \
  }                                                                                                  \
  KERNEL(project_tile_##name, DecodeArguments, most_strands* band_rows, 1) {                         \
    project_tile<LayoutId::name>(arguments);                                                         \
  }                                                                                                  \
  KERNEL(project_thin_##name, DecodeArguments, common_threads, 1) {                                  \
    project_thin<LayoutId::name>(arguments);                                                         \
  }                                                                                                  \
  KERNEL(project_prompt_##name, PromptArguments, common_threads, 2) {                                \
    project_prompt<LayoutId::name>(arguments);                                                       \
  }
