#pragma once

#include <cstdint>
#include <cstdio>
#include <span>
#include <string>

#include "base/file.h"

// The calls that differ between Linux and Windows, for the classes of this folder. Those on files fail as in POSIX,
// with errno set. No child process inherits what they open.
namespace ochre::os {

// Descriptors. A file may be renamed or removed while one is open.
int open_to_read(const Path& path);
int open_to_append(const Path& path);
// `mode` is "rb" or "wb".
std::FILE* open_stream(const Path& path, const char* mode);

// Any number of threads may read at once.
int64_t read_at(int descriptor, std::span<std::byte> into, uint64_t offset);
int64_t size_of(int descriptor);
bool make_empty(int descriptor);
bool flush_to_disk(int descriptor);
bool rename_over(const Path& from, const Path& to);
// Until the descriptor is closed. If another process has the lock and `waits` is false, errno is EWOULDBLOCK.
bool lock(int descriptor, bool waits);
bool means_full_disk(int error);

struct Library {
  void* handle = nullptr;
  std::string text;  // its path, or why it does not load
  bool is_absent = false;
};
Library open_library(const std::string& name);
void* find_symbol(void* library, const char* name);

}  // namespace ochre::os
