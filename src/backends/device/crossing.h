#pragma once

#include <memory>
#include <span>

#include "backends/device/gpu.h"
#include "backends/device/queue.h"

namespace ochre::gpu {

// Hidden rows go from one card to the next through the host's pinned memory. This sends a pattern of `bytes` along that
// path, and throws a DeviceError that names the first card from which it comes back changed.
void check_crossing(std::span<const Gpu> gpus, size_t bytes,
                    const std::function<std::unique_ptr<Queue>(const Gpu&)>& open);

}  // namespace ochre::gpu
