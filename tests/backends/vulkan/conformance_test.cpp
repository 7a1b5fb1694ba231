#include "support/conformance.h"

#include <cstdlib>

#include "backends/vulkan/backend.h"
#include "system/fields.h"

namespace ochre::test {
namespace {

// The environment chooses the device and its size of subgroup, and VULKAN_TEST_FORMATS asks for a short run.
BackendUnderTest on_first_device(gpu::Route route) {
  const auto make = [=](const Plan& plan, const Capacity& capacity, ThreadPool& pool) {
    const vulkan::Survey found = vulkan::survey();
    if (found.devices.empty()) throw Error("{}", found.fault);
    return vulkan::make_backend(found.devices[0].gpu, plan, capacity, pool, {route, route == gpu::Route::native});
  };
  const char* formats = std::getenv("VULKAN_TEST_FORMATS");
  if (formats == nullptr) return {gpu::route_name(route), make};
  return {gpu::route_name(route), make, items_of(formats), true};
}

INSTANTIATE_TEST_SUITE_P(Vulkan, Conformance,
                         testing::Values(on_first_device(gpu::Route::native), on_first_device(gpu::Route::portable)),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace ochre::test
