#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ochre {

using Path = std::filesystem::path;

// A regular file that any number of threads read at once. Every error names the file.
class InputFile {
 public:
  explicit InputFile(Path path);
  // One that exists only in memory.
  InputFile(Path name, std::vector<std::byte> content);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const Path& path() const { return path_; }
  uint64_t size() const { return size_; }
  void read(uint64_t offset, std::span<std::byte> into) const;
  // From the disk, since the program started.
  static uint64_t bytes_read_by_all();

 private:
  Path path_;
  int descriptor_;
  uint64_t size_ = 0;
  std::vector<std::byte> content_;
};

// Written under a temporary name. `commit` gives it its real one; without that call, nothing is left behind.
// What a killed process left under such a name is removed when the same file is next written.
class OutputFile {
 public:
  explicit OutputFile(Path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view text) { write(std::as_bytes(std::span(text))); }
  uint64_t size() const { return size_; }
  void commit();

 private:
  [[noreturn]] void fail() const;

  Path path_;
  Path temporary_;
  std::FILE* stream_ = nullptr;
  uint64_t size_ = 0;
};

// The whole of a file or a pipe, byte for byte. More than 64 MiB is an Error.
std::string read_stream(std::FILE* stream, const std::string& name);
std::string read_file(const Path& path);
// The same, less a leading byte-order mark. UTF-16 is an Error.
std::string read_text(const Path& path);
void write_file(const Path& path, std::string_view content);

// Where ochre keeps what it has learnt about this machine: the folder ochre in XDG_CACHE_HOME, or in ~/.cache.
Path state_folder();

}  // namespace ochre
