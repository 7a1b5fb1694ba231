// The parts of a GrammarBuilder that know nothing of schemas.

#include <algorithm>
#include <map>

#include "base/error.h"
#include "text/grammar/characters.h"
#include "text/grammar/network.h"
#include "text/grammar/scalars.h"
#include "text/grammar/schema.h"

namespace ochre {
namespace gbnf {

std::string RuleBook::add(std::string_view body) {
  const auto [known, fresh] = names_.try_emplace(std::string(body));
  if (fresh) define(known->second = reserve(), body);
  return known->second;
}

std::string RuleBook::reserve() {
  return std::format("r{}", count_++);
}

void RuleBook::define(std::string_view name, std::string_view body) {
  append(std::format("{} ::= {}\n", name, body));
}

void RuleBook::append(std::string_view rules) {
  if (text_.size() + rules.size() > max_grammar_bytes) {
    throw Error("the grammar passes the limit of {} bytes; use fewer or simpler schemas", max_grammar_bytes);
  }
  text_ += rules;
}

}  // namespace gbnf

namespace {

constexpr size_t max_marker_characters = 256;

}  // namespace

std::string GrammarBuilder::space() {
  return book_.add(R"((" " | "\n" [ \t]{0,40})?)");
}

std::string GrammarBuilder::text_through(std::string_view marker) {
  return text_until(marker, true);
}

std::string GrammarBuilder::text_without(std::string_view marker) {
  return text_until(marker, false);
}

// One rule for each count of the marker's characters that the text ends with, as in Knuth, Morris and Pratt's search.
std::string GrammarBuilder::text_until(std::string_view marker, bool through) {
  const std::u32string codes = gbnf::code_points(marker);
  if (codes.empty()) return book_.add(through ? "\"\"" : ".*");
  if (codes.size() > max_marker_characters) {
    throw Error("a marker has {} characters, and the limit is {}", codes.size(), max_marker_characters);
  }
  std::vector<std::string> names(codes.size());
  for (std::string& name : names) name = book_.reserve();
  std::vector<std::map<char32_t, size_t>> moves(codes.size());
  for (size_t count = 0, fallback = 0; count < codes.size(); ++count) {
    if (count > 0) {
      moves[count] = moves[fallback];
      fallback = moves[fallback].contains(codes[count]) ? moves[fallback][codes[count]] : 0;
    }
    moves[count][codes[count]] = count + 1;
    std::string ways = through ? "" : "\"\"";
    gbnf::Characters special;
    for (const auto& [code, next] : moves[count]) {
      special.emplace_back(code, code);
      const std::string step = gbnf::class_text({{code, code}});
      gbnf::add_alternative(ways, next < codes.size() ? step + " " + names[next] : through ? step : "");
    }
    gbnf::add_alternative(ways, gbnf::class_text(gbnf::complement(gbnf::normalized(special))) + " " + names[0]);
    book_.define(names[count], ways);
  }
  return names[0];
}

std::string GrammarBuilder::write_text_excluding(std::span<const std::string> patterns) {
  gbnf::StringDemands demands = {.is_raw = true};
  for (const std::string& pattern : patterns) demands.patterns.push_back({pattern, true});
  return gbnf::string_rule(book_, demands);
}

double GrammarBuilder::get_budget_usage() const {
  return std::max({static_cast<double>(book_.schema_work) / gbnf::max_schema_work,
                   static_cast<double>(book_.pattern_work) / gbnf::max_pattern_work,
                   static_cast<double>(get_byte_count()) / gbnf::max_grammar_bytes});
}

std::string GrammarBuilder::embed(std::string_view gbnf) {
  const std::string prefix = book_.reserve() + "-";
  book_.append(gbnf::with_prefix(gbnf, prefix));
  return prefix + "root";
}

std::string GrammarBuilder::rule(std::string_view expression) {
  return book_.add(expression);
}

std::string GrammarBuilder::literal(std::string_view text) {
  return gbnf::literal_text(text);
}

std::string GrammarBuilder::finish(std::string_view expression) const {
  return std::format("{}root ::= {}\n", book_.text(), expression);
}

}  // namespace ochre
