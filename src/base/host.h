#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/file.h"

namespace ochre {

int process_id();

// The width of the terminal that stderr goes to; 0 if it goes elsewhere.
int stderr_columns();

// Keeps other processes out for as long as it lives. The system releases it if the process dies.
class FileLock {
 public:
  // Calls `before_waiting` if another process holds the lock.
  FileLock(const Path& path, const std::function<void()>& before_waiting);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

// A file that grows across runs of the program. It is removed if a write fails, to give the space back.
class GrowingFile {
 public:
  explicit GrowingFile(Path path);
  GrowingFile(const GrowingFile&) = delete;
  GrowingFile& operator=(const GrowingFile&) = delete;
  // Removes the file if it is empty.
  ~GrowingFile();

  uint64_t size() const { return size_; }
  void append(std::string_view bytes);
  void clear();
  void finish_as(const Path& name);

 private:
  [[noreturn]] void fail();

  Path path_;
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace ochre
