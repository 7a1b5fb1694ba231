#include "server/routes/base64.h"

#include <algorithm>
#include <cstdint>

namespace ochre::server {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

}  // namespace

bool is_base64(std::string_view text) {
  return std::ranges::all_of(text,
                             [](char character) { return character == '=' || base64_digits.contains(character); });
}

std::string encode_base64(std::span<const std::byte> bytes) {
  std::string text;
  for (size_t start = 0; start < bytes.size(); start += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - start);
    uint32_t bits = 0;
    for (size_t index = 0; index < count; ++index) {
      bits |= static_cast<uint32_t>(bytes[start + index]) << (16 - 8 * index);
    }
    for (size_t index = 0; index < 4; ++index)
      text += index <= count ? base64_digits[bits >> (18 - 6 * index) & 63] : '=';
  }
  return text;
}

std::string decode_base64(std::string_view text) {
  std::string bytes;
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char character : text) {
    const size_t digit = base64_digits.find(character);
    if (digit == std::string_view::npos) continue;
    bits = bits << 6 | digit;
    bit_count += 6;
    if (bit_count < 8) continue;
    bit_count -= 8;
    bytes += static_cast<char>(bits >> bit_count);
  }
  return bytes;
}

}  // namespace ochre::server
