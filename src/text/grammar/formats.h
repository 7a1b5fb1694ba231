#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/decimal.h"

// The values of JSON Schema's `format` that are enforced. Any other is an annotation.
namespace ochre::gbnf {

// An anchored pattern for the common forms of a string format, and for nothing outside it. Empty for other formats.
std::string get_format_pattern(std::string_view format);

struct IntegerRange {
  Decimal min, max;
};
// For int8 to int128, uint8 to uint128, and uint.
std::optional<IntegerRange> get_integer_range(std::string_view format);

}  // namespace ochre::gbnf
