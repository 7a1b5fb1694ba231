#include "backends/gpu/driver/driver.h"

#include "plan/backend.h"

namespace ochre::gpu {

void Driver::check(int status, const char* action) const {
  if (status == 0) return;
  const char* text = nullptr;
  error_text(status, &text);
  throw DeviceError("{} could not {}: {} (error {})", prefix, action, text != nullptr ? text : "unknown cause", status);
}

}  // namespace ochre::gpu
