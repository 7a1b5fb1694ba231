#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"

// The small files of sysfs and procfs. Any may be absent, forbidden, or fail as it is read; each of those is "empty".
namespace ochre::system {

std::optional<std::string> read_bytes(const Path& path);
std::optional<std::string> read_line(const Path& path);
// A decimal number, alone on its line.
std::optional<int64_t> read_integer(const Path& path);
// In order of name, with 9 before 10.
std::vector<Path> entries_of(const Path& folder);

}  // namespace ochre::system
