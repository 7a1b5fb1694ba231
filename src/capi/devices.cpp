#include <memory>
#include <vector>

#include "capi/boundary.h"
#include "engine/device_choice.h"

namespace ochre::capi {
namespace {

// It is itself the first of the list, which is never empty.
struct DeviceList : ochre_device {
  DeviceList() : ochre_device{}, devices(offered_devices()), views(devices.size()) {
    for (size_t index = 0; index < devices.size(); ++index) {
      const OfferedDevice& device = devices[index];
      views[index] = {.size = sizeof(ochre_device),
                      .next = index + 1 < views.size() ? &views[index + 1] : nullptr,
                      .name = device.name.c_str(),
                      .description = device.description.c_str(),
                      .target = device.target.c_str(),
                      .problem = device.problem.c_str(),
                      .memory_bytes = device.memory_bytes,
                      .free_bytes = device.free_bytes};
    }
    static_cast<ochre_device&>(*this) = views.front();
  }

  std::vector<OfferedDevice> devices;
  std::vector<ochre_device> views;
};

}  // namespace
}  // namespace ochre::capi

using namespace ochre::capi;

const ochre_error* ochre_list_devices(const ochre_device** first) {
  return attempt(first, [] { return hand_out<ochre_device>(std::make_shared<DeviceList>()); });
}
