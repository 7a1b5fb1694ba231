#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "system/attributes.h"

namespace ochre {

// These take apart the small files in /sys, /proc and /etc. One that cannot be read counts as empty.
std::vector<std::string> read_lines(const Path& path);
// The first line, without control characters.
std::string read_attribute(const Path& path);
// Decimal, or hexadecimal after "0x".
std::optional<uint64_t> read_number(const Path& path);
// Lines that start with a key and a decimal number.
std::map<std::string, uint64_t> read_table(const Path& path);
// What follows `key` and any blanks, on the first line that starts with it.
std::string read_field(const Path& path, std::string_view key);
bool is_there(const Path& path);

// Each control character becomes a question mark.
std::string without_controls(std::string_view text);
// Empty items are kept, so an empty text has one.
std::vector<std::string> items_of(std::string_view list, char separator = ',');
// Empty unless the whole text is a number.
std::optional<uint64_t> whole_number(std::string_view text, int base = 10);

}  // namespace ochre
