// One code object. The build names its header in OCHRE_MODULE_HEADER and its entry points in OCHRE_MODULE_KERNELS.
// Each entry point's name ends in the name of its module.
#include OCHRE_MODULE_HEADER

namespace ochre::gpu {

OCHRE_MODULE_KERNELS

}  // namespace ochre::gpu
