#include "backends/vulkan/backend.h"

#include <algorithm>

#include "backends/vulkan/dispatches.h"
#include "base/log.h"
#include "system/fields.h"

namespace ochre::vulkan {

Survey survey() {
  Survey found;
  try {
    for (const Adapter& adapter : adapters()) found.devices.push_back({adapter.gpu, adapter.lack});
    if (found.devices.empty()) found.fault = "Vulkan lists no device";
  } catch (const Error& error) {
    found.fault = without_controls(error.what());
  }
  return found;
}

gpu::Budget budget(const gpu::Gpu& gpu) {
  const Adapter& adapter = adapters().at(gpu.ordinal);
  if (!adapter.has_budget) return {gpu.memory_bytes, gpu.memory_bytes};
  VkPhysicalDeviceMemoryBudgetPropertiesEXT heaps{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &heaps};
  api().vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  const uint64_t allowed = heaps.heapBudget[adapter.heap];
  return {allowed - std::min(allowed, heaps.heapUsage[adapter.heap]), gpu.memory_bytes};
}

std::string version_text(const gpu::Gpu& gpu) {
  const uint32_t version = adapters().at(gpu.ordinal).properties.apiVersion;
  return std::format("Vulkan {}.{}", VK_API_VERSION_MAJOR(version), VK_API_VERSION_MINOR(version));
}

uint64_t shader_fingerprint() {
  uint64_t mixed = 0;
  for (const auto& [name, words] : shaders()) {
    mixed =
        mixed * 31 + std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), words.size_bytes()});
  }
  return mixed;
}

std::unique_ptr<Backend> make_backend(const gpu::Gpu& gpu, const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      const Options& options) {
  auto host_experts = plan.has_host_experts() ? options.make_host_experts(plan, pool) : nullptr;
  auto stream = std::make_unique<Stream>(gpu, options.route);
  const auto make_launcher = [&, &stream = *stream](const gpu::Resident& resident, const gpu::Scratch& scratch,
                                                    const HostExperts* host) {
    return std::make_unique<Dispatches>(
        Dispatches::Context{plan, resident, scratch, stream, host, pool, capacity.pages});
  };
  return gpu::make_backend({std::move(host_experts), std::move(stream), make_launcher, options.graphs}, plan, capacity,
                           pool);
}

double measure_bandwidth(const gpu::Gpu& gpu) {
  constexpr uint64_t least_bytes = 256 << 20;  // twice the largest cache of a Radeon
  constexpr double warming_seconds = 0.03;     // an idle card's memory clock takes a while to rise
  constexpr uint8_t fill = 0x5B;
  Stream stream(gpu, gpu::Route::native);
  const uint64_t available = budget(gpu).free;
  const uint64_t wanted = std::min<uint64_t>(gpu.is_software ? 1 << 24 : 1 << 30, stream.largest_allocation());
  const auto groups = static_cast<int>(std::min(wanted, available / 4 * 3) / summed_bytes);
  const uint64_t bytes = uint64_t{summed_bytes} * groups;
  if (bytes < std::min(least_bytes, wanted / 2)) {
    throw Error("{} has only {} free, too little to measure its bandwidth; `ochre monitor` shows what holds the rest",
                gpu.name, byte_count(available));
  }
  auto* sums = stream.allocate<uint32_t>(groups, 0);
  const SumArguments arguments{stream.allocate<std::byte>(bytes, fill), sums};
  double best = INFINITY;
  uint32_t passes = 0;
  for (; passes < 2 || (passes < 200 && stream.timed_seconds() < warming_seconds); ++passes) {
    const double before = stream.timed_seconds();
    stream.timed([&] { stream.dispatch({"sum", 256}, {1, groups, {1.0 * bytes}}, arguments); });
    stream.wait();
    best = std::min(best, stream.timed_seconds() - before);
  }
  const std::span<uint32_t> found = stream.allocate_pinned<uint32_t>(groups);
  stream.download(found, sums);
  stream.wait();
  if (std::ranges::count(found, passes * fill * 0x01010101U * (summed_bytes / 4)) != groups)
    throw DeviceError("{} read other values from its memory than it wrote", gpu.name);
  if (best <= 0) throw DeviceError("the timer of {} does not advance", gpu.name);
  return bytes / best;
}

}  // namespace ochre::vulkan
