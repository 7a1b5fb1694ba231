#include <map>
#include <memory>
#include <mutex>

#include "backends/gpu/driver/library.h"
#include "base/error.h"
#include "system/runtimes.h"

namespace ochre::gpu {
namespace {

// One context for each device, made on first use and kept.
class Contexts {
 public:
  Contexts(const SharedLibrary& library, const Driver& driver) : driver_(driver) {
    library.bind(set_flags_, "cuDevicePrimaryCtxSetFlags_v2");
    library.bind(retain_, "cuDevicePrimaryCtxRetain");
    library.bind(set_current_, "cuCtxSetCurrent");
    library.bind(set_limit_, "cuCtxSetLimit");
  }

  void activate(int ordinal) {
    const std::scoped_lock lock(mutex_);
    Driver::Handle& context = contexts_[ordinal];
    const bool is_new = context == nullptr;
    if (is_new) {
      driver_.check(set_flags_(ordinal, blocking_waits), "set the device's flags");
      driver_.check(retain_(&context, ordinal), "open the device");
    }
    driver_.check(set_current_(context), "select the device");
    // The default stack takes 1 KiB for every thread that the card can hold. The driver grows it if a kernel needs it.
    constexpr int stack_size = 0;
    if (is_new) driver_.check(set_limit_(stack_size, 0), "shrink the stack");
  }

 private:
  const Driver& driver_;
  int (*set_flags_)(int, unsigned);
  int (*retain_)(Driver::Handle*, int);
  int (*set_current_)(Driver::Handle);
  int (*set_limit_)(int, size_t);
  std::mutex mutex_;
  std::map<int, Driver::Handle> contexts_;
};

std::unique_ptr<Driver> load() {
  const SharedLibrary library({system::cuda_library}, "the library of NVIDIA's driver does not load");
  auto driver = std::make_unique<Driver>("CUDA", library.name());
#define OCHRE_BIND(member, hip, cuda) library.bind(driver->member, #cuda);
  OCHRE_DRIVER_FUNCTIONS(OCHRE_BIND)
#undef OCHRE_BIND
  int (*get_attribute)(int*, int, int);
  library.bind(get_attribute, "cuDeviceGetAttribute");

  driver->activate = [contexts = std::make_shared<Contexts>(library, *driver)](int ordinal) {
    contexts->activate(ordinal);
  };
  const auto attribute = [=, self = driver.get()](int which, int ordinal) {
    int value = 0;
    self->check(get_attribute(&value, which, ordinal), "describe the device");
    return value;
  };
  constexpr int integrated = 18;
  constexpr int major_version = 75;
  constexpr int minor_version = 76;
  driver->target = [=](int ordinal) {
    return std::format("sm_{}{}", attribute(major_version, ordinal), attribute(minor_version, ordinal));
  };
  driver->is_integrated = [=](int ordinal) { return attribute(integrated, ordinal) != 0; };
  driver->check(driver->init(0), "start");
  return driver;
}

}  // namespace

const Driver& open_cuda() {
  static const std::unique_ptr<Driver> driver = load();
  return *driver;
}

}  // namespace ochre::gpu
