#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/argument_syntax.h"
#include "text/grammar/rule_book.h"
#include "text/grammar/scalars.h"

namespace ochre::gbnf {

// Where a value stands in a tool call. This restricts its types and selects its notation.
enum class Position : uint8_t {
  nested,          // any type
  arguments,       // the top-level object
  parameter_text,  // a string in a parameter tag
  parameter_json,  // any other type in a parameter tag
};

// The members of one object, in any order. Each is the name of a rule for a key and its value.
struct ObjectRules {
  std::vector<std::string> required_members, optional_members;
  std::string additional_member;  // empty if undeclared keys are not allowed
  bool has_finite_keys = false;   // the undeclared keys with some prefix may run out
  uint32_t min_count = 0, max_count = unbounded;
};

// Writes GBNF for the punctuation and scalars of one ArgumentSyntax. An empty expression matches nothing.
// For keys and members, `position` is that of their object.
class Notation {
 public:
  Notation(RuleBook& book, const ArgumentSyntax& syntax, std::string space);

  bool is_tagged(Position position) const { return position == Position::arguments && syntax_.parameters != nullptr; }

  std::string write_scalar(const nlohmann::ordered_json& value, Position position) const;
  std::string write_string(StringDemands demands, Position position);  // may throw Unenforceable

  // `is_tracked`: the object also has an additional member.
  std::string write_declared_key(std::string_view name, Position position, bool is_tracked) const;
  // Sets `has_finite_keys` if the keys with some prefix may run out. May throw Unenforceable.
  std::string write_additional_key(StringDemands demands, Position position, bool& has_finite_keys);
  // What follows a key.
  std::string write_member_value(const std::string& value) const;
  std::string write_parameter_value(const std::string& text_value, const std::string& json_value) const;
  std::string write_object(const ObjectRules& rules, Position position);

  const std::string& get_comma() const { return comma_; }
  // `items` matches one or more items.
  std::string write_array(const std::string& items, bool may_be_empty) const;

 private:
  std::string get_parameter_close() const;
  std::string write_quoted_key_opening(bool is_tracked) const;

  RuleBook& book_;
  ArgumentSyntax syntax_;
  std::string space_, comma_;
};

}  // namespace ochre::gbnf
