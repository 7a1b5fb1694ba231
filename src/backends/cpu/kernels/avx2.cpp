#define HWY_BASELINE_TARGETS HWY_AVX2
#include "backends/cpu/kernels/table.h"

constinit const ochre::cpu::Kernels ochre::cpu::avx2_kernels = HWY_NAMESPACE::kernel_table("avx2");
