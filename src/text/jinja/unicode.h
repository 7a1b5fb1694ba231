#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ochre::jinja {

// A byte that is not part of well-formed UTF-8 counts as one character, U+FFFD, and is passed through unchanged.
struct Character {
  char32_t code;
  size_t bytes;
};

Character first_character(std::string_view text);
Character last_character(std::string_view text);
std::string to_utf8(char32_t code);

bool is_space(char32_t code);
// Whether Python's `repr` shows the character itself. Unassigned code points count as printable.
bool is_printable(char32_t code);
// These know the Latin-1, Latin Extended-A, basic Greek and Cyrillic letters.
char32_t to_upper(char32_t code);
char32_t to_lower(char32_t code);

size_t leading_space(std::string_view text);
size_t trailing_space(std::string_view text);

}  // namespace ochre::jinja
