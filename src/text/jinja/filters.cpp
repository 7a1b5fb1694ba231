// Filters of strings and numbers. Those of sequences are in sequence_filters.cpp.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/json.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"

namespace ochre::jinja {
namespace {

template <Case to>
Value with_case(const Value& self, const Arguments&) {
  return change_case(to_string(self).as_text(), to);
}

Value as_string(const Value& self, const Arguments&) {
  return to_string(self);
}

Value with_default(const Value& self, const Arguments& arguments) {
  const bool missing = self.is(Kind::undefined) || (arguments.flag(1) && !self.truthy());
  return missing ? arguments.get(0, Text()) : self;
}

Value trim(const Value& self, const Arguments& arguments) {
  return strip(to_string(self).as_text(), arguments.optional_text(0), Side::both);
}

Value replace_text(const Value& self, const Arguments& arguments) {
  return replace(to_string(self).as_text(), to_string(arguments.at(0)).as_text(), to_string(arguments.at(1)).as_text(),
                 arguments.integer(2, -1));
}

// An indent is given as itself or as a number of spaces.
Text indentation(const Value& width) {
  return width.is(Kind::string) ? width.as_text() : apply(Operator::multiply, Text(" "), width).as_text();
}

Value indent(const Value& self, const Arguments& arguments) {
  const Text prefix = indentation(arguments.get(0, Value::integer(4)));
  Text text = self.as_text(), result;
  text.append("\n");
  bool first = true;
  for (const Text& line : split_lines(text, false)) {
    if (!first) result.append("\n");
    if (first ? arguments.flag(1) : !line.empty() || arguments.flag(2)) result.append(prefix);
    result.append(line);
    first = false;
  }
  return result;
}

Value escape(const Value& self, const Arguments&) {
  return escape_html(self);
}

Value as_markup(const Value& self, const Arguments&) {
  return {to_string(self).as_text(), true};
}

Value format_values(const Value& self, const Arguments& arguments) {
  return format_percent(to_string(self).as_text(), Value::object(Kind::tuple, arguments.positional));
}

Value json_text(const Value& self, const Arguments& arguments) {
  JsonStyle style{.ensure_ascii = arguments.flag(0), .sort_keys = arguments.flag(3)};
  if (const Value* width = arguments.optional(1)) style.indent = indentation(*width);
  style.comma = Text(style.indent ? "," : ", ");
  style.colon = Text(": ");
  if (const Value* separators = arguments.optional(2)) {
    style.comma = get_item(*separators, Value::integer(0)).as_text();
    style.colon = get_item(*separators, Value::integer(1)).as_text();
  }
  return to_json(self, style);
}

template <class Number, class... Base>
std::optional<Number> read_number(const Text& text, Base... base) {
  spend_on_scan(text.size());
  const Text stripped = strip(text, nullptr, Side::both);
  const std::string digits(
      stripped.view().substr(stripped.view().starts_with('+') && !stripped.view().starts_with("+-")));
  Number number{};
  const auto [end, fault] = std::from_chars(digits.data(), digits.data() + digits.size(), number, base...);
  return fault == std::errc() && end == digits.data() + digits.size() ? std::optional(number) : std::nullopt;
}

std::optional<double> to_real(const Value& value) {
  if (value.is(Kind::string)) return read_number<double>(value.as_text());
  return value.is_number() || value.is(Kind::undefined) ? std::optional(value.as_real()) : std::nullopt;
}

Value as_float(const Value& self, const Arguments& arguments) {
  const std::optional<double> real = to_real(self);
  return real ? Value::real(*real) : arguments.get(0, Value::real(0));
}

Value as_int(const Value& self, const Arguments& arguments) {
  if (self.is(Kind::big_integer)) return self;
  if (self.is_whole()) return Value::integer(self.as_integer());
  const int64_t base = arguments.integer(1, 10);
  if (self.is(Kind::string) && base >= 2 && base <= 36) {
    if (const auto whole = read_number<int64_t>(self.as_text(), static_cast<int>(base))) return Value::integer(*whole);
  }
  const std::optional<double> real = to_real(self);
  return real && std::isfinite(*real) ? Value::integer(truncate(*real)) : arguments.get(0, Value::integer(0));
}

Value absolute(const Value& self, const Arguments&) {
  if (self.is(Kind::big_integer)) return self.as_real() < 0 ? negate(self) : self;
  if (!self.is_whole()) return Value::real(std::abs(self.as_real()));
  return self.as_integer() < 0 ? negate(self) : Value::integer(self.as_integer());
}

Value round_number(const Value& self, const Arguments& arguments) {
  const int64_t digits = arguments.integer(0, 0);
  const Value method = arguments.get(1, Text("common"));
  if (digits < 0 || digits > 17) throw Error("'round' keeps from 0 to 17 digits");
  if (method.as_text().view() == "common") {
    if (self.is(Kind::big_integer)) return self;
    if (self.is_whole()) return Value::integer(self.as_integer());
    // Through decimal digits, since multiplying by a power of ten would round once already.
    return Value::real(read_number<double>(Text(std::format("{:.{}f}", self.as_real(), digits))).value_or(NAN));
  }
  const bool up = method.as_text().view() == "ceil";
  if (!up && method.as_text().view() != "floor") throw Error("'round' takes the method common, ceil or floor");
  const double scale = std::pow(10.0, digits), scaled = self.as_real() * scale;
  return Value::real(static_cast<double>(truncate(up ? std::ceil(scaled) : std::floor(scaled))) / scale);
}

}  // namespace

const Builtin* find_filter(std::string_view name) {
  static const Builtin filters[] = {
      {"abs", {}, absolute},
      {"capitalize", {}, with_case<Case::capitalize>},
      {"d", {"default_value", "boolean"}, with_default},
      {"default", {"default_value", "boolean"}, with_default},
      {"e", {}, escape},
      {"escape", {}, escape},
      {"float", {"default"}, as_float},
      {"format", {"*"}, format_values},
      {"from_json", {}, [](const Value& self, const Arguments&) { return parse_json(self.as_text()); }},
      {"indent", {"width", "first", "blank"}, indent},
      {"int", {"default", "base"}, as_int},
      {"lower", {}, with_case<Case::lower>},
      {"replace", {"old", "new", "count"}, replace_text},
      {"round", {"precision", "method"}, round_number},
      {"safe", {}, as_markup},
      {"string", {}, as_string},
      {"title", {}, with_case<Case::title_words>},
      {"tojson", {"ensure_ascii", "indent", "separators", "sort_keys"}, json_text},
      {"trim", {"chars"}, trim},
      {"upper", {}, with_case<Case::upper>},
  };
  const Builtin* found = find_builtin(filters, name);
  return found ? found : find_sequence_filter(name);
}

}  // namespace ochre::jinja
