// Windows has no sysfs, so these take no notice of the root.
#include "system/machine.h"

#include <windows.h>

#include <cstdlib>
#include <format>

#include "base/shared_library.h"
#include "system/fields.h"
#include "system/windows/adapters.h"

namespace ochre {

std::vector<PresentGpu> present_gpus(const Path&) {
  std::vector<PresentGpu> gpus;
  for (const system::Adapter& adapter : system::adapters()) gpus.push_back(adapter.place);
  return gpus;
}

std::string bound_driver(const Path&, const PresentGpu& gpu) {
  const std::optional<system::Adapter> adapter = system::adapter_at(gpu.address);
  if (!adapter) return "";
  const std::string& version = adapter->driver_version;
  return std::format("{}'s driver{}{}", vendor_name(adapter->place.vendor), version.empty() ? "" : " ", version);
}

std::string product_name(const Path&, const PresentGpu& gpu) {
  const std::optional<system::Adapter> adapter = system::adapter_at(gpu.address);
  return adapter ? adapter->name : std::format("{} GPU", vendor_name(gpu.vendor));
}

// GetVersionEx would answer with what the manifest names.
std::string kernel_release(const Path&) {
  LONG (*get_version)(OSVERSIONINFOW*) = nullptr;
  SharedLibrary({"ntdll.dll"}, "Windows lacks a library").bind(get_version, "RtlGetVersion");
  OSVERSIONINFOW version{sizeof version};
  get_version(&version);
  return std::format("{}.{}.{}", version.dwMajorVersion, version.dwMinorVersion, version.dwBuildNumber);
}

Platform read_platform(const Path& root) {
  return {.kernel = kernel_release(root), .system = "Windows"};
}

bool windows_shares_gpu(const Path&) {
  return false;
}

Topology read_topology(const Path&) {
  return {};
}

Finding check_driver(const Machine& machine, const PresentGpu& gpu) {
  const std::string driver = bound_driver(machine.root, gpu);
  if (!driver.empty()) return {Verdict::ok, driver};
  return {Verdict::failed, "Windows lists no such card", std::format("install {}'s driver", vendor_name(gpu.vendor))};
}

Finding check_device_nodes(const Machine&, const PresentGpu&) {
  return {Verdict::ok, "Windows has none"};
}

Finding check_access(const Machine&, const PresentGpu&) {
  return {Verdict::ok, "every user has it"};
}

// The runtimes number the cards in their own order. ROCR_VISIBLE_DEVICES and HSA_OVERRIDE_GFX_VERSION do nothing here.
Finding check_variables(const Machine&, const PresentGpu& gpu, bool is_listed) {
  const bool has_own = gpu.vendor == Vendor::amd && std::getenv("HIP_VISIBLE_DEVICES") != nullptr;
  const char* name = has_own ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  const char* value = std::getenv(name);
  if (value == nullptr) return {Verdict::ok, "none set"};
  const std::string setting = std::format("{}={}", name, without_controls(value));
  if (is_listed) return {Verdict::ok, setting};
  return {Verdict::withheld, setting + " may be what hides the card", "show every card; in PowerShell",
          std::format("$env:{} = $null", name)};
}

Finding missing_runtime(const Platform&, Vendor vendor, std::string cause) {
  return {Verdict::failed, std::move(cause),
          vendor == Vendor::amd ? "update AMD's driver (Adrenalin), which brings it, or take ochre's archive with ROCm"
                                : "install NVIDIA's driver"};
}

}  // namespace ochre
