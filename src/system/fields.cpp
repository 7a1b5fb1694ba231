#include "system/fields.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <ranges>
#include <sstream>

namespace ochre {

std::vector<std::string> read_lines(const Path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string read_attribute(const Path& path) {
  return read_field(path, "");
}

std::optional<uint64_t> read_number(const Path& path) {
  const std::string text = read_attribute(path);
  return text.starts_with("0x") ? whole_number(text.substr(2), 16) : whole_number(text);
}

std::map<std::string, uint64_t> read_table(const Path& path) {
  std::map<std::string, uint64_t> table;
  for (const std::string& line : read_lines(path)) {
    std::string key;
    if (uint64_t value = 0; std::istringstream(line) >> key >> value) table[key] = value;
  }
  return table;
}

std::string read_field(const Path& path, std::string_view key) {
  for (const std::string& line : read_lines(path)) {
    if (line.starts_with(key))
      return without_controls(line.substr(std::min(line.find_first_not_of(" \t", key.size()), line.size())));
  }
  return "";
}

bool is_there(const Path& path) {
  std::error_code unreachable;
  return std::filesystem::exists(path, unreachable);
}

std::string without_controls(std::string_view text) {
  std::string result;
  for (const unsigned char letter : text) {
    if (result.ends_with('\xC2') && letter >= 0x80 && letter < 0xA0) {
      result.back() = '?';  // U+0080 to U+009F
    } else {
      result += letter < 0x20 || letter == 0x7F ? '?' : static_cast<char>(letter);
    }
  }
  return result;
}

std::vector<std::string> items_of(std::string_view list, char separator) {
  std::vector<std::string> items;
  for (const auto item : std::views::split(list, separator)) items.emplace_back(item.begin(), item.end());
  if (items.empty()) items.emplace_back();
  return items;
}

std::optional<uint64_t> whole_number(std::string_view text, int base) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

}  // namespace ochre
