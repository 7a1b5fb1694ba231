#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string_view>

// Queries on the properties of an object schema. Where arguments are written without quotes, they tell the string "12"
// from the number 12. A schema that is malformed or exceeds a limit allows everything.
namespace ochre {

bool property_allows_only_strings(const nlohmann::ordered_json& schema, std::string_view name);
// True if the property allows strings, and `value` is a string or is not allowed.
bool property_prefers_string(const nlohmann::ordered_json& schema, std::string_view name,
                             const nlohmann::ordered_json& value);

}  // namespace ochre
