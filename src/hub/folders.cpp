#include "hub/folders.h"

#include <algorithm>

#include "base/log.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

namespace fs = std::filesystem;

bool is_real_folder(const Path& path) {
  std::error_code missing;
  return fs::is_directory(fs::symlink_status(path, missing));
}

}  // namespace

std::vector<Path> entries_of(const Path& folder) {
  std::vector<Path> paths;
  std::error_code missing;
  for (fs::directory_iterator entry(folder, missing), end; entry != end; entry.increment(missing)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::vector<Path> files_under(const Path& folder) {
  std::vector<Path> files;
  for (const Path& path : entries_of(folder)) {
    std::ranges::move(is_real_folder(path) ? files_under(path) : std::vector{path}, std::back_inserter(files));
  }
  return files;
}

void remove_empty_folders(const Path& folder) {
  if (!is_real_folder(folder)) return;
  for (const Path& path : entries_of(folder)) remove_empty_folders(path);
  std::error_code not_empty;
  fs::remove(folder, not_empty);
}

uint64_t size_of(const Path& path) {
  std::error_code missing;
  const uint64_t size = fs::file_size(path, missing);
  return missing ? 0 : size;
}

bool has_size(const Path& path, uint64_t size) {
  std::error_code missing;
  return fs::file_size(path, missing) == size;
}

FileLock lock(const Path& path, const std::string& name) {
  return {path, [&] { log("{}: waiting for another process that is writing it", printable(name)); }};
}

}  // namespace ochre::hub
