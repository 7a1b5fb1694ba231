#define HWY_BASELINE_TARGETS HWY_AVX3_DL
#include "backends/cpu/kernels/table.h"

constinit const ochre::cpu::Kernels ochre::cpu::avx512_vnni_kernels = HWY_NAMESPACE::kernel_table("avx512-vnni");
