#include "backends/vulkan/adapters.h"

#include <algorithm>
#include <format>
#include <set>

#include "system/fields.h"
#include "system/runtimes.h"

namespace ochre::vulkan {
namespace {

constexpr uint32_t amd_vendor = 0x1002;

std::set<std::string> extensions_of(VkPhysicalDevice handle) {
  std::set<std::string> names;
  for (const VkExtensionProperties& each : listed<VkExtensionProperties>([&](uint32_t* count, auto items) {
         api().vkEnumerateDeviceExtensionProperties(handle, nullptr, count, items);
       })) {
    names.insert(each.extensionName);
  }
  return names;
}

// The side of a square product of halves into floats that suits the shaders, or zero.
int tile_of(VkPhysicalDevice handle, int subgroup_size) {
  const uint32_t side = subgroup_size == 8 ? 8 : 16;
  const auto shapes = listed<VkCooperativeMatrixPropertiesKHR>(
      [&](uint32_t* count, auto items) {
        api().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(handle, count, items);
      },
      {.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR, .scope = VK_SCOPE_DEVICE_KHR});
  const auto suits = [&](const VkCooperativeMatrixPropertiesKHR& shape) {
    return shape.MSize == side && shape.NSize == side && shape.KSize == side && shape.scope == VK_SCOPE_SUBGROUP_KHR &&
           shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
           shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == VK_COMPONENT_TYPE_FLOAT32_KHR;
  };
  return subgroup_size != 16 && std::ranges::any_of(shapes, suits) ? static_cast<int>(side) : 0;
}

// A queue without graphics leaves the desktop's own free.
bool choose_queue(Adapter& adapter) {
  const auto families = listed<VkQueueFamilyProperties>([&](uint32_t* count, auto items) {
    api().vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, count, items);
  });
  const auto merit = [](const VkQueueFamilyProperties& family) {
    if ((family.queueFlags & VK_QUEUE_COMPUTE_BIT) == 0 || family.timestampValidBits == 0) return 0;
    return (family.queueFlags & VK_QUEUE_GRAPHICS_BIT) == 0 ? 2 : 1;
  };
  const auto best = std::ranges::max_element(families, {}, merit);
  if (best == families.end() || merit(*best) == 0) return false;
  adapter.queue_family = best - families.begin();
  adapter.timer_bits = best->timestampValidBits;
  return true;
}

void describe_memory(Adapter& adapter) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  api().vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  adapter.memory = memory.memoryProperties;
  const std::span heaps(adapter.memory.memoryHeaps, adapter.memory.memoryHeapCount);
  const auto best = std::ranges::max_element(heaps, {}, [](const VkMemoryHeap& heap) {
    return std::pair(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT, heap.size);
  });
  adapter.heap = best - heaps.begin();
  adapter.gpu.memory_bytes = best->size;
}

void describe_features(Adapter& adapter, const std::set<std::string>& extensions) {
  VkPhysicalDeviceVulkan13Properties properties13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties properties12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES,
                                                  .pNext = &properties13,
                                                  .driverID = VK_DRIVER_ID_MAX_ENUM};
  VkPhysicalDeviceVulkan11Properties properties11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES,
                                                  &properties12};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &properties11};
  api().vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceVulkan12Features features12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  if (extensions.contains(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) features12.pNext = &matrices;
  VkPhysicalDeviceVulkan11Features features11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &features12};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &features11};
  api().vkGetPhysicalDeviceFeatures2(adapter.handle, &features);

  if (adapter.gpu.pci_address.empty() && properties11.deviceLUIDValid)
    adapter.gpu.pci_address = system::pci_address_of_luid(properties11.deviceLUID);
  adapter.driver = without_controls(properties12.driverName);
  const uint32_t least = properties13.minSubgroupSize;
  const uint32_t most = properties13.maxSubgroupSize;
  Features& found = adapter.features;
  found.subgroup_size = static_cast<int>(std::clamp(32U, least, most));
  found.sets_subgroup_size = least < most;
  found.is_lavapipe = properties12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  // Lavapipe runs the loads of a loop once more after its end.
  adapter.slack_bytes = found.is_lavapipe ? 1024 : 0;
  adapter.largest_allocation =
      std::min(properties11.maxMemoryAllocationSize, properties13.maxBufferSize) - adapter.slack_bytes;
  // Lavapipe has no faster way, and runs the instruction so that it can be tested.
  found.integer_dot = properties13.integerDotProduct4x8BitPackedSignedAccelerated || found.is_lavapipe;
  found.is_radeon = adapter.properties.vendorID == amd_vendor;
  if (matrices.cooperativeMatrix && features12.shaderFloat16 && properties12.shaderRoundingModeRTEFloat16)
    found.tile = tile_of(adapter.handle, found.subgroup_size);

  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  constexpr VkSubgroupFeatureFlags operations =
      VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT;
  const std::pair<bool, const char*> needs[] = {
      {features.features.shaderInt64, "64-bit integers"},
      {features11.storageBuffer16BitAccess, "16-bit storage"},
      {features12.scalarBlockLayout, "scalar block layout"},
      {properties12.shaderSignedZeroInfNanPreserveFloat32, "floats that keep a NaN"},
      {(properties11.subgroupSupportedOperations & operations) == operations, "subgroup arithmetic and shuffles"},
      {found.subgroup_size >= 8 && found.subgroup_size <= 64, "subgroups of 8 to 64"},
      {least == most || (properties13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0,
       "a fixed size of subgroup"},
      {limits.maxPushConstantsSize >= pushed_bytes, "256 bytes of push constants"},
      {limits.maxComputeSharedMemorySize >= 32768, "32 KiB of shared memory"},
      {std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]) >= 1024,
       "workgroups of 1,024"},
      {choose_queue(adapter), "a compute queue with a timer"}};
  for (const auto& [is_met, need] : needs) {
    if (!is_met) adapter.lack += std::format("{}{}", adapter.lack.empty() ? "" : ", ", need);
  }
}

Adapter describe(VkPhysicalDevice handle) {
  const std::set<std::string> extensions = extensions_of(handle);
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  if (extensions.contains(VK_EXT_PCI_BUS_INFO_EXTENSION_NAME)) properties.pNext = &bus;
  api().vkGetPhysicalDeviceProperties2(handle, &properties);

  Adapter adapter{.handle = handle,
                  .properties = properties.properties,
                  .has_budget = extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)};
  gpu::Gpu& gpu = adapter.gpu;
  gpu.description = without_controls(adapter.properties.deviceName);
  gpu.driver_version = static_cast<int>(adapter.properties.driverVersion);
  gpu.integrated = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  gpu.is_software = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (gpu.is_software) gpu.description += ", in software";
  if (properties.pNext != nullptr)
    gpu.pci_address =
        std::format("{:04x}:{:02x}:{:02x}.{:x}", bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
  describe_memory(adapter);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_3) {
    adapter.lack = "Vulkan 1.3";
  } else {
    describe_features(adapter, extensions);
    gpu.target = adapter.target_on(gpu::Route::native);
  }
  return adapter;
}

std::vector<Adapter> find_adapters() {
  std::vector<Adapter> found;
  for (VkPhysicalDevice handle : listed<VkPhysicalDevice>(
           [](uint32_t* count, auto items) { api().vkEnumeratePhysicalDevices(api().instance, count, items); })) {
    found.push_back(describe(handle));
  }
  std::ranges::stable_partition(found, [](const Adapter& adapter) { return !adapter.gpu.is_software; });
  for (int ordinal = 0; Adapter& adapter : found) {
    adapter.gpu.name = std::format("Vulkan{}", ordinal);
    adapter.gpu.ordinal = ordinal++;
  }
  return found;
}

}  // namespace

Features Adapter::features_on(gpu::Route route) const {
  Features used = features;
  if (route == gpu::Route::portable) {
    used.integer_dot = false;
    used.tile = 0;
  }
  return used;
}

std::string Adapter::target_on(gpu::Route route) const {
  const Features used = features_on(route);
  return std::format("{} ({}subgroups of {}, {}integer dot, {}cooperative matrices{})", driver,
                     used.sets_subgroup_size ? "chosen " : "", used.subgroup_size, used.integer_dot ? "" : "no ",
                     used.tile > 0 ? "" : "no ", route == gpu::Route::portable ? ", portable" : "");
}

const std::vector<Adapter>& adapters() {
  static const auto& all = *new std::vector(find_adapters());
  return all;
}

}  // namespace ochre::vulkan
