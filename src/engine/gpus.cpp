#include "engine/gpus.h"

#include "backends/gpu/bandwidth.h"
#include "backends/gpu/code_objects.h"
#include "backends/gpu/stream.h"
#include "backends/vulkan/backend.h"
#include "backends/vulkan/stream.h"

namespace ochre {

gpu::Budget budget_of(const gpu::Gpu& gpu) {
  return gpu.is_vulkan() ? vulkan::budget(gpu) : gpu::budget(gpu);
}

uint64_t free_memory_of(const gpu::Gpu& gpu) {
  return gpu.is_vulkan() ? vulkan::budget(gpu).free : gpu::free_memory(gpu);
}

double bandwidth_of(const gpu::Gpu& gpu) {
  return gpu.is_vulkan() ? vulkan::measure_bandwidth(gpu) : gpu::measure_bandwidth(gpu);
}

uint64_t fingerprint_of(const gpu::Gpu& gpu, gpu::Route route) {
  return gpu.is_vulkan() ? vulkan::shader_fingerprint() : gpu::code_fingerprint(gpu, route);
}

bool has_portable_route(const gpu::Gpu& gpu) {
  return gpu.is_vulkan() || !gpu::find_code_target(gpu.target, gpu::Route::portable).empty();
}

std::unique_ptr<gpu::Queue> open_queue(const gpu::Gpu& gpu, gpu::Route route) {
  if (gpu.is_vulkan()) return std::make_unique<vulkan::Stream>(gpu, route);
  return std::make_unique<gpu::Stream>(gpu, route);
}

std::unique_ptr<Backend> make_gpu_backend(const gpu::Gpu& gpu, const Plan& plan, const Capacity& capacity,
                                          ThreadPool& pool, const gpu::Options& options) {
  if (!gpu.is_vulkan()) return gpu::make_backend(gpu, plan, capacity, pool, options);
  return vulkan::make_backend(gpu, plan, capacity, pool, {options.route, options.graphs, options.make_host_experts});
}

}  // namespace ochre
