// Every kernel, compiled for the host as one family. The build defines that family's target macro, and its layouts.
#include "backends/gpu/double/builtins.h"
// The builtins come first.
#include "backends/gpu/arch/arch.h"

#define OCHRE_TEXT(number) #number
#define OCHRE_PLACE(line) __FILE_NAME__ ":" OCHRE_TEXT(line)
#define barrier() \
  (ochre::test::is_broken(OCHRE_PLACE(__LINE__)) ? void() : ochre::test::lane_barrier(OCHRE_PLACE(__LINE__)))
// On a card, `run_barrier` holds the whole wave too.
#define wave_barrier() ochre::gpu::meet_wave()

#include "backends/gpu/kernels/common_kernels.h"
#include "backends/gpu/kernels/experiments_kernels.h"
#include "backends/gpu/kernels/head_kernels.h"
#include "backends/gpu/kernels/layout_kernels.h"
#include "backends/gpu/kernels/wide_kernels.h"

namespace ochre::gpu {

OCHRE_COMMON_KERNELS()
OCHRE_HEAD_KERNELS(64)
OCHRE_HEAD_KERNELS(128)
OCHRE_HEAD_KERNELS(256)
OCHRE_WIDE_KERNELS()
OCHRE_EXPERIMENTS_KERNELS()
OCHRE_DOUBLE_KERNELS

}  // namespace ochre::gpu
