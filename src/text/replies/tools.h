#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace ochre {

inline constexpr size_t max_tool_count = 1024;
inline constexpr size_t longest_tool_name = 128;

struct Tool {
  std::string name, description;
  nlohmann::ordered_json parameters;  // the schema of an object
  bool strict = false;
};

// From OpenAI's list, or null. A fault is an Error that starts with the field, such as "tools[2].function.name: ...".
std::vector<Tool> read_tools(const nlohmann::ordered_json& tools);

// Null if there is no such member, or no object.
const nlohmann::ordered_json& member_of(const nlohmann::ordered_json& object, std::string_view key);

}  // namespace ochre
