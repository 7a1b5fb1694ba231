#pragma once

// The keywords of JSON Schema that SchemaReader knows, and the values that each may have.

#include <nlohmann/json.hpp>

#include <cmath>
#include <string_view>
#include <unordered_map>

#include "text/exact_json.h"
#include "text/grammar/schema_reader.h"

namespace ochre::gbnf {

struct Shape {
  bool (*fits)(const Json&);
  std::string_view text;
};

inline bool is_schema(const Json& value) {
  return value.is_object() || value.is_boolean();
}

inline bool is_finite(const Json& value) {
  return is_big_integer(value) || (value.is_number() && std::isfinite(value.get<double>()));
}

constexpr Shape any_value = {[](const Json&) { return true; }};
constexpr Shape a_schema = {is_schema, "a schema"};
constexpr Shape a_list = {[](const Json& v) { return v.is_array(); }, "an array"};
constexpr Shape an_object = {[](const Json& v) { return v.is_object(); }, "an object"};
constexpr Shape a_string = {[](const Json& v) { return v.is_string(); }, "a string"};
constexpr Shape a_number = {is_finite, "a number"};
constexpr Shape a_flag = {[](const Json& v) { return v.is_boolean(); }, "true or false"};
constexpr Shape a_count = {[](const Json& v) {
                             return is_finite(v) &&
                                    (v.is_number() ? v.get<double>() >= 0 : !Decimal::from_json(v).negative);
                           },
                           "a count"};
constexpr Shape a_bound = {[](const Json& v) { return is_finite(v) || v.is_boolean(); }, "a number"};
constexpr Shape type_names = {[](const Json& v) { return v.is_string() || v.is_array(); }, "a string or an array"};
constexpr Shape item_schemas = {[](const Json& v) { return is_schema(v) || v.is_array(); }, "a schema"};

struct Keyword {
  Shape shape;
  Types subject = 0;
  enum class Role : uint8_t { own, combining, unsupported } role = Role::own;
};

// Any other key is a remark.
inline const Keyword* find_keyword(std::string_view name) {
  constexpr auto combining = Keyword::Role::combining;
  constexpr Keyword unsupported = {any_value, 0, Keyword::Role::unsupported};
  static const std::unordered_map<std::string_view, Keyword> keywords = {
      {"$ref", {a_string, 0, combining}},
      {"allOf", {a_list, 0, combining}},
      {"anyOf", {a_list, 0, combining}},
      {"oneOf", {a_list, 0, combining}},
      {"not", {a_schema, 0, combining}},
      {"type", {type_names}},
      {"enum", {a_list}},
      {"const", {any_value}},
      {"minimum", {a_number, type::number}},
      {"maximum", {a_number, type::number}},
      {"exclusiveMinimum", {a_bound, type::number}},
      {"exclusiveMaximum", {a_bound, type::number}},
      {"multipleOf", {a_count, type::number}},
      {"minLength", {a_count, type::string}},
      {"maxLength", {a_count, type::string}},
      {"pattern", {a_string, type::string}},
      {"format", {a_string, type::string}},
      {"items", {item_schemas, type::array}},
      {"prefixItems", {a_list, type::array}},
      {"additionalItems", {a_schema, type::array}},
      {"minItems", {a_count, type::array}},
      {"maxItems", {a_count, type::array}},
      {"uniqueItems", {a_flag, type::array}},
      {"properties", {an_object, type::object}},
      {"required", {a_list, type::object}},
      {"additionalProperties", {a_schema, type::object}},
      {"patternProperties", {an_object, type::object}},
      {"propertyNames", {a_schema, type::object}},
      {"minProperties", {a_count, type::object}},
      {"maxProperties", {a_count, type::object}},
      {"then", unsupported},
      {"else", unsupported},
      {"contains", unsupported},
      {"dependencies", unsupported},
      {"dependentRequired", unsupported},
      {"dependentSchemas", unsupported},
      {"unevaluatedItems", unsupported},
      {"unevaluatedProperties", unsupported},
      {"$dynamicRef", unsupported},
      {"$recursiveRef", unsupported},
  };
  const auto found = keywords.find(name.substr(0, 32));  // no keyword is so long, and a remark may be huge
  return found == keywords.end() ? nullptr : &found->second;
}

inline Types type_named(const Json& name) {
  constexpr std::pair<std::string_view, Types> names[] = {
      {"null", type::null},     {"boolean", type::boolean}, {"integer", type::integer}, {"number", type::number},
      {"string", type::string}, {"array", type::array},     {"object", type::object}};
  for (const auto& [word, types] : names) {
    if (name.is_string() && text_of(name) == word) return types;
  }
  return 0;
}

}  // namespace ochre::gbnf
