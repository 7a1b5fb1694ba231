#include "system/gpus.h"

#include <cstdlib>
#include <format>

#include "system/fields.h"

namespace ochre {

Path system_root() {
  const char* root = std::getenv("OCHRE_SYSROOT");
  return root != nullptr && *root != '\0' ? root : "/";
}

Path pci_folder(const Path& root, const std::string& address) {
  return root / "sys/bus/pci/devices" / address;
}

std::optional<std::string> to_pci_address(std::string_view text) {
  std::vector<std::string> parts = items_of(text, ':');
  if (parts.size() == 2) parts.insert(parts.begin(), "0");
  const std::vector<std::string> last = items_of(parts.back(), '.');
  if (parts.size() != 3 || last.size() != 2) return std::nullopt;
  const auto domain = whole_number(parts[0], 16), bus = whole_number(parts[1], 16);
  const auto device = whole_number(last[0], 16), function = whole_number(last[1], 16);
  if (!domain || !bus || !device || !function) return std::nullopt;
  return std::format("{:04x}:{:02x}:{:02x}.{:x}", *domain, *bus, *device, *function);
}

}  // namespace ochre
