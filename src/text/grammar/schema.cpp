#include "text/grammar/schema.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <functional>
#include <set>

#include "text/grammar/regex.h"
#include "text/grammar/schema_reader.h"

namespace ochre {
namespace gbnf {
namespace {

constexpr size_t max_unique_values = 10;
constexpr size_t max_name_patterns = 4;  // each combination of them needs an automaton

Types get_position_types(Position position) {
  switch (position) {
    case Position::arguments:
      return type::object;
    case Position::parameter_text:
      return type::string;
    case Position::parameter_json:
      return type::any & ~type::string;
    default:
      return type::any;
  }
}

std::string repetition(const std::string& rule, uint32_t min, uint32_t max) {
  return std::format("{}{{{},{}}}", rule, min, max == unbounded ? "" : std::to_string(max));
}

// Writes the rules of one schema. An empty expression stands for no value at all.
class SchemaWriter {
 public:
  SchemaWriter(SchemaReader& reader, RuleBook& book, const ArgumentSyntax& syntax, std::string space)
      : reader_(reader),
        book_(book),
        notation_(book, syntax, std::move(space)),
        any_value_key_(std::format("any {}", syntax.string_delimiter)) {}

  std::string value(const Demands& demands) {
    if (demands.impossible) return "";
    if (demands.parts.empty() && demands.choices.empty() && demands.position == Position::nested) return any_value();
    const auto [known, fresh] = rules_.try_emplace(demands, Entry{.containers = containers_});
    Entry& entry = known->second;
    if (entry.done) return entry.name;
    if (!fresh && entry.containers == containers_) {
      reader_.cannot_enforce(demands.choices[0].part, demands.choices[0].keyword, "it leads back to itself");
      return "";
    }
    if (!fresh) return entry.name.empty() ? entry.name = book_.reserve() : entry.name;

    SchemaReader::check_depth(++depth_);
    const std::string ways = demands.choices.empty() ? typed(demands) : chosen(demands);
    --depth_;
    entry.done = true;
    if (!entry.name.empty()) book_.define(entry.name, ways.empty() ? "[]" : ways);
    if (ways.empty()) entry.name.clear();
    if (entry.name.empty()) entry.name = named(ways);
    return entry.name;
  }

  std::string any_value() {
    if (const auto known = book_.scalars.find(any_value_key_); known != book_.scalars.end()) return known->second;
    const std::string name = book_.scalars[any_value_key_] = book_.reserve();
    book_.define(name, typed({}));
    return name;
  }

 private:
  using StringWriter = std::function<std::string(const StringDemands&)>;
  struct Entry {
    std::string name;
    int containers = 0;  // that were open when it was begun
    bool done = false;
  };

  std::string named(const std::string& ways) {
    const bool is_name = ways.find_first_not_of("r0123456789") == std::string::npos;
    return is_name ? ways : book_.add(ways);
  }

  std::string chosen(const Demands& demands) {
    const std::vector<Demands> branches = reader_.branches(demands);
    const Demands::Choice& choice = demands.choices[0];
    if (choice.keyword == "oneOf" && reader_.refuses() && !reader_.exclusive(branches)) {
      reader_.cannot_enforce(choice.part, "oneOf", "a value might fit several of its branches, which anyOf allows");
    }
    std::string ways;
    for (const Demands& branch : branches) add_alternative(ways, value(branch));
    return ways;
  }

  std::string typed(const Demands& demands) {
    const Position position = demands.position;
    std::string ways;
    if (const auto values = reader_.values(demands)) {
      for (const Json* one : *values) add_alternative(ways, constant(*one, position));
      return ways;
    }
    const Types types =
        get_position_types(position) &
        (position == Position::arguments ? reader_.allowed_types(demands) : reader_.intended_types(demands));
    ++containers_;
    if (types & type::object) add_alternative(ways, object(demands));
    if (types & type::array) add_alternative(ways, array(demands));
    --containers_;
    if (types & type::string) {
      add_alternative(ways, string(demands, {}, nullptr,
                                   [&](const auto& strings) { return notation_.write_string(strings, position); }));
    }
    if (types & type::number) add_alternative(ways, number(demands));
    for (const Json& literal : {Json(true), Json(false), Json()}) {
      if (types & get_type(literal)) add_alternative(ways, notation_.write_scalar(literal, position));
    }
    return ways;
  }

  // What follows a key in an object at `position`. `write_value` gives the expression for the value at a Position.
  std::string write_after_key(Position position, const std::function<std::string(Position)>& write_value) {
    if (!notation_.is_tagged(position)) return notation_.write_member_value(write_value(Position::nested));
    const std::string text_value = named(write_value(Position::parameter_text));
    return notation_.write_parameter_value(text_value, named(write_value(Position::parameter_json)));
  }

  std::string write_property(Position position, Demands property) {
    return write_after_key(position, [&](Position value_position) {
      property.position = value_position;
      return value(property);
    });
  }

  std::string write_member(const std::string& key, const std::string& after_key) {
    return key.empty() || after_key.empty() ? "" : book_.add(key + " " + after_key);
  }

  // The reader has checked its depth.
  std::string constant(const Json& one, Position position = Position::nested) {
    if ((get_type(one) & get_position_types(position)) == 0) return "";
    if (!one.is_structured()) return notation_.write_scalar(one, position);
    ObjectRules rules;
    std::string items;
    for (const auto& entry : one.items()) {
      const auto write_value = [&](Position value_position) { return constant(entry.value(), value_position); };
      const std::string rule = one.is_array() ? write_value(Position::nested)
                                              : write_member(notation_.write_declared_key(entry.key(), position, false),
                                                             write_after_key(position, write_value));
      if (rule.empty()) return "";
      if (one.is_object()) {
        rules.required_members.push_back(rule);
      } else {
        items += (items.empty() ? "" : " " + notation_.get_comma() + " ") + rule;
      }
    }
    return book_.add(one.is_array() ? notation_.write_array(items, one.empty())
                                    : notation_.write_object(rules, position));
  }

  // For a key, `more` are the patterns that come from the object `holder`.
  std::string string(const Demands& demands, const std::vector<Pattern>& more, const Json* holder,
                     const StringWriter& write) {
    StringDemands strings = reader_.strings(demands);
    strings.patterns.insert(strings.patterns.begin(), more.begin(), more.end());
    while (true) {
      try {
        return write(strings);
      } catch (const Unenforceable& fault) {
        for (const std::string_view name : {"pattern", "format"}) {
          if (const Json* part = reader_.part_with(demands, name)) reader_.cannot_enforce(part, name, fault.what());
        }
        reader_.cannot_enforce(holder, "additionalProperties", fault.what());
        if (strings.formats.empty() && strings.patterns.empty()) throw;
        if (strings.formats.empty()) strings.patterns.clear();
        strings.formats.clear();
      }
    }
  }

  std::string number(const Demands& demands) {
    const NumberDemands numbers = reader_.numbers(demands);
    try {
      return number_rule(book_, numbers);
    } catch (const Unenforceable& fault) {
      for (const std::string_view name :
           {"multipleOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "format"}) {
        if (const Json* part = reader_.part_with(demands, name)) reader_.cannot_enforce(part, name, fault.what());
      }
      return number_rule(book_, {numbers.whole});
    }
  }

  // One or more of the values, none twice. There is a rule for what may follow each subset.
  std::string distinct(std::span<const Json* const> values, uint32_t min, uint32_t max) {
    std::vector<std::string> items, after(size_t{1} << values.size());
    for (const Json* one : values) items.push_back(named(constant(*one)));
    reader_.spend(after.size() * values.size());
    for (size_t used = after.size() - 1;; --used) {
      const auto count = static_cast<uint32_t>(std::popcount(used));
      std::string ways;
      for (size_t i = 0; i < items.size() && count < max; ++i) {
        const size_t more = used | size_t{1} << i;
        if (more != used && !items[i].empty() && !after[more].empty())
          add_alternative(ways, items[i] + " " + after[more]);
      }
      if (used == 0) return ways;
      if (!ways.empty()) ways = std::format("{} ({})", notation_.get_comma(), ways);
      if (count >= min) add_alternative(ways, "\"\"");
      after[used] = named(ways);
    }
  }

  std::string array(const Demands& demands) {
    auto [min, max] = reader_.counts(demands, "minItems", "maxItems");
    const size_t tuple_size = reader_.tuple_size(demands);
    std::vector<std::string> items;  // those of the tuple, or else the first
    while (items.size() < std::min<size_t>(std::max<size_t>(tuple_size, 1), max)) {
      std::string rule = value(reader_.item(demands, items.size()));
      if (rule.empty()) {
        max = items.size();
      } else {
        items.push_back(std::move(rule));
      }
    }
    // Like a list of properties, a tuple takes no more unless it says so.
    const Demands others = reader_.item(demands, items.size());
    const bool closed = tuple_size > 0 && min <= items.size() && !reader_.describes_rest(demands);
    const std::string rest = max > items.size() && !closed ? value(others) : "";
    if (rest.empty()) max = items.size();
    if (min > max) return "";
    if (const Json* part = reader_.unique_part(demands); part && max > 1) {
      const auto values = tuple_size == 0 && others.choices.empty() ? reader_.values(others) : std::nullopt;
      if (values && values->size() <= max_unique_values)
        return notation_.write_array(distinct(*values, min, max), min == 0);
      reader_.cannot_enforce(part, "uniqueItems",
                             std::format("the items must come from an enum of at most {}", max_unique_values));
    }

    const auto count = static_cast<uint32_t>(items.size());
    std::string tail = "\"\"";
    if (max > count) {
      tail = repetition(book_.add(notation_.get_comma() + " " + rest), min - std::min(min, count),
                        max == unbounded ? max : max - count);
    }
    for (size_t i = count; i-- > 1;) {
      tail = book_.add(std::format("({} {} {}){}", notation_.get_comma(), items[i], tail, i < min ? "" : "?"));
    }
    return notation_.write_array(items.empty() ? "" : items[0] + " " + tail, min == 0);
  }

  // A rule for the keys that `names` allows and that match the patterns.
  std::string key(const Demands& names, const std::vector<Pattern>& patterns, const Json* holder,
                  const StringWriter& write, int depth = 0) {
    SchemaReader::check_depth(depth);
    for (const Pattern& pattern : patterns) reader_.spend(pattern.text.size() / 16);
    if ((reader_.allowed_types(names) & type::string) == 0) return "";
    std::string ways;
    if (!names.choices.empty()) {
      for (const Demands& branch : reader_.branches(names))
        add_alternative(ways, key(branch, patterns, holder, write, depth + 1));
      return named(ways);
    }
    const auto values = reader_.values(names);
    if (!values) return named(string(names, patterns, holder, write));
    std::vector<std::string_view> texts;
    for (const Json* one : *values) {
      if (one->is_string()) texts.push_back(one->get_ref<const std::string&>());
    }
    std::vector<Pattern> listed = patterns;
    listed.push_back({pattern_of_texts(texts)});
    return texts.empty() ? "" : named(string({}, listed, holder, write));
  }

  std::string other_member(const Demands& demands, std::span<const Name> declared, bool& has_finite_keys) {
    const StringWriter write_key = [&](const StringDemands& strings) {
      return notation_.write_additional_key(strings, demands.position, has_finite_keys);
    };
    std::set<std::string> patterns;
    for (const Json* part : demands.parts) {
      const Json* by_pattern = reader_.keyword(*part, "patternProperties");
      if (!by_pattern) continue;
      if (patterns.size() + by_pattern->size() > max_name_patterns) {
        reader_.cannot_enforce(part, "patternProperties", std::format("it has more than {}", max_name_patterns));
        return write_member(write_key({}), write_property(demands.position, {}));
      }
      for (const auto& entry : by_pattern->items()) {
        reader_.spend(entry.key().size() / 16);
        patterns.insert(entry.key());
      }
    }
    std::vector<std::string_view> taken;
    for (const auto& [name, required] : declared) taken.push_back(name);
    // With patterns, as with a list of properties, other names must be asked for.
    const bool unmatched = patterns.empty() || reader_.part_with(demands, "additionalProperties");
    const Json* holder = demands.parts.empty() ? nullptr : demands.parts[0];
    std::string ways;
    for (unsigned matching = unmatched ? 0 : 1; matching < 1U << patterns.size(); ++matching) {
      std::vector<Pattern> conditions;
      conditions.reserve(patterns.size() + 1);
      for (const std::string& pattern : patterns)
        conditions.push_back({pattern, (matching >> conditions.size() & 1) == 0});
      const std::string rule =
          write_property(demands.position, reader_.other_property(demands, [&](const std::string& pattern) {
            return !std::ranges::find(conditions, pattern, &Pattern::text)->negated;
          }));
      if (!taken.empty()) conditions.push_back({pattern_of_texts(taken), true});
      const std::string keys = rule.empty() ? "" : key(reader_.property_names(demands), conditions, holder, write_key);
      add_alternative(ways, write_member(keys, rule));
    }
    return named(ways);
  }

  // If propertyNames lists every possible key, adds them to `declared` as optional and returns true.
  bool declare_listed_names(const Demands& demands, std::vector<Name>& declared) {
    const auto listed_names = reader_.values(reader_.property_names(demands));
    if (!listed_names) return false;
    std::set<std::string_view> declared_names;
    for (const auto& [name, required] : declared) declared_names.insert(name);
    for (const Json* name : *listed_names) {
      if (name->is_string() && !declared_names.contains(text_of(*name))) declared.emplace_back(text_of(*name), false);
    }
    return true;
  }

  std::string object(const Demands& demands) {
    std::vector<Name> declared = reader_.names(demands);
    ObjectRules rules;
    std::tie(rules.min_count, rules.max_count) = reader_.counts(demands, "minProperties", "maxProperties");
    const auto required_count = static_cast<uint32_t>(std::ranges::count(declared, true, &Name::second));
    if (std::max(rules.min_count, required_count) > rules.max_count) return "";
    const bool is_open =
        rules.max_count > required_count && reader_.open(demands) && !declare_listed_names(demands, declared);
    for (const auto& [name, required] : declared) {
      const std::string rule = write_member(notation_.write_declared_key(name, demands.position, is_open),
                                            write_property(demands.position, reader_.property(demands, name)));
      if (rule.empty() && required) return "";
      if (!rule.empty()) (required ? rules.required_members : rules.optional_members).push_back(rule);
    }
    if (is_open) rules.additional_member = other_member(demands, declared, rules.has_finite_keys);
    rules.has_finite_keys &=
        reader_.part_with(demands, "propertyNames") || reader_.part_with(demands, "patternProperties");

    const auto declared_count = static_cast<uint32_t>(required_count + rules.optional_members.size());
    if (rules.min_count > declared_count && rules.additional_member.empty()) return "";
    if (rules.min_count > declared_count + 1 && rules.has_finite_keys) {
      reader_.cannot_enforce(reader_.part_with(demands, "minProperties"), "minProperties",
                             "propertyNames or patternProperties may leave too few distinct keys");
      rules.min_count = declared_count + 1;
    }
    return notation_.write_object(rules, demands.position);
  }

  SchemaReader& reader_;
  RuleBook& book_;
  Notation notation_;
  std::string any_value_key_;
  std::map<Demands, Entry> rules_;
  int depth_ = 0, containers_ = 0;
};

std::string write_schema(RuleBook& book, const Json& schema, Strictness strictness, const ArgumentSyntax& syntax,
                         Position position, std::string space) {
  SchemaReader reader(schema, strictness, book);
  SchemaWriter writer(reader, book, syntax, std::move(space));
  Demands demands = {.position = position};
  reader.add(demands, schema);
  std::string rule = writer.value(demands);
  if (!rule.empty()) return rule;
  if (strictness == Strictness::refuse) throw Error("no value satisfies the schema; look for keywords that conflict");
  return writer.value({.position = position});
}

}  // namespace
}  // namespace gbnf

std::string GrammarBuilder::json(const nlohmann::ordered_json& schema, Strictness strictness) {
  return gbnf::write_schema(book_, schema, strictness, {}, gbnf::Position::nested, space());
}

std::string GrammarBuilder::write_arguments(const nlohmann::ordered_json& schema, const ArgumentSyntax& syntax,
                                            Strictness strictness) {
  return gbnf::write_schema(book_, schema, strictness, syntax, gbnf::Position::arguments, space());
}

}  // namespace ochre
