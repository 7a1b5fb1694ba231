#include "text/jinja/unicode.h"

#include <algorithm>
#include <bit>
#include <span>

namespace ochre::jinja {
namespace {

struct Codes {
  char32_t first, last;
};

constexpr Codes spaces[] = {{0x09, 0x0d},     {0x1c, 0x20},     {0x85, 0x85},     {0xa0, 0xa0},     {0x1680, 0x1680},
                            {0x2000, 0x200a}, {0x2028, 0x2029}, {0x202f, 0x202f}, {0x205f, 0x205f}, {0x3000, 0x3000}};
constexpr Codes invisible[] = {{0x00, 0x1f},       {0x7f, 0xa0},     {0xad, 0xad},     {0x61c, 0x61c},
                               {0x1680, 0x1680},   {0x2000, 0x200f}, {0x2028, 0x202f}, {0x205f, 0x206f},
                               {0x3000, 0x3000},   {0xd800, 0xf8ff}, {0xfeff, 0xfeff}, {0xe0000, 0xe007f},
                               {0xf0000, 0x10ffff}};

bool among(std::span<const Codes> ranges, char32_t code) {
  for (const Codes& range : ranges) {
    if (code <= range.last) return code >= range.first;
  }
  return false;
}

// Every `stride`th code from `first` to `last` is a capital, whose small letter lies `offset` further on.
struct Capitals {
  int first, last, stride, offset;
  bool has(int code) const { return code >= first && code <= last && (code - first) % stride == 0; }
};

constexpr Capitals capitals[] = {
    {'A', 'Z', 1, 32},     {0xc0, 0xd6, 1, 32},   {0xd8, 0xde, 1, 32},     {0x100, 0x12e, 2, 1},  {0x132, 0x136, 2, 1},
    {0x139, 0x147, 2, 1},  {0x14a, 0x176, 2, 1},  {0x178, 0x178, 1, -121}, {0x179, 0x17d, 2, 1},  {0x386, 0x386, 1, 38},
    {0x388, 0x38a, 1, 37}, {0x38c, 0x38c, 1, 64}, {0x38e, 0x38f, 1, 63},   {0x391, 0x3a1, 1, 32}, {0x3a3, 0x3ab, 1, 32},
    {0x400, 0x40f, 1, 80}, {0x410, 0x42f, 1, 32}, {0x460, 0x480, 2, 1},    {0x48a, 0x4be, 2, 1}};

bool continues(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0) == 0x80;
}

}  // namespace

Character first_character(std::string_view text) {
  constexpr Character malformed = {0xfffd, 1};
  constexpr char32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = std::countl_one(lead);
  if (bytes < 2 || bytes > 4 || bytes > text.size()) return malformed;
  char32_t code = lead & (0x7f >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    if (!continues(text[i])) return malformed;
    code = code << 6 | (text[i] & 0x3f);
  }
  return code < least[bytes] || code > 0x10ffff ? malformed : Character{code, bytes};
}

Character last_character(std::string_view text) {
  size_t bytes = 1;
  while (bytes < std::min<size_t>(4, text.size()) && continues(text[text.size() - bytes])) ++bytes;
  const Character found = first_character(text.substr(text.size() - bytes));
  return found.bytes == bytes ? found : Character{0xfffd, 1};
}

std::string to_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int bytes = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  std::string text(bytes, 0);
  for (int i = bytes - 1; i > 0; --i, code >>= 6) text[i] = static_cast<char>(0x80 | (code & 0x3f));
  text[0] = static_cast<char>(0xff00 >> bytes | code);
  return text;
}

bool is_space(char32_t code) {
  return among(spaces, code);
}

bool is_printable(char32_t code) {
  return !among(invisible, code);
}

char32_t to_upper(char32_t code) {
  if (code < 0x80) return code >= 'a' && code <= 'z' ? code - 32 : code;
  if (code == U'ς') return U'Σ';
  for (const Capitals& range : capitals) {
    if (range.has(static_cast<int>(code) - range.offset)) return code - range.offset;
  }
  return code;
}

char32_t to_lower(char32_t code) {
  if (code < 0x80) return code >= 'A' && code <= 'Z' ? code + 32 : code;
  for (const Capitals& range : capitals) {
    if (range.has(static_cast<int>(code))) return code + range.offset;
  }
  return code;
}

size_t leading_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(first_character(rest).code)) rest.remove_prefix(first_character(rest).bytes);
  return text.size() - rest.size();
}

size_t trailing_space(std::string_view text) {
  std::string_view rest = text;
  while (!rest.empty() && is_space(last_character(rest).code)) rest.remove_suffix(last_character(rest).bytes);
  return text.size() - rest.size();
}

}  // namespace ochre::jinja
