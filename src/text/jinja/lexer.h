#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ochre::jinja {

// The symbols include the delimiters "{{", "}}", "{%" and "%}". A string's text has its escapes resolved.
struct Lexeme {
  enum class Type { data, name, string, integer, real, symbol, end };
  Type type;
  std::string text;
  int line;
};

// White space is treated as with Jinja's `trim_blocks` and `lstrip_blocks`. The last lexeme is `end`.
// If this throws, `line` says where.
std::vector<Lexeme> lex(std::string_view source, int& line);

}  // namespace ochre::jinja
