#include "cli/sensor_text.h"

#include "base/log.h"

namespace ochre::cli {

std::string amount_text(std::optional<double> amount, std::string_view unit) {
  return amount ? std::format("{:.0f} {}", *amount, unit) : "unknown";
}

std::string bytes_text(std::optional<uint64_t> bytes) {
  return bytes ? byte_count(*bytes) : "unknown";
}

std::string throttling_text(const system::Readings& readings) {
  if (!readings.throttling) return "unknown";
  std::string text;
  for (const std::string_view cause : *readings.throttling)
    text += std::format("{}{}", text.empty() ? "" : ", ", cause);
  return text.empty() ? "none" : text;
}

}  // namespace ochre::cli
