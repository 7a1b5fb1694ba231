#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace ochre::gbnf {

// Limits on RuleBook's counters.
constexpr int64_t max_schema_work = 2'000'000;
constexpr int64_t max_pattern_work = 8'000'000;

// The text of a grammar in the making. Passing the limit on its size is an Error.
class RuleBook {
 public:
  // The name of a rule with this body. Equal bodies share one.
  std::string add(std::string_view body);
  // For recursion: a name now, and its body later.
  std::string reserve();
  void define(std::string_view name, std::string_view body);
  void append(std::string_view rules);

  const std::string& text() const { return text_; }

  // These span all schemas of the grammar, so that many small ones cannot cost more than a large one.
  int64_t schema_work = 0;
  int64_t pattern_work = 0;
  std::unordered_map<std::string, std::string> scalars;   // the rule for each string and number, by its keywords
  std::unordered_map<std::string, std::string> failures;  // or why there is none
  std::unordered_set<std::string> finite_string_rules;    // those in which some prefix has finitely many completions

 private:
  std::string text_;
  std::unordered_map<std::string, std::string> names_;  // by body
  int count_ = 0;
};

// Expressions that describe a set of texts are empty if the set is. This adds one to a list of alternatives.
inline void add_alternative(std::string& alternatives, std::string_view expression) {
  if (!alternatives.empty() && !expression.empty()) alternatives += " | ";
  alternatives += expression;
}

}  // namespace ochre::gbnf
