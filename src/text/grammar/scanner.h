#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "text/grammar/characters.h"

namespace ochre::gbnf {

inline bool is_name(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' || c == '_';
}

// Reads the words of GBNF, for its parser. A fault is an Error that gives the line and column.
class Scanner {
 protected:
  explicit Scanner(std::string_view text);

  [[noreturn]] void fail(size_t at, std::string_view message) const;
  [[noreturn]] void expected(std::string_view what) const;

  char peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  bool take(std::string_view word);
  void skip_space();  // and comments
  std::string_view name();
  uint32_t number(std::string_view what, uint32_t limit);
  // Of a repetition, after its '{'.
  std::pair<uint32_t, uint32_t> counts();
  // Of the literal or the class that begins at `opening`.
  char32_t character(size_t opening);
  Characters character_class();
  std::string scan_literal();
  // A non-empty literal in parentheses.
  std::string scan_literal_argument();

  std::string_view text_;
  size_t at_ = 0;

 private:
  char32_t escape();
};

}  // namespace ochre::gbnf
