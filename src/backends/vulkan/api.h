#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string>
#include <string_view>
#include <vector>

namespace ochre::vulkan {

#define OCHRE_VULKAN_FUNCTIONS(X)                    \
  X(AllocateCommandBuffers)                          \
  X(AllocateMemory)                                  \
  X(BeginCommandBuffer)                              \
  X(BindBufferMemory)                                \
  X(CmdBindPipeline)                                 \
  X(CmdCopyBuffer)                                   \
  X(CmdDispatch)                                     \
  X(CmdFillBuffer)                                   \
  X(CmdPipelineBarrier)                              \
  X(CmdPushConstants)                                \
  X(CmdResetQueryPool)                               \
  X(CmdWriteTimestamp)                               \
  X(CreateBuffer)                                    \
  X(CreateCommandPool)                               \
  X(CreateComputePipelines)                          \
  X(CreateDevice)                                    \
  X(CreateFence)                                     \
  X(CreatePipelineCache)                             \
  X(CreatePipelineLayout)                            \
  X(CreateQueryPool)                                 \
  X(CreateShaderModule)                              \
  X(DestroyBuffer)                                   \
  X(DestroyCommandPool)                              \
  X(DestroyFence)                                    \
  X(DestroyQueryPool)                                \
  X(DestroyShaderModule)                             \
  X(EndCommandBuffer)                                \
  X(EnumerateDeviceExtensionProperties)              \
  X(EnumeratePhysicalDevices)                        \
  X(FreeCommandBuffers)                              \
  X(FreeMemory)                                      \
  X(GetBufferDeviceAddress)                          \
  X(GetBufferMemoryRequirements)                     \
  X(GetDeviceQueue)                                  \
  X(GetFenceStatus)                                  \
  X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) \
  X(GetPhysicalDeviceFeatures2)                      \
  X(GetPhysicalDeviceMemoryProperties2)              \
  X(GetPhysicalDeviceProperties2)                    \
  X(GetPhysicalDeviceQueueFamilyProperties)          \
  X(GetPipelineCacheData)                            \
  X(GetQueryPoolResults)                             \
  X(MapMemory)                                       \
  X(QueueSubmit)                                     \
  X(ResetFences)                                     \
  X(WaitForFences)

// The loader, opened at run time, and an instance that lasts as long as the process.
struct Api {
  std::string library;
  VkInstance instance = nullptr;
#define OCHRE_VULKAN_MEMBER(name) PFN_vk##name vk##name = nullptr;
  OCHRE_VULKAN_FUNCTIONS(OCHRE_VULKAN_MEMBER)
#undef OCHRE_VULKAN_MEMBER
};

// The loader is OCHRE_VULKAN_LIBRARY if that is set. Throws an Error with the cause if it is absent or has no driver.
const Api& api();

// Throws a DeviceError that says what `device` could not do.
void check(VkResult result, std::string_view device, std::string_view action);

// For the calls that give a count, and then that many items.
template <class Item, class Call>
std::vector<Item> listed(Call call, Item blank = {}) {
  uint32_t count = 0;
  call(&count, nullptr);
  std::vector<Item> items(count, blank);
  call(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace ochre::vulkan
