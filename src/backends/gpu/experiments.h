#pragma once

// Routes that trade accuracy or simplicity for a speed that nobody has yet shown. Each replaces one product of the
// native route, for a few layouts and never for experts, by a kernel in the module `experiments`.
#include <string>

#include "backends/device/gpu.h"
#include "plan/checks.h"
#include "weights/layout.h"

namespace ochre::gpu {

// The name of the kernel that replaces the usual one, or nothing.
std::string experimental_kernel(Route route, LayoutId layout, Phase phase);

// Throws an Error if the route is an experiment that this card cannot run. A null card is the CPU.
void require_hardware(const Gpu* gpu, Route route);
// Says how many of the plan's matrices an experiment takes.
void announce_experiment(Route route, const Plan& plan);
// Holds each of its kernels to the reference. `checks` must make back ends on that route.
void check_experiment(Route route, Checks& checks);

}  // namespace ochre::gpu
