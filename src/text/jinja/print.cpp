#include "text/jinja/print.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/unicode.h"

namespace ochre::jinja {
namespace {

// The fewest digits that read back as the same number, with Python's choice of notation.
std::string real_text(double value) {
  spend(4);
  if (std::isnan(value)) return "nan";
  const bool plain = value == 0 || (std::abs(value) >= 1e-4 && std::abs(value) < 1e16);
  char digits[32];
  const auto notation = plain ? std::chars_format::fixed : std::chars_format::scientific;
  const std::string text(digits, std::to_chars(digits, std::end(digits), value, notation).ptr);
  return plain && text.find('.') == nowhere ? text + ".0" : text;
}

// `escape` gives a character's replacement, or nothing to keep it.
void quote(const Text& text, std::string_view mark, const std::function<std::string(char32_t)>& escape, Text& out) {
  spend_on_scan(4 * text.size());
  out.append(mark);
  size_t copied = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [code, bytes] = first_character(text.view().substr(at));
    const size_t common = std::u32string_view(U"\\\n\r\t").find(code);
    const std::string escaped = common != nowhere                        ? std::string{'\\', "\\nrt"[common]}
                                : code == static_cast<char32_t>(mark[0]) ? std::string{'\\', mark[0]}
                                                                         : escape(code);
    if (!escaped.empty()) {
      out.append(text, copied, at);
      out.append(escaped, text.marked(at));
      copied = at + bytes;
    }
    at += bytes;
  }
  out.append(text, copied, text.size());
  out.append(mark);
}

std::string python_escape(uint32_t code) {
  if (is_printable(code)) return {};
  if (code < 0x100) return std::format("\\x{:02x}", code);
  return code < 0x10000 ? std::format("\\u{:04x}", code) : std::format("\\U{:08x}", code);
}

std::string json_escape(uint32_t code, bool ensure_ascii) {
  if (code == '\b') return "\\b";
  if (code == '\f') return "\\f";
  if (code >= ' ' && (code < 0x7f || !ensure_ascii)) return {};
  if (code < 0x10000) return std::format("\\u{:04x}", code);
  return std::format("\\u{:04x}\\u{:04x}", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
}

void print_items(const Value& value, std::string_view open, std::string_view close, Text& out) {
  const Object& object = value.as_object();
  out.append(open);
  for (size_t i = 0; i < object.items.size(); ++i) {
    if (i > 0) out.append(", ");
    if (!object.keys.empty()) {
      print_repr(object.keys[i], out);
      out.append(": ");
    }
    print_repr(object.items[i], out);
  }
  out.append(close);
}

void print_json(const Value& value, const JsonStyle& style, int depth, Text& out) {
  const Level level;
  if (value.is(Kind::none)) return out.append("null");
  if (value.is(Kind::boolean)) return out.append(value.truthy() ? "true" : "false");
  if (value.is_number()) {
    if (!value.is(Kind::real) || std::isfinite(value.as_real())) return print(value, out);
    return out.append(std::isnan(value.as_real()) ? "NaN" : value.as_real() < 0 ? "-Infinity" : "Infinity");
  }
  if (value.is(Kind::string)) {
    return quote(value.as_text(), "\"", [&](char32_t code) { return json_escape(code, style.ensure_ascii); }, out);
  }
  const bool dict = value.is(Kind::dict);
  if (!value.is_collection()) throw Error("{} has no JSON form", value.describe());

  const auto new_line = [&](int indents) {
    if (!style.indent || value.items().empty()) return;
    out.append("\n");
    for (int i = 0; i < indents; ++i) out.append(*style.indent);
  };
  const std::vector<Value>& keys = value.as_object().keys;
  const std::vector<size_t> order = style.sort_keys ? sorted_order(keys, false) : std::vector<size_t>();
  out.append(dict ? "{" : "[");
  for (size_t i = 0; i < value.items().size(); ++i) {
    const size_t at = order.empty() ? i : order[i];
    if (i > 0) out.append(style.comma);
    new_line(depth + 1);
    if (dict) {
      if (keys[at].is_collection()) throw Error("{} cannot be a key in JSON", keys[at].describe());
      print_json(keys[at].is(Kind::string) ? keys[at] : to_json(keys[at], style), style, depth, out);
      out.append(style.colon);
    }
    print_json(value.items()[at], style, depth + 1, out);
  }
  new_line(depth);
  out.append(dict ? "}" : "]");
}

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is(Kind::string)) return out.append(value.as_text());
  if (!value.is(Kind::undefined)) print_repr(value, out);
}

void print_repr(const Value& value, Text& out) {
  const Level level;
  switch (value.kind()) {
    case Kind::undefined:
      return out.append("Undefined");
    case Kind::none:
      return out.append("None");
    case Kind::boolean:
      return out.append(value.truthy() ? "True" : "False");
    case Kind::integer:
      return out.append(std::to_string(value.as_integer()));
    case Kind::big_integer:
      return out.append(value.as_big_integer());
    case Kind::real:
      return out.append(real_text(value.as_real()));
    case Kind::string: {
      const std::string_view bytes = value.as_text().view();
      const bool apostrophes_only = bytes.find('\'') != nowhere && bytes.find('"') == nowhere;
      return quote(value.as_text(), apostrophes_only ? "\"" : "'", python_escape, out);
    }
    case Kind::tuple:
      return print_items(value, "(", value.length() == 1 ? ",)" : ")", out);
    case Kind::dict:
      return print_items(value, "{", "}", out);
    case Kind::name_space:
      return print_items(value, "<Namespace {", "}>", out);
    case Kind::loop:
    case Kind::function:
      return out.append(value.is(Kind::loop) ? "<loop>" : "<function>");
    default:
      return print_items(value, "[", "]", out);
  }
}

Value to_string(const Value& value) {
  if (value.is(Kind::string)) return value;
  Text text;
  print(value, text);
  return text;
}

Value escape_html(const Value& value) {
  if (value.is_markup()) return value;
  Text text = to_string(value).as_text();
  for (const auto& [plain, entity] :
       {std::pair{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}}) {
    text = replace(text, Text(plain), Text(entity), -1);
  }
  return {std::move(text), true};
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text text;
  print_json(value, style, 0, text);
  return text;
}

Text format_percent(const Text& pattern, const Value& values) {
  const std::vector<Value> items = values.is(Kind::tuple) ? values.elements() : std::vector<Value>{values};
  Text out;
  size_t used = 0, copied = 0;
  for (size_t at; (at = find(pattern.view(), "%", copied)) != nowhere; copied = at + 2) {
    out.append(pattern, copied, at);
    const std::string_view field = pattern.view().substr(at, 2);
    if (field == "%%") {
      out.append(pattern, at, at + 1);
      continue;
    }
    if (used == items.size()) throw Error("too few values for the format");
    const Value& item = items[used++];
    if (field == "%s" || (item.is(Kind::big_integer) && (field == "%d" || field == "%i"))) {
      print(item, out);
    } else if (field == "%r") {
      print_repr(item, out);
    } else if (field == "%d" || field == "%i") {
      print(Value::integer(item.is_whole() ? item.as_integer() : truncate(item.as_real())), out);
    } else {
      throw Error("the format '{}' is not supported; use %s, %r or %d", field);
    }
  }
  // Python takes anything that has items for a table of named values, of which none need be used.
  const bool table = values.is(Kind::dict) || values.is(Kind::list) || values.is(Kind::undefined);
  if (used < items.size() && !table) throw Error("too many values for the format");
  out.append(pattern, copied, pattern.size());
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view bytes = pattern.view();
  spend_on_scan(4 * bytes.size());
  Text out;
  size_t next = 0, copied = 0;
  for (size_t at; (at = bytes.find_first_of("{}", copied)) != nowhere;) {
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    out.append(pattern, copied, at + doubled);
    const size_t close = doubled ? at + 1 : bytes.find('}', at);
    if (close == nowhere || close == at) throw Error("a brace in the format has no partner");
    copied = close + 1;
    if (doubled) continue;
    const std::string_view field = bytes.substr(at + 1, close - at - 1);
    size_t index = field.empty() ? next++ : nowhere;
    const bool numbered = std::from_chars(&bytes[at + 1], &bytes[close], index).ptr == &bytes[close];
    const Value* value = !numbered                             ? arguments.keyword(field)
                         : index < arguments.positional.size() ? &arguments.positional[index]
                                                               : nullptr;
    if (!value) throw Error("the format has no value for '{{{:.40}}}'; only plain fields are supported", field);
    print(*value, out);
  }
  out.append(pattern, copied, pattern.size());
  return out;
}

}  // namespace ochre::jinja
