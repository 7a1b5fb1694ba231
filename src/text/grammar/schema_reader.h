#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/notation.h"
#include "text/grammar/scalars.h"
#include "text/grammar/schema.h"
#include "text/grammar/schema_references.h"

namespace ochre::gbnf {

using Json = nlohmann::ordered_json;

// A set of JSON types. The numbers are `integer` and `fraction` together.
using Types = unsigned;
namespace type {
constexpr Types null = 1, boolean = 2, integer = 4, fraction = 8, string = 16, array = 32, object = 64;
constexpr Types number = integer | fraction, any = 127;
}  // namespace type

// Of a property, with whether it is required.
using Name = std::pair<std::string_view, bool>;

const std::string& text_of(const Json& value);
Types get_type(const Json& value);

// All that one value must satisfy, with $ref and allOf followed.
struct Demands {
  struct Choice {
    const Json* part;
    std::string_view keyword;  // anyOf or oneOf

    auto operator<=>(const Choice&) const = default;
  };

  std::vector<const Json*> parts;   // the schemas that have keywords of their own
  std::vector<Choice> choices;      // still to be made
  std::set<std::string_view> tags;  // properties that tell the branches apart, and so are always written
  bool impossible = false;
  Position position = Position::nested;

  auto operator<=>(const Demands&) const = default;
};

// Gathers what the keywords of several schemas demand together.
class SchemaReader {
 public:
  SchemaReader(const Json& document, Strictness strictness, RuleBook& book)
      : document_(document), strictness_(strictness), book_(book) {}

  void add(Demands& demands, const Json& schema);
  // The demands, with the first choice made in each possible way.
  std::vector<Demands> branches(const Demands& demands);

  // Null if it is absent or malformed.
  const Json* keyword(const Json& part, std::string_view name);
  // The first part that has the keyword, if any.
  const Json* part_with(const Demands& demands, std::string_view name);
  // An Error that names the keyword and its place, unless the strictness is to relax.
  void cannot_enforce(const Json* part, std::string_view name, std::string_view why) const;
  bool refuses() const { return strictness_ == Strictness::refuse; }
  void spend(size_t steps);
  static void check_depth(int depth);

  Types allowed_types(const Demands& demands);
  // If no part names a type, those that the keywords speak of.
  Types intended_types(const Demands& demands);
  // The values that enum and const leave, if there is either.
  std::optional<std::vector<const Json*>> values(const Demands& demands);
  // From a pair of keywords such as minItems and maxItems.
  std::pair<uint32_t, uint32_t> counts(const Demands& demands, std::string_view min, std::string_view max);
  StringDemands strings(const Demands& demands);
  NumberDemands numbers(const Demands& demands);

  // The declared names and then the other required ones.
  std::vector<Name> names(const Demands& demands);
  // Whether an answer may have properties besides those. Listing the properties closes an object unless it says
  // otherwise.
  bool open(const Demands& demands);
  Demands property(const Demands& demands, std::string_view name);
  // For an undeclared name, of which only the patterns that it matches are known.
  Demands other_property(const Demands& demands, const std::function<bool(const std::string&)>& matches,
                         std::optional<std::string_view> name = {});
  Demands property_names(const Demands& demands);
  size_t tuple_size(const Demands& demands);
  bool describes_rest(const Demands& demands);  // the items after the tuple
  Demands item(const Demands& demands, size_t index);
  // The part that asks for unique items, if any.
  const Json* unique_part(const Demands& demands);

  std::string canonical(const Json& value, int depth = 0);
  // Whether the value meets the demands.
  bool allows(const Demands& demands, const Json& value, int depth = 0);
  // Whether it is plain that nothing written for one branch satisfies another.
  bool exclusive(std::span<const Demands> branches);

 private:
  const Json* member(const Json& object, std::string_view name);
  const Json* resolve(const Json& schema, std::string_view reference);
  const Json* follow_pointer(const Json& resource, std::string_view pointer);
  void add(Demands& demands, const Json& schema, std::vector<const Json*>& path);
  bool check_keywords(Demands& demands, const Json& schema);
  std::pair<const Json*, const Json*> tuple_and_rest(const Json& part);
  bool matches(const Json& part, std::string_view name, const std::string& pattern, std::string_view text);
  bool allows_unlisted(const Demands& demands, const Json& value, int depth);
  bool are_branches_disjoint(std::span<const Demands> branches);
  bool tagged(std::span<const Demands> branches, std::optional<std::string_view> name);
  bool excludes(const Demands& written, const Demands& other, int depth);
  bool allows_members(const Demands& demands, const Json& value, int depth);

  const Json& document_;
  Strictness strictness_;
  RuleBook& book_;
  std::optional<SchemaIndex> schema_index_;  // built at the first $ref
  bool checks_string_formats_ = true;
  // An ordered object is searched key by key, so large ones get an index.
  std::unordered_map<const Json*, std::unordered_map<std::string_view, const Json*>> indexes_;
  std::map<std::string, std::optional<Automaton>> automata_;  // by pattern
};

}  // namespace ochre::gbnf
