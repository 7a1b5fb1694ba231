// The probes of memory, compiled for the host as in kernels.cpp.
#include "backends/gpu/double/builtins.h"
// The builtins come first.
#include "backends/gpu/kernels/probe_kernels.h"

namespace ochre::gpu {

OCHRE_PROBE_KERNELS()

}  // namespace ochre::gpu
