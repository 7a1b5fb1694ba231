#include "base/printable.h"

#include <format>

namespace ochre {
namespace {

// U+0080 to U+009F, which terminals obey as they do an escape sequence.
bool starts_with_c1_control(std::string_view text) {
  return text.size() > 1 && text[0] == '\xC2' && (static_cast<unsigned char>(text[1]) & 0xE0) == 0x80;
}

}  // namespace

std::string printable(std::string_view text, std::string_view kept) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    const auto code = static_cast<unsigned char>(letter);
    if (starts_with_c1_control(text.substr(at))) {
      result += std::format("\\u{:04x}", static_cast<unsigned char>(text[++at]));
    } else if ((code >= 0x20 && code != 0x7F) || kept.find(letter) != std::string_view::npos) {
      result += letter;
    } else {
      result += letter == '\n' ? "\\n" : std::format("\\x{:02x}", code);
    }
  }
  return result;
}

}  // namespace ochre
