#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/host.h"

// What the stores of models share. Other processes change them meanwhile, so whatever is missing counts as empty.
namespace ochre::hub {

// Sorted.
std::vector<Path> entries_of(const Path& folder);
// All but the folders, at any depth, sorted. A link is not followed.
std::vector<Path> files_under(const Path& folder);
// The folder itself goes too, if that leaves it empty.
void remove_empty_folders(const Path& folder);

uint64_t size_of(const Path& path);
bool has_size(const Path& path, uint64_t size);

// Says so if it has to wait. `name` is what the lock guards.
FileLock lock(const Path& path, const std::string& name);

}  // namespace ochre::hub
