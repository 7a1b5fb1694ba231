#include "system/runtimes.h"

#include <algorithm>
#include <cstdlib>

#include "base/program.h"
#include "system/attributes.h"

namespace ochre::system {
namespace {

Path folder_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

// The entries of `folder` whose names start with `prefix`, the highest version first.
std::vector<Path> versions_in(const Path& folder, std::string_view prefix) {
  std::vector<Path> found = entries_of(folder);
  std::erase_if(found, [&](const Path& entry) { return !entry.filename().string().starts_with(prefix); });
  std::ranges::reverse(found);
  return found;
}

// First what the archive with ROCm brings. The empty path stands for the loader's own folders, where distributions put
// the library.
std::vector<Path> installation_folders() {
  const Path opt = system_root() / "opt";
  std::vector<Path> folders = {program_folder().parent_path() / "rocm/lib", "", opt / "rocm/lib"};
  for (const Path& release : versions_in(opt / "rocm", "core-")) folders.push_back(release / "lib");
  for (const Path& release : versions_in(opt, "rocm-")) folders.push_back(release / "lib");
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    const Path environment = folder_in(variable);
    if (environment.empty()) continue;
    folders.push_back(environment / "lib");
    for (const Path& python : versions_in(environment / "lib", "python")) {
      folders.push_back(python / "site-packages/_rocm_sdk_core/lib");
    }
  }
  return folders;
}

}  // namespace

// The installation that the user chose comes first. After it, version 7 anywhere beats version 6, which knows fewer
// chips.
std::vector<std::string> hip_libraries() {
  constexpr const char* libraries[] = {"libamdhip64.so.7", "libamdhip64.so.6"};
  std::vector<std::string> places;
  if (const Path chosen = folder_in("ROCM_PATH"); !chosen.empty()) {
    for (const char* library : libraries) places.push_back(chosen / "lib" / library);
  }
  const std::vector<Path> folders = installation_folders();
  for (const char* library : libraries) {
    for (const Path& folder : folders) places.push_back(folder / library);
  }
  return places;
}

const char* const cuda_library = "libcuda.so.1";
const char* const vulkan_library = "libvulkan.so.1";

std::string driver_log_command(Vendor vendor) {
  return vendor == Vendor::amd ? "sudo dmesg | grep -i amdgpu" : "sudo dmesg | grep -i nvrm";
}

std::optional<uint64_t> memory_allowance(const std::string&) {
  return std::nullopt;
}

std::string pci_address_of_luid(std::span<const uint8_t, 8>) {
  return "";
}

}  // namespace ochre::system
