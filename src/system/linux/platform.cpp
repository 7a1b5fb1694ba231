#include "system/platform.h"

#include <algorithm>
#include <utility>

#include "system/fields.h"
#include "system/gpus.h"

namespace ochre {
namespace {

std::string release_field(const Path& root, std::string_view key) {
  std::string value = read_field(root / "etc/os-release", key);
  std::erase(value, '"');
  return value;
}

std::string package_manager(const Path& root) {
  constexpr std::pair<const char*, const char*> managers[] = {
      {"debian", "apt"}, {"ubuntu", "apt"}, {"fedora", "dnf"}, {"arch", "pacman"}};
  for (const std::string& id : items_of(release_field(root, "ID=") + " " + release_field(root, "ID_LIKE="), ' ')) {
    for (const auto& [family, manager] : managers) {
      if (id == family) return manager;
    }
  }
  return "";
}

std::string container_kind(const Path& root) {
  if (is_there(root / "run/.containerenv")) return "podman";
  if (is_there(root / ".dockerenv")) return "docker";
  if (is_there(root / "run/secrets/kubernetes.io")) return "kubernetes";
  for (const std::string& line : read_lines(root / "proc/1/cgroup")) {
    if (line.find("kubepods") != std::string::npos) return "kubernetes";
    if (line.find("/docker") != std::string::npos) return "docker";
  }
  const std::string named = read_attribute(root / "run/systemd/container");
  return named == "wsl" ? "" : named;
}

}  // namespace

Platform read_platform(const Path& root) {
  const std::string kernel = kernel_release(root);
  return {kernel, release_field(root, "ID="), package_manager(root), container_kind(root),
          kernel.find("microsoft") != std::string::npos || is_there(root / "dev/dxg")};
}

bool windows_shares_gpu(const Path& root) {
  constexpr unsigned microsoft_id = 0x1414;
  constexpr unsigned render_only_class = 0x030200;
  return is_there(root / "dev/dxg") ||
         std::ranges::any_of(system::entries_of(root / "sys/bus/pci/devices"), [&](const Path& device) {
           return read_number(device / "vendor") == microsoft_id && read_number(device / "class") == render_only_class;
         });
}

}  // namespace ochre
