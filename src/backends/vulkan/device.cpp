#include "backends/vulkan/device.h"

#include <bit>
#include <utility>

#include "backends/vulkan/backend.h"
#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace ochre::vulkan {
namespace {

Path cache_path(const Adapter& adapter) {
  return state_folder() / "pipelines" /
         std::format("{:04x}-{:04x}.bin", adapter.properties.vendorID, adapter.properties.deviceID);
}

// The file is this line, and then the driver's data. Drivers trust that data, so any other line means an empty cache.
std::string cache_heading(const Adapter& adapter, std::string_view data) {
  return std::format("ochre-pipelines 1 {:x} {:x} {:x}\n", adapter.properties.driverVersion, shader_fingerprint(),
                     std::hash<std::string_view>()(data));
}

std::string stored_pipelines(const Adapter& adapter) {
  try {
    const std::string stored = read_file(cache_path(adapter));
    std::string data = stored.substr(stored.find('\n') + 1);
    return stored.starts_with(cache_heading(adapter, data)) ? data : "";
  } catch (const Error&) {
    return "";
  }
}

VkDevice open(const Adapter& adapter) {
  const bool has_tiles = adapter.features.tile > 0;
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = true};
  VkPhysicalDeviceVulkan13Features features13{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                              .pNext = has_tiles ? &matrices : nullptr,
                                              .subgroupSizeControl = true,
                                              .computeFullSubgroups = true,
                                              .shaderIntegerDotProduct = true,
                                              .maintenance4 = true};
  VkPhysicalDeviceVulkan12Features features12{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                              .pNext = &features13,
                                              .shaderFloat16 = has_tiles,
                                              .scalarBlockLayout = true,
                                              .bufferDeviceAddress = true,
                                              .vulkanMemoryModel = true,
                                              .vulkanMemoryModelDeviceScope = true};
  VkPhysicalDeviceVulkan11Features features11{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                              .pNext = &features12,
                                              .storageBuffer16BitAccess = true};
  const VkPhysicalDeviceFeatures features{.shaderInt64 = true};
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const char* extension = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features11,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queue,
                                  .enabledExtensionCount = has_tiles,
                                  .ppEnabledExtensionNames = &extension,
                                  .pEnabledFeatures = &features};
  VkDevice device = nullptr;
  check(api().vkCreateDevice(adapter.handle, &wanted, nullptr, &device), adapter.gpu.name, "open the device");
  return device;
}

}  // namespace

Device& Device::of(const gpu::Gpu& gpu) {
  static std::mutex mutex;
  static auto& devices = *new std::map<int, Device*>;
  const std::scoped_lock lock(mutex);
  Device*& device = devices[gpu.ordinal];
  if (device == nullptr) device = new Device(adapters().at(gpu.ordinal));
  return *device;
}

Device::Device(const Adapter& adapter) : adapter_(adapter), handle_(open(adapter)) {
  api().vkGetDeviceQueue(handle_, adapter.queue_family, 0, &queue_);
  const VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, pushed_bytes};
  const VkPipelineLayoutCreateInfo layout{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                          .pushConstantRangeCount = 1,
                                          .pPushConstantRanges = &range};
  check(api().vkCreatePipelineLayout(handle_, &layout, nullptr, &layout_), "describe the shaders' arguments");
  const std::string stored = stored_pipelines(adapter);
  kept_bytes_ = stored.size();
  const VkPipelineCacheCreateInfo cache{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                        .initialDataSize = stored.size(),
                                        .pInitialData = stored.data()};
  check(api().vkCreatePipelineCache(handle_, &cache, nullptr, &cache_), "make a cache of pipelines");
}

// Types are listed from the plainest on. The host reads its own memory, and that is slow unless it is cached.
uint32_t Device::memory_type(uint32_t allowed, bool on_host) const {
  constexpr VkMemoryPropertyFlags mapped = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  for (const VkMemoryPropertyFlags wanted : {mapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, mapped}) {
    for (uint32_t index = 0; index < adapter_.memory.memoryTypeCount; ++index) {
      const VkMemoryType& type = adapter_.memory.memoryTypes[index];
      const bool suits = on_host ? (type.propertyFlags & wanted) == wanted : type.heapIndex == adapter_.heap;
      if ((allowed >> index & 1) != 0 && suits) return index;
    }
  }
  return std::countr_zero(allowed);
}

Buffer Device::allocate(uint64_t bytes, bool on_host) const {
  if (bytes > adapter_.largest_allocation) {
    throw Error("{} allows {} in one allocation, and a batch needs {}; lower -ub", adapter_.gpu.name,
                byte_count(adapter_.largest_allocation), byte_count(bytes));
  }
  const std::string action = std::format("reserve {} (lower -c or -ngl)", byte_count(bytes));
  const VkBufferCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                  .size = bytes + adapter_.slack_bytes,
                                  .usage = VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                                           VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                           VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  Buffer buffer{.bytes = bytes};
  check(api().vkCreateBuffer(handle_, &wanted, nullptr, &buffer.handle), action);
  VkMemoryRequirements needs;
  api().vkGetBufferMemoryRequirements(handle_, buffer.handle, &needs);
  const VkMemoryAllocateFlagsInfo flags{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                        .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo memory{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size,
                                    memory_type(needs.memoryTypeBits, on_host)};
  void* host = nullptr;
  VkResult result = api().vkAllocateMemory(handle_, &memory, nullptr, &buffer.memory);
  if (result != VK_SUCCESS) buffer.memory = nullptr;
  if (result == VK_SUCCESS) result = api().vkBindBufferMemory(handle_, buffer.handle, buffer.memory, 0);
  if (result == VK_SUCCESS && on_host) result = api().vkMapMemory(handle_, buffer.memory, 0, VK_WHOLE_SIZE, 0, &host);
  if (result != VK_SUCCESS) release(buffer);
  check(result, action);
  const VkBufferDeviceAddressInfo which{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = buffer.handle};
  buffer.address = std::bit_cast<std::byte*>(api().vkGetBufferDeviceAddress(handle_, &which));
  buffer.host = static_cast<std::byte*>(host);
  return buffer;
}

void Device::release(const Buffer& buffer) const {
  api().vkDestroyBuffer(handle_, buffer.handle, nullptr);
  api().vkFreeMemory(handle_, buffer.memory, nullptr);
}

void Device::submit(std::span<const VkCommandBuffer> commands, VkFence fence) {
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(commands.size()),
                          .pCommandBuffers = commands.data()};
  const std::scoped_lock lock(queue_mutex_);
  check(api().vkQueueSubmit(queue_, 1, &work, fence), "take its work");
}

VkPipeline Device::pipeline(const Kernel& kernel, gpu::Route route) {
  const std::scoped_lock lock(pipeline_mutex_);
  if (const auto found = pipelines_[route].find(kernel); found != pipelines_[route].end()) return found->second;

  const Features features = adapter_.features_on(route);
  std::vector<int> values = {kernel.threads, features.subgroup_size, features.integer_dot, features.tile,
                             features.is_lavapipe};
  values.insert(values.end(), kernel.constants.begin(), kernel.constants.end());
  std::vector<VkSpecializationMapEntry> entries(values.size());
  for (uint32_t id = 0; id < entries.size(); ++id) entries[id] = {id, id * 4, 4};
  const VkSpecializationInfo constants{static_cast<uint32_t>(entries.size()), entries.data(), 4 * values.size(),
                                       values.data()};
  const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(features.subgroup_size)};
  const std::span<const uint32_t> words = shaders().at(kernel.shader);
  const VkShaderModuleCreateInfo code{
      .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = words.size_bytes(), .pCode = words.data()};
  VkComputePipelineCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                     .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                               .pNext = features.sets_subgroup_size ? &subgroups : nullptr,
                                               .flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT,
                                               .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                               .pName = "main",
                                               .pSpecializationInfo = &constants},
                                     .layout = layout_};
  const std::string action = std::format("compile the shader {}", kernel.shader);
  check(api().vkCreateShaderModule(handle_, &code, nullptr, &wanted.stage.module), action);
  VkPipeline made = nullptr;
  const VkResult result = api().vkCreateComputePipelines(handle_, cache_, 1, &wanted, nullptr, &made);
  api().vkDestroyShaderModule(handle_, wanted.stage.module, nullptr);
  check(result, action);
  has_new_pipelines_ = true;
  return pipelines_[route][kernel] = made;
}

void Device::keep_pipelines() {
  const std::scoped_lock lock(pipeline_mutex_);
  if (!std::exchange(has_new_pipelines_, false) || !can_keep_pipelines_) return;
  try {
    size_t bytes = 0;
    check(api().vkGetPipelineCacheData(handle_, cache_, &bytes, nullptr), "measure its pipelines");
    if (std::exchange(kept_bytes_, bytes) == bytes) return;  // they all came from the cache
    std::string data(bytes, 0);
    check(api().vkGetPipelineCacheData(handle_, cache_, &bytes, data.data()), "give its pipelines");
    data.resize(bytes);
    std::filesystem::create_directories(cache_path(adapter_).parent_path());
    write_file(cache_path(adapter_), cache_heading(adapter_, data) + data);
  } catch (const std::runtime_error& error) {
    can_keep_pipelines_ = false;
    log("warning: shaders may be compiled at every start, since they cannot be kept: {}", error.what());
  }
}

}  // namespace ochre::vulkan
