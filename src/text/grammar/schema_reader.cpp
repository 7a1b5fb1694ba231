#include "text/grammar/schema_reader.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "text/grammar/formats.h"
#include "text/grammar/regex.h"
#include "text/grammar/schema_keywords.h"

namespace ochre::gbnf {
namespace {

constexpr int max_schema_depth = 128;
constexpr size_t max_unindexed = 16;
constexpr size_t max_tag_bytes = 256;  // tags are compared whenever demands are

// Appends the JSON pointer from `root` to `target`, if there is one.
bool find_place(const Json& root, const Json* target, std::string& place, int depth = 0) {
  if (&root == target) return true;
  if (!root.is_structured() || depth > 2 * max_schema_depth) return false;
  const size_t length = place.size();
  for (const auto& entry : root.items()) {
    place += "/" + entry.key();
    if (find_place(entry.value(), target, place, depth + 1)) return true;
    place.resize(length);
  }
  return false;
}

std::string unescape_pointer_token(std::string_view token) {
  std::string text;
  for (size_t offset = 0; offset < token.size(); ++offset) {
    const bool is_escape = token[offset] == '~' && offset + 1 < token.size();
    text += !is_escape ? token[offset] : token[++offset] == '1' ? '/' : '~';
  }
  return text;
}

}  // namespace

const std::string& text_of(const Json& value) {
  return value.get_ref<const std::string&>();
}

void SchemaReader::spend(size_t steps) {
  book_.schema_work += static_cast<int64_t>(steps);
  if (book_.schema_work > max_schema_work) {
    throw Error("the schema passes the limit of {} steps; use fewer properties, values or combinations",
                max_schema_work);
  }
}

void SchemaReader::check_depth(int depth) {
  if (depth > max_schema_depth)
    throw Error("the schema nests deeper than the limit of {} levels; flatten it", max_schema_depth);
}

void SchemaReader::cannot_enforce(const Json* part, std::string_view name, std::string_view why) const {
  if (strictness_ == Strictness::relax) return;
  std::string place = "#";
  find_place(document_, part, place);
  throw Error("the schema's '{}' at {:.300} cannot be enforced: {}; change or remove it", name, place, why);
}

const Json* SchemaReader::member(const Json& object, std::string_view name) {
  const auto& members = object.get_ref<const Json::object_t&>();
  spend(1 + name.size() / 64);
  if (members.size() <= max_unindexed) {
    const auto found = std::ranges::find(members, name, &Json::object_t::value_type::first);
    return found == members.end() ? nullptr : &found->second;
  }
  auto& index = indexes_[&object];
  if (index.empty()) {
    spend(members.size() / 16);
    for (const auto& [key, value] : members) index.emplace(key, &value);
  }
  const auto found = index.find(name);
  return found == index.end() ? nullptr : found->second;
}

const Json* SchemaReader::keyword(const Json& part, std::string_view name) {
  const Json* value = member(part, name);
  return value && find_keyword(name)->shape.fits(*value) ? value : nullptr;
}

const Json* SchemaReader::part_with(const Demands& demands, std::string_view name) {
  const auto found = std::ranges::find_if(demands.parts, [&](const Json* part) { return keyword(*part, name); });
  return found == demands.parts.end() ? nullptr : *found;
}

const Json* SchemaReader::resolve(const Json& schema, std::string_view reference) {
  if (!schema_index_) schema_index_.emplace(document_, [this](size_t steps) { spend(steps); });
  const auto [resource, pointer] = schema_index_->locate(schema, reference);
  const Json* target = resource ? follow_pointer(*resource, pointer) : nullptr;
  // Generators that give a nested schema an $id often still point into the definitions of the root.
  return target || !reference.starts_with('#') || pointer.empty() ? target : follow_pointer(document_, pointer);
}

const Json* SchemaReader::follow_pointer(const Json& resource, std::string_view pointer) {
  const Json* target = &resource;
  for (size_t at = 0; target && at < pointer.size();) {
    const size_t end = std::min(pointer.find('/', at + 1), pointer.size());
    const std::string step = unescape_pointer_token(pointer.substr(at + 1, end - at - 1));
    size_t index = SIZE_MAX;
    std::from_chars(step.data(), step.data() + step.size(), index);
    if (target->is_object()) {
      target = member(*target, step);
    } else {
      target = target->is_array() && index < target->size() ? &(*target)[index] : nullptr;
    }
    at = end;
  }
  if (target && schema_index_) schema_index_->add_target(*target, resource);
  return target;
}

// Returns whether the schema has keywords of its own.
bool SchemaReader::check_keywords(Demands& demands, const Json& schema) {
  bool own = false;
  for (const auto& [name, value] : schema.get_ref<const Json::object_t&>()) {
    const Keyword* known = find_keyword(name);
    if (!known || (value.is_null() && name != "const")) continue;  // some clients write null for what is unset
    if (!known->shape.fits(value)) {
      cannot_enforce(&schema, name, std::format("it must be {}, not {}", known->shape.text, get_json_type_name(value)));
    } else if (name == "not" && (value.is_boolean() || value.empty())) {
      demands.impossible |= !value.is_boolean() || value.get<bool>();
    } else if (name == "not" || known->role == Keyword::Role::unsupported) {
      cannot_enforce(&schema, name, "it is not supported");
    }
    own |= known->role == Keyword::Role::own;
  }
  return own;
}

void SchemaReader::add(Demands& demands, const Json& schema) {
  std::vector<const Json*> path;
  add(demands, schema, path);
}

void SchemaReader::add(Demands& demands, const Json& schema, std::vector<const Json*>& path) {
  spend(1 + schema.size() + (demands.parts.size() + demands.choices.size()) / 16);
  check_depth(path.size());
  if (!schema.is_object()) {
    if (!schema.is_boolean())
      cannot_enforce(&schema, get_json_type_name(schema), "a schema must be an object, true or false");
    demands.impossible |= schema.is_boolean() && !schema.get<bool>();
    return;
  }
  if (std::ranges::count(path, &schema) > 0) return cannot_enforce(&schema, "$ref", "it leads back to itself");
  if (std::ranges::count(demands.parts, &schema) > 0) return;
  if (check_keywords(demands, schema)) demands.parts.push_back(&schema);
  path.push_back(&schema);
  if (const Json* reference = keyword(schema, "$ref")) {
    if (const Json* target = resolve(schema, text_of(*reference))) {
      add(demands, *target, path);
    } else {
      cannot_enforce(&schema, "$ref", "it must point into the schema itself, as in #/$defs/Name");
    }
  }
  if (const Json* list = keyword(schema, "allOf")) {
    for (const Json& other : *list) add(demands, other, path);
  }
  for (const std::string_view name : {"anyOf", "oneOf"}) {
    const Demands::Choice choice = {&schema, name};
    if (keyword(schema, name) && std::ranges::count(demands.choices, choice) == 0) demands.choices.push_back(choice);
  }
  path.pop_back();
}

std::vector<Demands> SchemaReader::branches(const Demands& demands) {
  const auto [part, name] = demands.choices[0];
  Demands rest = demands;
  rest.choices.erase(rest.choices.begin());
  // A reader of the answer needs the tag even where the branch gives it a default.
  if (const Json* discriminator = member(*part, "discriminator"); discriminator && discriminator->is_object()) {
    const Json* tag = member(*discriminator, "propertyName");
    if (tag && tag->is_string() && text_of(*tag).size() <= max_tag_bytes) rest.tags.insert(text_of(*tag));
  }
  std::vector<Demands> all;
  for (const Json& branch : *keyword(*part, name)) {
    spend(rest.parts.size() + rest.choices.size() + rest.tags.size());
    add(all.emplace_back(rest), branch);
  }
  return all;
}

Types SchemaReader::allowed_types(const Demands& demands) {
  Types types = demands.impossible ? 0 : type::any;
  for (const Json* part : demands.parts) {
    const Json* names = keyword(*part, "type");
    if (!names) continue;
    spend(names->size());
    Types named = 0;
    for (const Json& name : *names) {  // a string is a range of itself
      if (type_named(name) == 0) {
        cannot_enforce(part, "type", "the types are null, boolean, integer, number, string, array and object");
      }
      named |= type_named(name) == 0 ? type::any : type_named(name);
    }
    types &= named;
  }
  return types;
}

Types SchemaReader::intended_types(const Demands& demands) {
  if (const Types allowed = allowed_types(demands); allowed != type::any) return allowed;
  Types subjects = 0;
  for (const Json* part : demands.parts) {
    spend(part->size());
    for (const auto& [name, value] : part->get_ref<const Json::object_t&>()) {
      if (const Keyword* known = find_keyword(name); known && known->shape.fits(value)) {
        subjects |= name == "format" && get_integer_range(text_of(value)) ? type::integer : known->subject;
      }
    }
  }
  return subjects == 0 ? type::any : subjects;
}

std::pair<uint32_t, uint32_t> SchemaReader::counts(const Demands& demands, std::string_view min, std::string_view max) {
  const auto get_count = [](const Json& count) { return is_big_integer(count) ? HUGE_VAL : count.get<double>(); };
  std::pair<uint32_t, uint32_t> range = {0, unbounded};
  for (const Json* part : demands.parts) {
    if (const Json* count = keyword(*part, min)) {
      if (get_count(*count) > max_repetition) {
        throw Error("the schema's '{}' is above the limit of {}; lower it", min, max_repetition);
      }
      range.first = std::max(range.first, static_cast<uint32_t>(std::ceil(get_count(*count))));
    }
    if (const Json* count = keyword(*part, max)) {
      range.second = std::min(range.second, static_cast<uint32_t>(std::min<double>(get_count(*count), max_repetition)));
    }
  }
  return range;
}

StringDemands SchemaReader::strings(const Demands& demands) {
  StringDemands found;
  std::tie(found.min, found.max) = counts(demands, "minLength", "maxLength");
  for (const Json* part : demands.parts) {
    if (const Json* pattern = keyword(*part, "pattern")) {
      spend(text_of(*pattern).size() / 16);
      found.patterns.push_back({text_of(*pattern)});
    }
    if (const Json* format = keyword(*part, "format"); format && !get_format_pattern(text_of(*format)).empty()) {
      found.formats.insert(text_of(*format));
    }
  }
  return found;
}

NumberDemands SchemaReader::numbers(const Demands& demands) {
  NumberDemands found = {.whole = (allowed_types(demands) & type::fraction) == 0};
  for (const Json* part : demands.parts) {
    const auto tighten = [&](bool is_min, Decimal value, bool exclusive) {
      spend(value.whole.size() / 16);
      auto& bound = is_min ? found.min : found.max;
      if (!bound || (value == bound->value ? exclusive : is_min == (value > bound->value)))
        bound = {std::move(value), exclusive};
    };
    for (const bool is_min : {true, false}) {
      const Json* closed = keyword(*part, is_min ? "minimum" : "maximum");
      const Json* open = keyword(*part, is_min ? "exclusiveMinimum" : "exclusiveMaximum");
      if (closed)
        tighten(is_min, Decimal::from_json(*closed), open && open->is_boolean() && open->get<bool>());  // draft 4
      if (open && !open->is_boolean()) tighten(is_min, Decimal::from_json(*open), true);
    }
    const Json* format = keyword(*part, "format");
    if (const auto range = format ? get_integer_range(text_of(*format)) : std::nullopt) {
      found.whole = true;
      tighten(true, range->min, false);
      tighten(false, range->max, false);
    }
    if (const Json* multiple = keyword(*part, "multipleOf")) {
      try {
        if (found.step) throw Unenforceable("a value can have only one");
        found.step = step_of(Decimal::from_json(*multiple));
      } catch (const Unenforceable& fault) {
        cannot_enforce(part, "multipleOf", fault.what());
      }
    }
  }
  return found;
}

std::vector<Name> SchemaReader::names(const Demands& demands) {
  std::vector<Name> all;
  std::unordered_map<std::string_view, size_t> places;
  const auto note = [&](std::string_view name, bool required) {
    spend(1 + name.size() / 16);
    if (places.try_emplace(name, all.size()).second) all.emplace_back(name, false);
    all[places[name]].second |= required;
  };
  for (const Json* part : demands.parts) {
    if (const Json* properties = keyword(*part, "properties")) {
      for (const auto& [name, schema] : properties->get_ref<const Json::object_t&>()) note(name, false);
    }
  }
  for (const Json* part : demands.parts) {
    if (const Json* required = keyword(*part, "required")) {
      for (const Json& name : *required) {
        name.is_string() ? note(text_of(name), true) : cannot_enforce(part, "required", "it must list strings");
      }
    }
  }
  for (const std::string_view tag : demands.tags) {
    if (places.contains(tag)) note(tag, true);
  }
  return all;
}

bool SchemaReader::open(const Demands& demands) {
  return !part_with(demands, "properties") || part_with(demands, "patternProperties") ||
         std::ranges::any_of(demands.parts, [&](const Json* part) {
           const Json* others = keyword(*part, "additionalProperties");
           return others && (others->is_object() || others->get<bool>());
         });
}

Demands SchemaReader::property(const Demands& demands, std::string_view name) {
  const Json* part = part_with(demands, "patternProperties");
  Demands found = other_property(
      demands, [&](const std::string& pattern) { return matches(*part, "patternProperties", pattern, name); }, name);
  if (part_with(demands, "propertyNames")) found.impossible |= !allows(property_names(demands), Json(name));
  return found;
}

Demands SchemaReader::other_property(const Demands& demands, const std::function<bool(const std::string&)>& matches,
                                     std::optional<std::string_view> name) {
  Demands found;
  for (const Json* part : demands.parts) {
    const Json* properties = keyword(*part, "properties");
    const Json* declared = properties && name ? member(*properties, *name) : nullptr;
    if (declared) add(found, *declared);
    if (const Json* patterns = keyword(*part, "patternProperties")) {
      for (const auto& [pattern, schema] : patterns->get_ref<const Json::object_t&>()) {
        if (matches(pattern)) add(found, *(declared = &schema));
      }
    }
    if (const Json* others = keyword(*part, "additionalProperties"); others && !declared) add(found, *others);
  }
  return found;
}

Demands SchemaReader::property_names(const Demands& demands) {
  Demands found;
  for (const Json* part : demands.parts) {
    if (const Json* schema = keyword(*part, "propertyNames")) add(found, *schema);
  }
  return found;
}

std::pair<const Json*, const Json*> SchemaReader::tuple_and_rest(const Json& part) {
  const Json* items = keyword(part, "items");
  if (items && items->is_array()) return {items, keyword(part, "additionalItems")};  // before draft 2020
  return {keyword(part, "prefixItems"), items};
}

size_t SchemaReader::tuple_size(const Demands& demands) {
  size_t size = 0;
  for (const Json* part : demands.parts) {
    if (const Json* tuple = tuple_and_rest(*part).first) size = std::max(size, tuple->size());
  }
  return size;
}

bool SchemaReader::describes_rest(const Demands& demands) {
  return std::ranges::any_of(demands.parts, [&](const Json* part) { return tuple_and_rest(*part).second; });
}

Demands SchemaReader::item(const Demands& demands, size_t index) {
  Demands found;
  for (const Json* part : demands.parts) {
    const auto [tuple, rest] = tuple_and_rest(*part);
    if (const Json* schema = tuple && index < tuple->size() ? &(*tuple)[index] : rest) add(found, *schema);
  }
  return found;
}

const Json* SchemaReader::unique_part(const Demands& demands) {
  for (const Json* part : demands.parts) {
    if (const Json* unique = keyword(*part, "uniqueItems"); unique && unique->get<bool>()) return part;
  }
  return nullptr;
}

}  // namespace ochre::gbnf
