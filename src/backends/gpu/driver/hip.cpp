#include "backends/gpu/driver/hip.h"

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "backends/gpu/driver/library.h"
#include "base/error.h"
#include "system/runtimes.h"

namespace ochre::gpu {
namespace {

std::unique_ptr<Driver> load(const std::string& path) {
  const SharedLibrary library(path.empty() ? system::hip_libraries() : std::vector{path},
                              "the HIP runtime does not load");
  auto driver = std::make_unique<Driver>("ROCm", library.name());
#define OCHRE_BIND(member, hip, cuda) library.bind(driver->member, #hip);
  OCHRE_DRIVER_FUNCTIONS(OCHRE_BIND)
#undef OCHRE_BIND
  HipDeviceCalls calls{};
#define OCHRE_BIND(member, hip) library.bind(calls.member, #hip);
  OCHRE_HIP_DEVICE_CALLS(OCHRE_BIND)
#undef OCHRE_BIND

  driver->activate = [=, self = driver.get()](int ordinal) {
    self->check(calls.set_device(ordinal), "select the device");
    self->check(calls.set_flags(blocking_waits), "set the device's flags");
  };
  const auto describe = [=, self = driver.get()](int ordinal) {
    HipProperties properties{};
    self->check(calls.get_properties(&properties, ordinal), "describe the device");
    return properties;
  };
  driver->target = [=](int ordinal) {
    const HipProperties properties = describe(ordinal);
    return std::string(properties.target, std::strcspn(properties.target, ":"));
  };
  driver->is_integrated = [=](int ordinal) { return describe(ordinal).integrated != 0; };
  const int status = driver->init(0);
  if (status == no_device) throw Error("{} finds no device", library.name());
  driver->check(status, "start");
  return driver;
}

}  // namespace

const Driver& open_hip() {
  static std::mutex mutex;
  static std::map<std::string, std::unique_ptr<Driver>> by_path;
  const char* path = std::getenv("OCHRE_HIP_LIBRARY");
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Driver>& driver = by_path[path != nullptr ? path : ""];
  if (!driver) driver = load(path != nullptr ? path : "");
  return *driver;
}

}  // namespace ochre::gpu
