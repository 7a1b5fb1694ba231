#define HWY_BASELINE_TARGETS HWY_SSE2
#include "backends/cpu/kernels/table.h"

constinit const ochre::cpu::Kernels ochre::cpu::baseline_kernels = HWY_NAMESPACE::kernel_table("baseline");
