// The part of SchemaReader that judges values: those that enum lists, and those that branches of oneOf may share.

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "text/exact_json.h"
#include "text/grammar/formats.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema_reader.h"

namespace ochre::gbnf {

Types get_type(const Json& value) {
  if (value.is_number_float())
    return value.get<double>() == std::floor(value.get<double>()) ? type::integer : type::fraction;
  if (is_json_number(value)) return type::integer;
  if (value.is_structured()) return value.is_array() ? type::array : type::object;
  return value.is_string() ? type::string : value.is_boolean() ? type::boolean : type::null;
}

// Equal values have equal texts.
std::string SchemaReader::canonical(const Json& value, int depth) {
  check_depth(depth);
  std::vector<std::string> parts;
  if (value.is_structured()) {
    for (const auto& entry : value.items()) {
      parts.push_back(std::format("{}:{}{},", entry.key().size(), entry.key(), canonical(entry.value(), depth + 1)));
    }
    std::ranges::sort(parts);
  } else if (is_json_number(value)) {
    parts.push_back(Decimal::from_json(value).to_string());
  } else {
    parts.push_back(dump_exact_json(value));
  }
  std::string text(get_json_type_name(value));
  for (const std::string& part : parts) text += part;
  spend(1 + text.size() / 16);
  return text + ")";
}

std::optional<std::vector<const Json*>> SchemaReader::values(const Demands& demands) {
  std::optional<std::vector<const Json*>> left;
  const auto narrow = [&](std::span<const Json> list) {
    std::unordered_set<std::string> texts;
    std::vector<const Json*> distinct;
    for (const Json& value : list) {
      if (texts.insert(canonical(value)).second) distinct.push_back(&value);
    }
    if (left) {
      std::erase_if(*left, [&](const Json* value) { return !texts.contains(canonical(*value)); });
    } else {
      left = std::move(distinct);
    }
  };
  for (const Json* part : demands.parts) {
    if (const Json* value = keyword(*part, "const")) narrow({value, 1});
    if (const Json* list = keyword(*part, "enum")) narrow(list->get_ref<const Json::array_t&>());
  }
  if (left) std::erase_if(*left, [&](const Json* value) { return !allows_unlisted(demands, *value, 0); });
  return left;
}

bool SchemaReader::matches(const Json& part, std::string_view name, const std::string& pattern, std::string_view text) {
  spend(1 + (pattern.size() + text.size()) / 16);
  const auto [known, fresh] = automata_.try_emplace(pattern);
  try {
    if (fresh) known->second = Automaton::of(std::vector<Pattern>{{pattern}}, book_.pattern_work);
  } catch (const Unenforceable& fault) {
    cannot_enforce(&part, name, fault.what());
  }
  const std::optional<Automaton>& automaton = known->second;
  return automaton ? automaton->accepts(text) : name != "patternProperties";  // whichever demands less
}

bool SchemaReader::allows(const Demands& demands, const Json& value, int depth) {
  check_depth(depth);
  if (!demands.choices.empty()) {
    const auto count =
        std::ranges::count_if(branches(demands), [&](auto& one) { return allows(one, value, depth + 1); });
    return demands.choices[0].keyword == "oneOf" ? count == 1 : count > 0;
  }
  const std::string text = canonical(value);
  const auto same = [&](const Json& other) { return canonical(other) == text; };
  for (const Json* part : demands.parts) {
    const Json *one = keyword(*part, "const"), *list = keyword(*part, "enum");
    if ((one && !same(*one)) || (list && std::none_of(list->begin(), list->end(), same))) return false;
  }
  return allows_unlisted(demands, value, depth);
}

// All but enum and const.
bool SchemaReader::allows_unlisted(const Demands& demands, const Json& value, int depth) {
  if ((allowed_types(demands) & get_type(value)) == 0) return false;
  if (is_json_number(value)) return numbers(demands).allows(Decimal::from_json(value));
  if (value.is_structured()) return allows_members(demands, value, depth);
  if (!value.is_string()) return true;
  const auto [min, max] = counts(demands, "minLength", "maxLength");
  const size_t length = code_points(text_of(value)).size();
  return length >= min && length <= max && std::ranges::all_of(demands.parts, [&](const Json* part) {
           const Json *pattern = keyword(*part, "pattern"), *format = keyword(*part, "format");
           const std::string format_pattern =
               format && checks_string_formats_ ? get_format_pattern(text_of(*format)) : "";
           return (!pattern || matches(*part, "pattern", text_of(*pattern), text_of(value))) &&
                  (format_pattern.empty() || matches(*part, "format", format_pattern, text_of(value)));
         });
}

bool SchemaReader::allows_members(const Demands& demands, const Json& value, int depth) {
  const auto [min, max] =
      value.is_array() ? counts(demands, "minItems", "maxItems") : counts(demands, "minProperties", "maxProperties");
  if (value.size() < min || value.size() > max) return false;
  if (value.is_object()) {
    for (const auto& [name, required] : names(demands)) {
      if (required && !member(value, name)) return false;
    }
    return std::ranges::all_of(value.get_ref<const Json::object_t&>(), [&](const auto& entry) {
      return allows(property(demands, entry.first), entry.second, depth + 1);
    });
  }
  std::unordered_set<std::string> seen;
  for (size_t i = 0; i < value.size(); ++i) {
    if (!allows(item(demands, i), value[i], depth + 1)) return false;
    if (!seen.insert(canonical(value[i])).second && unique_part(demands)) return false;
  }
  return true;
}

// Whether each branch lists values, or values of a required property, that no other lists.
bool SchemaReader::tagged(std::span<const Demands> branches, std::optional<std::string_view> name) {
  std::unordered_set<std::string> tags;
  for (const Demands& branch : branches) {
    if (name && (allowed_types(branch) != type::object || std::ranges::count(names(branch), Name(*name, true)) == 0)) {
      return false;
    }
    const auto listed = values(name ? property(branch, *name) : branch);
    if (!listed || !std::ranges::all_of(*listed, [&](auto* one) { return tags.insert(canonical(*one)).second; })) {
      return false;
    }
  }
  return true;
}

// A format's pattern covers only its common forms, so a failed match does not prove that a branch rejects a value.
bool SchemaReader::exclusive(std::span<const Demands> branches) {
  checks_string_formats_ = false;
  const bool is_exclusive = are_branches_disjoint(branches);
  checks_string_formats_ = true;
  return is_exclusive;
}

bool SchemaReader::are_branches_disjoint(std::span<const Demands> branches) {
  // Long lists are of this kind, and are spared the comparison of all pairs.
  if (tagged(branches, std::nullopt)) return true;
  for (const auto& [name, required] : names(branches[0])) {
    if (tagged(branches, name)) return true;
  }
  for (const Demands& written : branches) {
    for (const Demands& other : branches) {
      spend(1);
      if (&written != &other && !excludes(written, other, 0)) return false;
    }
  }
  return true;
}

bool SchemaReader::excludes(const Demands& written, const Demands& other, int depth) {
  constexpr int max_proof_depth = 6;
  if (depth > max_proof_depth) return false;
  if (!written.choices.empty()) {
    return std::ranges::all_of(branches(written), [&](const Demands& one) { return excludes(one, other, depth + 1); });
  }
  if (!other.choices.empty()) {
    return std::ranges::all_of(branches(other), [&](const Demands& one) { return excludes(written, one, depth + 1); });
  }
  const Types shared = allowed_types(written) & allowed_types(other);
  if (shared == 0) return true;
  if (const auto listed = values(written)) {
    return std::ranges::none_of(*listed, [&](const Json* value) { return allows(other, *value); });
  }
  const Types possible = intended_types(written) & shared;
  if (const auto listed = values(other)) {
    return std::ranges::none_of(*listed,
                                [&](auto* value) { return (possible & get_type(*value)) && allows(written, *value); });
  }
  if ((possible & ~type::number) == 0) {
    const NumberDemands one = numbers(written), two = numbers(other);
    const auto below = [](const auto& max, const auto& min) {
      return max && min &&
             (max->value < min->value || (max->value == min->value && (max->exclusive || min->exclusive)));
    };
    return possible == 0 || below(one.max, two.min) || below(two.max, one.min);
  }
  if (possible != type::object) return false;
  const auto own = names(written);
  for (const auto& [name, required] : names(other)) {
    if (!required) continue;
    spend(own.size() / 16);
    const bool declared = std::ranges::count(own, name, &Name::first) > 0;
    if (declared ? excludes(property(written, name), property(other, name), depth + 1) : !open(written)) return true;
  }
  return std::ranges::any_of(own, [&](const auto& entry) {
    return entry.second && excludes(property(written, entry.first), property(other, entry.first), depth + 1);
  });
}

}  // namespace ochre::gbnf
