#pragma once

#include <string>
#include <string_view>

// Text transformations that precede pre-tokenization. Each copies invalid UTF-8 bytes unchanged.
namespace ochre {

// Unicode Normalization Form C, in O(n log n).
std::string normalize_nfc(std::string_view text);

// Applies Unicode's simple (one code point to one) lowercase mapping.
std::string convert_to_lowercase(std::string_view text);

// Replaces each run of Unicode White_Space characters with one space.
std::string collapse_whitespace(std::string_view text);

// Replaces each non-overlapping occurrence of `target`, which must not be empty.
std::string replace_substring(std::string_view text, std::string_view target, std::string_view replacement);

}  // namespace ochre
