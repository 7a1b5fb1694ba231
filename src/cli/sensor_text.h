#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "system/readings.h"

// Readings in words. One that is missing is "unknown".
namespace ochre::cli {

// A whole number and its unit: "61 C".
std::string amount_text(std::optional<double> amount, std::string_view unit);
std::string bytes_text(std::optional<uint64_t> bytes);
// "none", or "power, temperature".
std::string throttling_text(const system::Readings& readings);

}  // namespace ochre::cli
