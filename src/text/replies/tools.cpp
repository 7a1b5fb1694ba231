#include "text/replies/tools.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "text/replies/syntax.h"

namespace ochre {
namespace {

using Json = nlohmann::ordered_json;

Tool read_tool(const Json& tool, size_t index) {
  const Json &type = member_of(tool, "type"), &function = member_of(tool, "function");
  if (!type.is_null() && type != "function") throw Error(R"(tools[{}].type: only "function" is supported)", index);
  if (!function.is_object()) throw Error("tools[{}].function: must be an object with a name", index);

  const Json &name = member_of(function, "name"), &description = member_of(function, "description"),
             &parameters = member_of(function, "parameters");
  Tool result{.name = name.is_string() ? name.get<std::string>() : "",
              .description = description.is_string() ? description.get<std::string>() : "",
              .parameters = parameters,
              .strict = member_of(function, "strict") == true};
  if (result.name.empty() || result.name.size() > longest_tool_name ||
      !std::ranges::all_of(result.name, is_name_byte)) {
    throw Error("tools[{}].function.name: must be 1 to {} bytes without spaces, quotes, brackets or backslashes", index,
                longest_tool_name);
  }
  if (!description.is_null() && !description.is_string()) {
    throw Error("tools[{}].function.description: must be a string", index);
  }
  if (!parameters.is_null() && !parameters.is_object()) {
    throw Error("tools[{}].function.parameters: must be a JSON schema of an object", index);
  }
  if (parameters.empty()) result.parameters = {{"type", "object"}, {"properties", Json::object()}};
  return result;
}

}  // namespace

const Json& member_of(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::vector<Tool> read_tools(const Json& tools) {
  if (!tools.is_null() && !tools.is_array()) throw Error("tools: must be a list");
  if (tools.size() > max_tool_count)
    throw Error("tools: there are {}, and the limit is {}", tools.size(), max_tool_count);
  std::vector<Tool> result;
  std::set<std::string> names;
  for (const Json& tool : tools) {
    const size_t index = result.size();
    const std::string& name = result.emplace_back(read_tool(tool, index)).name;
    if (!names.insert(name).second) throw Error("tools[{}].function.name: an earlier tool is also '{}'", index, name);
  }
  return result;
}

}  // namespace ochre
