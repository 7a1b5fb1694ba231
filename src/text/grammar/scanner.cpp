#include "text/grammar/scanner.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "text/grammar/network.h"
#include "text/jinja/unicode.h"

namespace ochre::gbnf {

Scanner::Scanner(std::string_view text) : text_(text) {
  if (text_.size() > max_grammar_bytes) {
    throw Error("the grammar has {} bytes, and the limit is {}; use a smaller one", text_.size(), max_grammar_bytes);
  }
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
}

void Scanner::fail(size_t at, std::string_view message) const {
  const std::string_view before = text_.substr(0, at);
  throw Error("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
              code_points(before.substr(before.rfind('\n') + 1)).size() + 1, message);
}

void Scanner::expected(std::string_view what) const {
  if (at_ == text_.size()) fail(at_, std::format("expected {}, but the grammar ends", what));
  const char32_t found = jinja::first_character(text_.substr(at_)).code;
  if (found == '\n' || found == '\r') fail(at_, std::format("expected {}, but the line ends", what));
  fail(at_, std::format("expected {}, found '{}'", what, jinja::to_utf8(found)));
}

bool Scanner::take(std::string_view word) {
  if (!text_.substr(at_).starts_with(word)) return false;
  at_ += word.size();
  return true;
}

void Scanner::skip_space() {
  for (char c = peek(); c == ' ' || c == '\t' || c == '\r' || c == '\n' || c == '#'; c = peek()) {
    at_ = c == '#' ? std::min(text_.find_first_of("\r\n", at_), text_.size()) : at_ + 1;
  }
}

std::string_view Scanner::name() {
  const size_t start = at_;
  while (is_name(peek())) ++at_;
  return text_.substr(start, at_ - start);
}

uint32_t Scanner::number(std::string_view what, uint32_t limit) {
  uint32_t value = 0;
  const auto [end, fault] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
  if (fault == std::errc::invalid_argument) expected(what);
  if (fault != std::errc() || value > limit) fail(at_, std::format("{} can be at most {}", what, limit));
  at_ = end - text_.data();
  skip_space();
  return value;
}

std::pair<uint32_t, uint32_t> Scanner::counts() {
  const size_t start = at_ - 1;
  skip_space();
  const uint32_t min = peek() == ',' ? 0 : number("a repetition count", max_repetition);
  uint32_t max = min;
  if (take(",")) {
    skip_space();
    max = peek() == '}' ? unbounded : number("a repetition count", max_repetition);
  }
  if (!take("}")) expected("'}'");
  if (min > max) fail(start, std::format("the least count, {}, is above the greatest, {}", min, max));
  return {min, max};
}

char32_t Scanner::escape() {
  const size_t start = at_ - 1;
  constexpr std::string_view letters = "nrt\\\"[]-^'/", meanings = "\n\r\t\\\"[]-^'/";
  if (const size_t known = letters.find(peek()); known != std::string_view::npos) {
    ++at_;
    return meanings[known];
  }
  const size_t digits = take("x") ? 2 : take("u") ? 4 : take("U") ? 8 : 0;
  if (digits == 0) expected(R"(one of n r t x u U \ " [ ] - ^ after the backslash)");
  const std::string_view hex = text_.substr(at_, digits);
  uint32_t code = 0;
  if (std::from_chars(hex.data(), hex.data() + hex.size(), code, 16).ptr - hex.data() != std::ptrdiff_t(digits)) {
    fail(start, std::format("this escape needs {} hexadecimal digits", digits));
  }
  at_ += digits;
  return code;
}

char32_t Scanner::character(size_t opening) {
  if (at_ == text_.size()) fail(opening, std::format("this '{}' is never closed", text_[opening]));
  if (take("\\")) return escape();
  if (take("\r\n")) return '\n';
  const jinja::Character found = jinja::first_character(text_.substr(at_));
  if (found.code >= 0x80 && found.bytes == 1) fail(at_, "this byte is not UTF-8; save the grammar as UTF-8");
  at_ += found.bytes;
  return found.code;
}

std::string Scanner::scan_literal() {
  const size_t opening = at_++;
  std::string text;
  while (!take("\"")) {
    const size_t start = at_;
    const char32_t code = character(opening);
    if (code > last_code || (code >= 0xD800 && code <= 0xDFFF)) {
      fail(start, "this is not a Unicode character; write one beyond U+FFFF as \\UXXXXXXXX");
    }
    text += jinja::to_utf8(code);
  }
  return text;
}

std::string Scanner::scan_literal_argument() {
  const size_t start = at_;
  std::string text = take("(") && peek() == '"' ? scan_literal() : "";
  if (text.empty() || !take(")")) fail(start, "expected a non-empty literal in parentheses");
  return text;
}

Characters Scanner::character_class() {
  const size_t opening = at_++;
  const bool negated = take("^");
  Characters set;
  while (!take("]")) {
    const size_t start = at_;
    const char32_t first = character(opening);
    const char32_t last = !text_.substr(at_).starts_with("-]") && take("-") ? character(opening) : first;
    if (last < first) fail(start, "this range runs backwards; swap its ends, or write the dash as \\-");
    set.emplace_back(first, last);
  }
  set = normalized(std::move(set));
  return negated ? complement(set) : set;
}

}  // namespace ochre::gbnf
