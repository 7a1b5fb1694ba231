#define HWY_BASELINE_TARGETS HWY_AVX3
#include "backends/cpu/kernels/table.h"

constinit const ochre::cpu::Kernels ochre::cpu::avx512_kernels = HWY_NAMESPACE::kernel_table("avx512");
