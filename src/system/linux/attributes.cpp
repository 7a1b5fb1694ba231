#include "system/attributes.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <fstream>
#include <sstream>

namespace ochre::system {

std::optional<std::string> read_bytes(const Path& path) {
  std::ostringstream content;
  if (!(content << std::ifstream(path, std::ios::binary).rdbuf())) return std::nullopt;
  return content.str();
}

std::optional<std::string> read_line(const Path& path) {
  std::string line;
  if (std::ifstream file(path); !std::getline(file, line)) return std::nullopt;
  return line;
}

std::optional<int64_t> read_integer(const Path& path) {
  const std::string line = read_line(path).value_or("");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), value);
  if (error != std::errc() || *end != '\0') return std::nullopt;
  return value;
}

std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> paths;
  std::error_code gone;
  for (std::filesystem::directory_iterator each(folder, gone), end; each != end; each.increment(gone))
    paths.push_back(each->path());
  std::ranges::sort(paths, [](const Path& a, const Path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

}  // namespace ochre::system
