#pragma once

// A card through whichever back end its `Gpu` belongs to.
#include "backends/device/queue.h"
#include "backends/gpu/backend.h"

namespace ochre {

gpu::Budget budget_of(const gpu::Gpu& gpu);
// By the driver's own count.
uint64_t free_memory_of(const gpu::Gpu& gpu);
// Bytes a second. Wrong results are a DeviceError, and too little free memory is an Error.
double bandwidth_of(const gpu::Gpu& gpu);
// Changes whenever the kernels that would run do. Throws an Error that names the chip if there are none.
uint64_t fingerprint_of(const gpu::Gpu& gpu, gpu::Route route);
bool has_portable_route(const gpu::Gpu& gpu);

std::unique_ptr<gpu::Queue> open_queue(const gpu::Gpu& gpu, gpu::Route route);
std::unique_ptr<Backend> make_gpu_backend(const gpu::Gpu& gpu, const Plan& plan, const Capacity& capacity,
                                          ThreadPool& pool, const gpu::Options& options);

}  // namespace ochre
