#include "text/grammar/notation.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <format>

#include "text/exact_json.h"

namespace ochre::gbnf {
namespace {

constexpr uint32_t max_tag_key_length = 64;  // the parser's lookahead is bounded

bool has_substring(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// An unquoted key runs up to the first colon.
constexpr std::string_view unquoted_key_pattern = R"(^[^\x00-\x20:<{}\[\],"'][^\x00-\x1f:<{}]*$)";

bool can_omit_quotes(std::string_view key) {
  return !key.empty() && !has_substring(" \t\r\n<}],\"'", key.substr(0, 1)) && !has_substring(key, ":");
}

std::string enclose(std::string_view opening, const std::string& content, std::string_view closing) {
  return content.empty() ? "" : std::format("{} {} {}", opening, content, closing);
}

}  // namespace

Notation::Notation(RuleBook& book, const ArgumentSyntax& syntax, std::string space)
    : book_(book), syntax_(syntax), space_(std::move(space)), comma_(book.add("\",\" " + space_)) {}

std::string Notation::get_parameter_close() const {
  return std::format("{}{}", syntax_.parameters->padding, syntax_.parameters->close);
}

std::string Notation::write_scalar(const nlohmann::ordered_json& value, Position position) const {
  const std::string_view delimiter = syntax_.string_delimiter;
  if (value.is_string() && (position == Position::parameter_text || !delimiter.empty())) {
    const auto& text = value.get_ref<const std::string&>();
    if (has_substring(text, delimiter.empty() ? syntax_.parameters->close : delimiter)) return "";
    return literal_text(std::format("{0}{1}{0}", delimiter, text));
  }
  std::string json = literal_text(dump_exact_json(value));
  // These templates print Python's constants in past calls, so the models write them too.
  const bool prints_python =
      position == Position::parameter_json && syntax_.parameters->text_key_close == syntax_.parameters->json_key_close;
  if (value.is_null() && (prints_python || !delimiter.empty())) return std::format(R"(({} | "None"))", json);
  if (value.is_boolean() && prints_python)
    return std::format(R"(({} | "{}"))", json, value.get<bool>() ? "True" : "False");
  return json;
}

std::string Notation::write_string(StringDemands demands, Position position) {
  if (position == Position::parameter_text) {
    demands.raw_terminator = get_parameter_close();
    return string_rule(book_, demands);
  }
  demands.raw_terminator = syntax_.string_delimiter;
  const std::string delimiter = literal_text(demands.raw_terminator.empty() ? "\"" : demands.raw_terminator);
  return enclose(delimiter, string_rule(book_, demands), delimiter);
}

std::string Notation::write_quoted_key_opening(bool is_tracked) const {
  const std::string event = std::format(" @key({})", literal_text(syntax_.string_delimiter.substr(0, 1)));
  return literal_text(syntax_.string_delimiter) + (is_tracked ? event : "");
}

// write_object() supplies the opening quote of a JSON key, and the opening tag of a parameter.
std::string Notation::write_declared_key(std::string_view name, Position position, bool is_tracked) const {
  if (is_tagged(position)) {
    return has_substring(name, syntax_.parameters->text_key_close.substr(0, 1)) ? "" : literal_text(name);
  }
  const std::string_view delimiter = syntax_.string_delimiter;
  if (delimiter.empty()) return literal_text(dump_exact_json(name).substr(1));
  if (has_substring(name, delimiter)) return "";
  std::string forms = write_quoted_key_opening(is_tracked) + " " + literal_text(std::format("{}{}", name, delimiter));
  if (can_omit_quotes(name)) add_alternative(forms, literal_text(name));
  if (name.find_first_of(":\"'") == std::string_view::npos) {
    for (const char mark : {'"', '\''}) add_alternative(forms, literal_text(std::format("{0}{1}{0}", mark, name)));
  }
  return "(" + forms + ")";
}

std::string Notation::write_additional_key(StringDemands demands, Position position, bool& has_finite_keys) {
  const std::string_view delimiter = syntax_.string_delimiter;
  const auto write_matching = [&](std::string_view pattern) {
    StringDemands restricted = demands;
    restricted.is_raw = !pattern.empty();
    if (restricted.is_raw) restricted.patterns.push_back({std::string(pattern)});
    std::string rule = string_rule(book_, restricted);
    has_finite_keys |= book_.finite_string_rules.contains(rule);
    return rule;
  };
  if (is_tagged(position)) {
    demands.max = std::min(demands.max, max_tag_key_length);
    return write_matching(R"(^[^\x00-\x20"<>][^\x00-\x1f"<>]*$)");
  }
  if (delimiter.empty()) return enclose("", write_matching(""), R"("\"")");
  std::string forms = write_matching(unquoted_key_pattern);
  // KeyFilter cannot see past the delimiter whether any unused key is left.
  if (!forms.empty() && !has_finite_keys) {
    add_alternative(forms, enclose(write_quoted_key_opening(true), write_matching("^[^<]*$"), literal_text(delimiter)));
  }
  return enclose("(", forms, ")");
}

std::string Notation::write_member_value(const std::string& value) const {
  return enclose("\":\" " + space_, value, "");
}

std::string Notation::write_parameter_value(const std::string& text_value, const std::string& json_value) const {
  const ParameterSyntax& tags = *syntax_.parameters;
  const auto write_key_close = [&](std::string_view text) {
    return literal_text(std::format("{}{}", text, tags.padding));
  };
  std::string forms = enclose(write_key_close(tags.text_key_close), text_value, "");
  add_alternative(forms, enclose(write_key_close(tags.json_key_close), json_value, ""));
  return enclose("(", forms, ") " + literal_text(get_parameter_close() + '\n'));
}

std::string Notation::write_object(const ObjectRules& rules, Position position) {
  std::string members;
  for (const std::string& rule : rules.required_members) members += " " + rule;
  for (const std::string& rule : rules.optional_members) members += " " + rule + "?";
  // The automaton keeps declared keys unique. Only an object with undeclared keys needs the KeyTracker.
  std::string object_event, key_event;
  if (!rules.additional_member.empty()) {
    members += " " + rules.additional_member + "*";
    object_event = "@object";
    key_event = rules.has_finite_keys ? "@finite-key" : "@key";
    if (is_tagged(position) || !syntax_.string_delimiter.empty()) {
      key_event +=
          "(" + literal_text(is_tagged(position) ? syntax_.parameters->text_key_close.substr(0, 1) : ":") + ")";
    }
  }
  const auto write_set = [&](const std::string& prefix, const std::string& separator) {
    return std::format("{} @set{{{},{}}}({} {}{})", object_event, rules.min_count,
                       rules.max_count == unbounded ? "" : std::to_string(rules.max_count), book_.add(prefix),
                       book_.add(separator), members);
  };
  if (is_tagged(position)) {
    const std::string prefix = literal_text(syntax_.parameters->open) + " " + key_event;
    return write_set(prefix, prefix) + R"( "\n"?)";
  }
  const std::string prefix =
      std::format("{} {} {}", key_event, space_, syntax_.string_delimiter.empty() ? R"("\"")" : "");
  return std::format(R"("{{" {} {} "}}")", write_set(prefix, "\",\" " + prefix), space_);
}

std::string Notation::write_array(const std::string& items, bool may_be_empty) const {
  if (items.empty()) return may_be_empty ? std::format(R"("[" {} "]")", space_) : "";
  return std::format(R"("[" {0} (({1}) {0}){2} "]")", space_, items, may_be_empty ? "?" : "");
}

}  // namespace ochre::gbnf
