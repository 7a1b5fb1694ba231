#pragma once

#include "backends/gpu/backend.h"

namespace ochre {

// The first time that a card, its driver and this build meet a plan's kernels, checks them against the reference, and
// remembers the verdict. Returns `wanted` if they are right, or else says so and returns the portable route. If that is
// wrong too, it throws an Error.
gpu::Route proven_route(const gpu::Gpu& gpu, gpu::Route wanted, const Plan& plan, ThreadPool& pool);

// Where `ochre tune` keeps its choices for a card. `subject` is the name of a route, or "backend".
Path tuning_path(const gpu::Gpu& gpu, std::string_view subject);
// The built-in geometry, under those choices. Null for Vulkan, which has none.
std::shared_ptr<gpu::Geometry> tuned_geometry(const gpu::Gpu& gpu, gpu::Route route);

}  // namespace ochre
