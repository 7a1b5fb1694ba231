#pragma once

#include <optional>

#include "text/jinja/value.h"

namespace ochre::jinja {

// Python's `str` and `repr`.
void print(const Value& value, Text& out);
void print_repr(const Value& value, Text& out);
Value to_string(const Value& value);
Value escape_html(const Value& value);

// Python's `json.dumps`.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text comma;
  Text colon;
};
Text to_json(const Value& value, const JsonStyle& style);

// `pattern % values`, and `pattern.format(...)`.
Text format_percent(const Text& pattern, const Value& values);
Text format_braces(const Text& pattern, const Arguments& arguments);

}  // namespace ochre::jinja
