#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ochre::gbnf {

constexpr char32_t last_code = 0x10FFFF;

// Inclusive ranges of code points: sorted, apart from one another, and without surrogates.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

// Brings any ranges into that form.
Characters normalized(Characters ranges);
Characters complement(const Characters& set);
Characters intersection(const Characters& left, const Characters& right);
bool contains(const Characters& set, char32_t code);

// A byte that is not UTF-8 becomes U+FFFD.
std::u32string code_points(std::string_view text);

// The set, and the text, as GBNF spells them.
std::string class_text(const Characters& set);
std::string literal_text(std::string_view text);

}  // namespace ochre::gbnf
