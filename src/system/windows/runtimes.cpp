#include "system/runtimes.h"

#include <windows.h>

#include <algorithm>
#include <cstdlib>
#include <format>

#include "base/program.h"
#include "system/windows/adapters.h"

namespace ochre::system {

// The installation that the user chose comes first. After it, version 7 anywhere beats version 6, and the driver's copy
// beats the archive's and the SDK's, since one that is older than the driver may find no card.
std::vector<std::string> hip_libraries() {
  constexpr const char* libraries[] = {"amdhip64_7.dll", "amdhip64_6.dll"};
  std::vector<std::string> places;
  if (const char* chosen = std::getenv("ROCM_PATH")) {
    for (const char* library : libraries) places.push_back((Path(chosen) / "bin" / library).string());
  }
  wchar_t drivers[MAX_PATH] = {};
  GetSystemDirectoryW(drivers, MAX_PATH);
  std::vector<Path> folders = {drivers, program_folder() / "rocm" / "bin"};
  if (const char* sdk = std::getenv("HIP_PATH")) folders.push_back(Path(sdk) / "bin");
  for (const char* library : libraries) {
    for (const Path& folder : folders) places.push_back((folder / library).string());
  }
  return places;
}

const char* const cuda_library = "nvcuda.dll";
const char* const vulkan_library = "vulkan-1.dll";

std::string driver_log_command(Vendor vendor) {
  return std::format("Get-WinEvent System -MaxEvents 1000 | Where-Object ProviderName -Match 'Display|{}'",
                     vendor == Vendor::amd ? "amd" : "nvlddmkm");
}

std::optional<uint64_t> memory_allowance(const std::string& pci_address) {
  const std::optional<Adapter> adapter = adapter_at(pci_address);
  if (!adapter || !adapter->budget) return std::nullopt;
  return adapter->budget->total - std::min(adapter->budget->used, adapter->budget->total);
}

std::string pci_address_of_luid(std::span<const uint8_t, 8> luid) {
  for (const Adapter& adapter : adapters()) {
    if (std::ranges::equal(adapter.luid, luid)) return adapter.place.address;
  }
  return "";
}

}  // namespace ochre::system
