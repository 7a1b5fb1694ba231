#pragma once

#include "backends/gpu/backend.h"

namespace ochre::gpu {

// Bytes a second that a kernel reads from the card's memory, by the card's own timer. It takes tens of milliseconds,
// and up to 1 GiB. Wrong sums are a DeviceError. Too little free memory to get past the card's caches is an Error.
double measure_bandwidth(const Gpu& gpu);

}  // namespace ochre::gpu
