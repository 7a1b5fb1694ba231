// Stands between the program and the real loader, VULKAN_DOUBLE_LOADER, and changes what these variables ask for:
//   VULKAN_DOUBLE_BUS      the device is a discrete card on this PCI bus
//   VULKAN_DOUBLE_MIB      the largest allocation
//   VULKAN_DOUBLE_LOST_IF  the device is lost once this file exists
//   VULKAN_DOUBLE_BREAK    "barriers" drops them, "tiles" skips the products on cooperative matrices, and "limits"
//                          leaves 128 bytes of push constants
#define VK_NO_PROTOTYPES
#include <dlfcn.h>
#include <vulkan/vulkan_core.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace {

std::string setting(const std::string& name) {
  const char* value = std::getenv(("VULKAN_DOUBLE_" + name).c_str());
  return value != nullptr ? value : "";
}

std::map<std::string, PFN_vkVoidFunction> originals;
#define ORIGINAL(name) reinterpret_cast<PFN_##name>(originals.at(#name))

int submissions = 0;
std::set<VkPipeline> skipped_pipelines;
bool module_has_tiles = false;
bool skips = false;

VkDeviceSize largest_allocation() {
  return setting("MIB").empty() ? VkDeviceSize{1} << 31 : std::stoull(setting("MIB")) << 20;
}

VkResult list_extensions(VkPhysicalDevice device, const char* layer, uint32_t* count, VkExtensionProperties* items) {
  const VkResult result = ORIGINAL(vkEnumerateDeviceExtensionProperties)(device, layer, count, items);
  if (setting("BUS").empty()) return result;
  if (items != nullptr) items[*count] = {VK_EXT_PCI_BUS_INFO_EXTENSION_NAME, 2};
  ++*count;
  return result;
}

void describe(VkPhysicalDevice device, VkPhysicalDeviceProperties2* all) {
  auto* first = static_cast<VkBaseOutStructure*>(all->pNext);
  if (first != nullptr && first->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT) {
    static_cast<VkPhysicalDevicePCIBusInfoPropertiesEXT*>(all->pNext)->pciBus = std::stoi(setting("BUS"));
    all->pNext = nullptr;
  }
  ORIGINAL(vkGetPhysicalDeviceProperties2)(device, all);
  all->pNext = first;
  if (first != nullptr && first->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
    static_cast<VkPhysicalDeviceVulkan11Properties*>(all->pNext)->maxMemoryAllocationSize = largest_allocation();
  if (!setting("BUS").empty()) all->properties.deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
  if (setting("BREAK") == "limits") all->properties.limits.maxPushConstantsSize = 128;
}

VkResult allocate(VkDevice device, const VkMemoryAllocateInfo* wanted, const VkAllocationCallbacks* callbacks,
                  VkDeviceMemory* memory) {
  if (wanted->allocationSize > largest_allocation()) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
  return ORIGINAL(vkAllocateMemory)(device, wanted, callbacks, memory);
}

VkResult submit(VkQueue queue, uint32_t count, const VkSubmitInfo* work, VkFence fence) {
  if (std::filesystem::exists(setting("LOST_IF"))) return VK_ERROR_DEVICE_LOST;
  ++submissions;
  return ORIGINAL(vkQueueSubmit)(queue, count, work, fence);
}

VkResult create_module(VkDevice device, const VkShaderModuleCreateInfo* wanted, const VkAllocationCallbacks* callbacks,
                       VkShaderModule* module) {
  const std::string_view code(reinterpret_cast<const char*>(wanted->pCode), wanted->codeSize);
  module_has_tiles = code.find("SPV_KHR_cooperative_matrix") != std::string_view::npos;
  return ORIGINAL(vkCreateShaderModule)(device, wanted, callbacks, module);
}

VkResult create_pipeline(VkDevice device, VkPipelineCache cache, uint32_t count,
                         const VkComputePipelineCreateInfo* wanted, const VkAllocationCallbacks* callbacks,
                         VkPipeline* pipeline) {
  const VkResult result = ORIGINAL(vkCreateComputePipelines)(device, cache, count, wanted, callbacks, pipeline);
  if (module_has_tiles) skipped_pipelines.insert(*pipeline);
  return result;
}

void bind(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline) {
  skips = skipped_pipelines.contains(pipeline);
  ORIGINAL(vkCmdBindPipeline)(commands, point, pipeline);
}

void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z) {
  if (!skips) ORIGINAL(vkCmdDispatch)(commands, x, y, z);
}

// It also says how much data the program brought.
VkResult create_cache(VkDevice device, const VkPipelineCacheCreateInfo* wanted, const VkAllocationCallbacks* callbacks,
                      VkPipelineCache* cache) {
  std::fprintf(stderr, "double: a cache of %zu bytes\n", wanted->initialDataSize);
  return ORIGINAL(vkCreatePipelineCache)(device, wanted, callbacks, cache);
}

void drop_barrier(VkCommandBuffer, VkPipelineStageFlags, VkPipelineStageFlags, VkDependencyFlags, uint32_t,
                  const VkMemoryBarrier*, uint32_t, const VkBufferMemoryBarrier*, uint32_t,
                  const VkImageMemoryBarrier*) {}

}  // namespace

extern "C" int vulkan_double_submissions() {
  return submissions;
}

extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  static const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(
      dlsym(dlopen(setting("LOADER").c_str(), RTLD_NOW), "vkGetInstanceProcAddr"));
#define REPLACE(original, own) \
  if (name == std::string_view(#original)) return reinterpret_cast<PFN_vkVoidFunction>(PFN_##original{own})
  originals[name] = find(instance, name);
  REPLACE(vkEnumerateDeviceExtensionProperties, list_extensions);
  REPLACE(vkGetPhysicalDeviceProperties2, describe);
  REPLACE(vkAllocateMemory, allocate);
  REPLACE(vkQueueSubmit, submit);
  REPLACE(vkCreatePipelineCache, create_cache);
  if (setting("BREAK") == "barriers") REPLACE(vkCmdPipelineBarrier, drop_barrier);
  if (setting("BREAK") == "tiles") {
    REPLACE(vkCreateShaderModule, create_module);
    REPLACE(vkCreateComputePipelines, create_pipeline);
    REPLACE(vkCmdBindPipeline, bind);
    REPLACE(vkCmdDispatch, dispatch);
  }
  return originals[name];
}
