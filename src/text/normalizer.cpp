#include "text/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "text/jinja/unicode.h"

namespace ochre {
namespace {

using CodePoints = std::vector<utf8proc_int32_t>;

// An invalid byte is represented as this offset plus its value: a surrogate, which valid UTF-8 never holds.
constexpr int invalid_byte_offset = 0xDC00;

CodePoints decode_utf8(std::string_view text) {
  CodePoints code_points;
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const auto byte_count = utf8proc_iterate(bytes, std::ssize(text), &code_points.emplace_back());
    if (byte_count < 0) code_points.back() = invalid_byte_offset + bytes[0];
    text.remove_prefix(byte_count < 0 ? 1 : byte_count);
  }
  return code_points;
}

std::string encode_utf8(const CodePoints& code_points) {
  std::string text;
  for (const int code_point : code_points) {
    if (utf8proc_codepoint_valid(code_point)) {
      text += jinja::to_utf8(code_point);
    } else {
      text += static_cast<char>(code_point - invalid_byte_offset);
    }
  }
  return text;
}

int get_combining_class(int code_point) {
  return utf8proc_get_property(code_point)->combining_class;
}

}  // namespace

std::string normalize_nfc(std::string_view text) {
  CodePoints code_points;
  for (const int code_point : decode_utf8(text)) {
    std::array<utf8proc_int32_t, 4> parts;  // the longest canonical decomposition
    const auto count = utf8proc_decompose_char(code_point, parts.data(), parts.size(), UTF8PROC_DECOMPOSE, nullptr);
    code_points.insert(code_points.end(), parts.begin(), parts.begin() + count);
  }
  // utf8proc_NFC would reorder these runs in quadratic time.
  for (auto run_end = code_points.begin(); run_end != code_points.end();) {
    const auto run_begin = std::find_if(run_end, code_points.end(), get_combining_class);
    run_end = std::find_if_not(run_begin, code_points.end(), get_combining_class);
    std::ranges::stable_sort(run_begin, run_end, {}, get_combining_class);
  }
  constexpr auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  code_points.resize(utf8proc_normalize_utf32(code_points.data(), std::ssize(code_points), options));
  return encode_utf8(code_points);
}

std::string convert_to_lowercase(std::string_view text) {
  CodePoints code_points = decode_utf8(text);
  std::ranges::transform(code_points, code_points.begin(), utf8proc_tolower);
  return encode_utf8(code_points);
}

std::string collapse_whitespace(std::string_view text) {
  CodePoints output;
  for (const int code_point : decode_utf8(text)) {
    // Python's definition, which `is_space` follows, adds U+001C to U+001F to White_Space.
    if (!jinja::is_space(code_point) || (code_point >= 0x1C && code_point <= 0x1F)) {
      output.push_back(code_point);
    } else if (output.empty() || output.back() != ' ') {
      output.push_back(' ');
    }
  }
  return encode_utf8(output);
}

std::string replace_substring(std::string_view text, std::string_view target, std::string_view replacement) {
  std::string output;
  output.reserve(text.size());
  for (size_t offset = 0; (offset = text.find(target)) != std::string_view::npos;) {
    output.append(text.substr(0, offset)).append(replacement);
    text.remove_prefix(offset + target.size());
  }
  return output.append(text);
}

}  // namespace ochre
