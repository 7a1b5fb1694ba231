#include "base/os.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

namespace ochre::os {

// O_NONBLOCK keeps a named pipe from hanging the open.
int open_to_read(const Path& path) {
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

int open_to_append(const Path& path) {
  return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
}

std::FILE* open_stream(const Path& path, const char* mode) {
  return std::fopen(path.c_str(), (std::string(mode) + 'e').c_str());
}

int64_t read_at(int descriptor, std::span<std::byte> into, uint64_t offset) {
  return pread(descriptor, into.data(), into.size(), static_cast<off_t>(offset));
}

int64_t size_of(int descriptor) {
  return lseek(descriptor, 0, SEEK_END);
}

bool make_empty(int descriptor) {
  return ftruncate(descriptor, 0) == 0;
}

bool flush_to_disk(int descriptor) {
  return fsync(descriptor) == 0;
}

bool rename_over(const Path& from, const Path& to) {
  return std::rename(from.c_str(), to.c_str()) == 0;
}

bool lock(int descriptor, bool waits) {
  return flock(descriptor, waits ? LOCK_EX : LOCK_EX | LOCK_NB) == 0;
}

bool means_full_disk(int error) {
  return error == ENOSPC || error == EDQUOT || error == EFBIG;
}

Library open_library(const std::string& name) {
  void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const std::string cause = dlerror();
    return {nullptr, cause, cause.starts_with(name + ": cannot open")};
  }
  const link_map* map = nullptr;
  return {handle, dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : name};
}

void* find_symbol(void* library, const char* name) {
  return dlsym(library, name);
}

}  // namespace ochre::os
