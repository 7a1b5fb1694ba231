#include "text/jinja/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/exact_json.h"

namespace ochre::jinja {
namespace {

using Json = nlohmann::ordered_json;

void check_nesting(size_t depth) {
  if (depth >= max_value_nesting) throw Error("JSON is nested more than {} levels deep", max_value_nesting);
}

Value convert(const Json& json, const Marker& marker, std::string_view variable, std::string_view key, size_t depth) {
  const auto string = [&](const std::string& text, std::string_view under) {
    const Marking marking = marker ? marker(variable, under, text) : Marking(false);
    Text result;
    size_t offset = 0;
    for (const auto& [begin, end] : marking.excluded_ranges) {
      result.append(std::string_view(text).substr(offset, begin - offset), marking.is_marked);
      result.append(std::string_view(text).substr(begin, end - begin));
      offset = end;
    }
    result.append(std::string_view(text).substr(offset), marking.is_marked);
    return Value(std::move(result));
  };
  if (json.is_string()) return string(json.get_ref<const std::string&>(), key);
  if (json.is_boolean()) return Value::boolean(json.get<bool>());
  if (is_big_integer(json) || (json.is_number_unsigned() && json.get<uint64_t>() > INT64_MAX)) {
    return Value::big_integer(dump_exact_json(json));
  }
  if (json.is_number_integer()) return Value::integer(json.get<int64_t>());
  if (json.is_number()) return Value::real(json.get<double>());
  if (!json.is_structured()) return Value::none();
  check_nesting(depth);
  Value result = Value::object(json.is_array() ? Kind::list : Kind::dict);
  for (auto entry = json.begin(); entry != json.end(); ++entry) {
    if (json.is_array()) {
      result.push(convert(*entry, marker, variable, key, depth + 1));
    } else {
      result.put(string(entry.key(), ""), convert(*entry, marker, variable, entry.key(), depth + 1));
    }
  }
  return result;
}

}  // namespace

Value read_variables(const Json& variables, const Marker& marker) {
  if (!variables.is_object() && !variables.is_null()) throw Error("the variables must be a JSON object");
  Value dict = Value::object(Kind::dict);
  for (auto entry = variables.begin(); entry != variables.end(); ++entry) {
    dict.put(Value::string(entry.key()), convert(*entry, marker, entry.key(), "", 1));
  }
  return dict;
}

Value parse_json(const Text& text) {
  spend_on_scan(4 * text.size());
  bool marked = false;
  for (size_t at = 0; at < text.size() && !marked; ++at) marked = text.marked(at);
  constexpr JsonLimits limits = {.max_depth = max_value_nesting, .max_values = 1 << 20, .max_allocations = 1 << 19};
  try {
    return convert(parse_exact_json(text.view(), limits), [&](auto...) { return marked; }, "", "", 0);
  } catch (const JsonError& error) {
    throw Error("the text {}", error.what());
  }
}

}  // namespace ochre::jinja
