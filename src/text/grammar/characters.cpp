#include "text/grammar/characters.h"

#include <algorithm>
#include <cstdint>
#include <format>

#include "text/jinja/unicode.h"

namespace ochre::gbnf {
namespace {

void append_escaped(std::string& text, char32_t code, std::string_view special) {
  const auto number = static_cast<uint32_t>(code);
  if (number >= 0x80) {
    text += std::format("\\U{:08X}", number);
  } else if (number < 0x20 || special.find(static_cast<char>(code)) != std::string_view::npos) {
    text += std::format("\\x{:02X}", number);
  } else {
    text += static_cast<char>(code);
  }
}

}  // namespace

Characters normalized(Characters ranges) {
  std::ranges::sort(ranges);
  Characters set;
  const auto add = [&](char32_t first, char32_t last) {
    if (first > last) return;
    if (!set.empty() && first <= set.back().second + 1) {
      set.back().second = std::max(set.back().second, last);
    } else {
      set.emplace_back(first, last);
    }
  };
  for (const auto& [first, last] : ranges) add(first, std::min<char32_t>(last, 0xD7FF));
  for (const auto& [first, last] : ranges) add(std::max<char32_t>(first, 0xE000), std::min(last, last_code));
  return set;
}

Characters complement(const Characters& set) {
  Characters gaps;
  char32_t next = 0;
  for (const auto& [first, last] : set) {
    if (first > next) gaps.emplace_back(next, first - 1);
    next = last + 1;
  }
  gaps.emplace_back(next, last_code);
  return normalized(std::move(gaps));
}

Characters intersection(const Characters& left, const Characters& right) {
  Characters both;
  for (auto a = left.begin(), b = right.begin(); a != left.end() && b != right.end();) {
    const char32_t first = std::max(a->first, b->first), last = std::min(a->second, b->second);
    if (first <= last) both.emplace_back(first, last);
    ++(a->second < b->second ? a : b);
  }
  return both;
}

bool contains(const Characters& set, char32_t code) {
  const auto range = std::ranges::lower_bound(set, code, {}, &Characters::value_type::second);
  return range != set.end() && range->first <= code;
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) {
    const jinja::Character character = jinja::first_character(text);
    codes += character.code;
    text.remove_prefix(character.bytes);
  }
  return codes;
}

std::string class_text(const Characters& set) {
  const bool negated = contains(set, last_code);
  std::string text = negated ? "[^" : "[";
  for (const auto& [first, last] : negated ? complement(set) : set) {
    append_escaped(text, first, "\\]^-");
    if (last > first + 1) text += '-';
    if (last > first) append_escaped(text, last, "\\]^-");
  }
  return text + ']';
}

std::string literal_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char32_t code : code_points(text)) {
    if (code == '"' || code == '\\') quoted += '\\';
    append_escaped(quoted, code, "");
  }
  return quoted + '"';
}

}  // namespace ochre::gbnf
