#include "backends/vulkan/api.h"

#include <cstdlib>

#include "base/shared_library.h"
#include "plan/backend.h"
#include "system/runtimes.h"

namespace ochre::vulkan {
namespace {

Api open() {
  const char* named = std::getenv("OCHRE_VULKAN_LIBRARY");
  const SharedLibrary library({named != nullptr ? named : system::vulkan_library}, "the Vulkan loader is missing");
  PFN_vkGetInstanceProcAddr find = nullptr;
  library.bind(find, "vkGetInstanceProcAddr");
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "ochre", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  Api made{library.name()};
  const auto create = reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"));
  check(create(&wanted, nullptr, &made.instance), "Vulkan", "start");
#define OCHRE_VULKAN_BIND(name) made.vk##name = reinterpret_cast<PFN_vk##name>(find(made.instance, "vk" #name));
  OCHRE_VULKAN_FUNCTIONS(OCHRE_VULKAN_BIND)
#undef OCHRE_VULKAN_BIND
  if (made.vkGetBufferDeviceAddress == nullptr) throw MissingLibrary("{} is too old; update it", library.name());
  return made;
}

const char* cause_of(VkResult result) {
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host is out of memory";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "out of memory";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no driver is installed";
    case VK_ERROR_DEVICE_LOST:
      return "the device was lost, as when its driver resets it; see `sudo dmesg`, and start ochre again";
    default:
      return "the driver refused";
  }
}

}  // namespace

const Api& api() {
  static const Api& opened = *new Api(open());
  return opened;
}

void check(VkResult result, std::string_view device, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  throw DeviceError("{} could not {}: {} (error {})", device, action, cause_of(result), static_cast<int>(result));
}

}  // namespace ochre::vulkan
