#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// JSON that keeps integers outside the 64-bit range, which nlohmann's parser rounds to doubles. Such a "big integer" is
// stored as a binary value of its digits, so is_number() is false for it and only dump_exact_json() serializes it.
namespace ochre {

struct JsonLimits {
  size_t max_depth = 128;
  size_t max_members = SIZE_MAX;  // of one object
  size_t max_values = SIZE_MAX;
  size_t max_allocations = SIZE_MAX;  // strings, keys, objects and arrays
};

// The message lacks its subject: "is not JSON: ..." or "nests deeper than 128 levels".
class JsonError : public Error {
 public:
  using Error::Error;
  std::string field;  // the top-level member that exceeded a limit, if any
};

// Takes O(n log n) time. The last of duplicate keys wins. Throws a JsonError.
nlohmann::ordered_json parse_exact_json(std::string_view text, const JsonLimits& limits = {});
// Returns a value with is_discarded() instead of throwing.
nlohmann::ordered_json try_parse_exact_json(std::string_view text, const JsonLimits& limits = {});
// Compact JSON. Invalid UTF-8 becomes U+FFFD.
std::string dump_exact_json(const nlohmann::ordered_json& value);

bool is_big_integer(const nlohmann::ordered_json& value);
// Includes big integers.
bool is_json_number(const nlohmann::ordered_json& value);
// As type_name(), but "number" for a big integer.
std::string_view get_json_type_name(const nlohmann::ordered_json& value);

}  // namespace ochre
