#include "backends/gpu/double/settings.h"

#include <cstdlib>
#include <sstream>

namespace ochre::test {
namespace {

std::string variable(const char* name, const char* otherwise = "") {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Card parse(const std::string& text, size_t index) {
  const std::vector<std::string> fields = split(text, ',');
  const auto field = [&](size_t which, const std::string& otherwise) {
    return which < fields.size() && !fields[which].empty() ? fields[which] : otherwise;
  };
  return {field(0, "gfx1201"), std::stoull(field(1, "4096")) << 20,
          field(2, std::string("0000:0") + "3456789a"[index] + ":00.0"), field(3, "test double"), fields.size() > 4};
}

// Knows indexes, but not UUIDs.
void filter(std::vector<Card>& found, const char* list) {
  if (list == nullptr) return;
  std::vector<Card> kept;
  for (const std::string& item : split(list, ',')) {
    if (item.size() != 1 || static_cast<size_t>(item[0] - '0') >= found.size()) break;
    kept.push_back(found[item[0] - '0']);
  }
  found = kept;
}

void apply_override(std::vector<Card>& found, const char* version) {
  if (version == nullptr) return;
  const std::vector<std::string> parts = split(version, '.');
  if (parts.size() != 3) return found.clear();
  for (Card& card : found) card.chip = "gfx" + parts[0] + parts[1] + "0123456789abcdef"[std::stoi(parts[2]) % 16];
}

}  // namespace

std::vector<Card> cards() {
  if (variable("HIP_DOUBLE_FAULT") == "no-device") return {};
  const char* list = std::getenv("HIP_DOUBLE_CARDS");
  if (list == nullptr) return {parse(variable("HIP_DOUBLE_CHIP") + "," + variable("HIP_DOUBLE_MIB"), 0)};
  std::vector<Card> found;
  for (const std::string& text : split(list, ';')) {
    if (found.size() < most_cards) found.push_back(parse(text, found.size()));
  }
  apply_override(found, std::getenv("HSA_OVERRIDE_GFX_VERSION"));
  filter(found, std::getenv("ROCR_VISIBLE_DEVICES"));
  const char* own = std::getenv("HIP_VISIBLE_DEVICES");
  filter(found, own != nullptr ? own : std::getenv("CUDA_VISIBLE_DEVICES"));
  return found;
}

std::optional<uint64_t> injected(std::string_view fault, int device) {
  if (const std::string card = variable("HIP_DOUBLE_FAULTY_CARD"); !card.empty() && std::stoi(card) != device)
    return std::nullopt;
  const std::vector<std::string> parts = split(variable("HIP_DOUBLE_FAULT"), ':');
  if (parts.empty() || parts[0] != fault) return std::nullopt;
  return parts.size() > 1 ? std::stoull(parts[1]) : 0;
}

}  // namespace ochre::test
