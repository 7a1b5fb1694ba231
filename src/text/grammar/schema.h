#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "text/grammar/argument_syntax.h"
#include "text/grammar/rule_book.h"

namespace ochre {

enum class Strictness : uint8_t {
  refuse,  // a keyword that cannot be enforced is an Error that names it and its place
  relax,   // it is ignored, so the grammar allows more than the schema
};

// Puts a GBNF grammar together. Each method adds rules, and returns an expression that refers to them, to which a
// repetition may be applied as it stands. Passing a limit of docs/limits.md is an Error at either strictness.
class GrammarBuilder {
 public:
  // A JSON value that the schema allows, with no white space before or after it. `true` or {} is any value.
  std::string json(const nlohmann::ordered_json& schema, Strictness strictness);
  // The same for the object of a tool call's arguments.
  std::string write_arguments(const nlohmann::ordered_json& schema, const ArgumentSyntax& syntax,
                              Strictness strictness);
  // The bounded white space, perhaps none, that may stand between the tokens of JSON.
  std::string space();
  // Any text up to and including the first occurrence of `marker`.
  std::string text_through(std::string_view marker);
  // Any text, perhaps empty, in which `marker` does not occur.
  std::string text_without(std::string_view marker);
  // Any text, perhaps empty, that matches none of the regular expressions.
  std::string write_text_excluding(std::span<const std::string> patterns);
  // The root of a user's whole grammar, whose rule names cannot clash with others.
  std::string embed(std::string_view gbnf);
  std::string rule(std::string_view expression);
  static std::string literal(std::string_view text);

  size_t get_byte_count() const { return book_.text().size(); }
  // The largest fraction of a limit on work or size that the rules have used. Past 1, keywords may have been relaxed.
  double get_budget_usage() const;

  // The whole grammar, with `expression` as its root.
  std::string finish(std::string_view expression) const;

 private:
  std::string text_until(std::string_view marker, bool through);

  gbnf::RuleBook book_;
};

}  // namespace ochre
