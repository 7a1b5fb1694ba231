#include "base/file.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/os.h"
#include "base/program.h"

namespace ochre {
namespace {

constexpr size_t largest_whole_file = 64 << 20;

std::atomic<uint64_t> bytes_read = 0;

void refuse_irregular(const Path& path) {
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(path, absent);
  if (absent || is_regular_file(status)) return;
  throw Error("{}: is {}; name a file", path.string(), is_directory(status) ? "a folder" : "not a regular file");
}

// A writer locks its file before the first byte.
void remove_abandoned_partials(const Path& path) {
  const std::string start = path.filename().string() + '.';
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(path.has_parent_path() ? path.parent_path() : ".", ignored)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(start) || name.find_first_not_of("0123456789-", start.size()) != name.rfind('.') ||
        !name.ends_with(".partial") || name.find('-', start.size()) == std::string::npos) {
      continue;
    }
    const int descriptor = os::open_to_read(entry.path());
    if (descriptor < 0) continue;
    if (os::size_of(descriptor) > 0 && os::lock(descriptor, false)) std::filesystem::remove(entry.path(), ignored);
    close(descriptor);
  }
}

}  // namespace

InputFile::InputFile(Path path) : path_(std::move(path)) {
  refuse_irregular(path_);
  descriptor_ = os::open_to_read(path_);
  if (descriptor_ < 0) throw Error("{}: cannot open: {}; check the path", path_.string(), std::strerror(errno));
  size_ = std::max<int64_t>(os::size_of(descriptor_), 0);
}

InputFile::InputFile(Path name, std::vector<std::byte> content)
    : path_(std::move(name)), descriptor_(-1), size_(content.size()), content_(std::move(content)) {}

InputFile::~InputFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::read(uint64_t offset, std::span<std::byte> into) const {
  if (descriptor_ < 0 && offset + into.size() <= size_) {
    std::memcpy(into.data(), content_.data() + offset, into.size());
    return;
  }
  while (!into.empty()) {
    const int64_t count = os::read_at(descriptor_, into, offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw Error("{}: cannot read: {}", path_.string(), std::strerror(errno));
    if (count == 0) throw Error("{}: is truncated at byte {}; download it again", path_.string(), offset);
    bytes_read += count;
    offset += count;
    into = into.subspan(count);
  }
}

uint64_t InputFile::bytes_read_by_all() {
  return bytes_read;
}

OutputFile::OutputFile(Path path) : path_(std::move(path)) {
  // The final rename would replace a device or a pipe, and would fail on a folder only after all the work.
  refuse_irregular(path_);
  remove_abandoned_partials(path_);
  static std::atomic<int> opened = 0;
  temporary_ = std::format("{}.{}-{}.partial", path_.string(), getpid(), opened++);
  stream_ = os::open_stream(temporary_, "wb");
  if (stream_ == nullptr) fail();
  os::lock(fileno(stream_), true);  // where locks do not work, nothing is removed either
}

OutputFile::~OutputFile() {
  if (stream_ != nullptr) std::fclose(stream_);
  if (std::error_code gone; !temporary_.empty()) std::filesystem::remove(temporary_, gone);
}

void OutputFile::write(std::span<const std::byte> bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), 1, bytes.size(), stream_) != bytes.size()) fail();
  size_ += bytes.size();
}

void OutputFile::commit() {
  if (std::fflush(stream_) != 0 || !os::flush_to_disk(fileno(stream_))) fail();
  if (std::fclose(std::exchange(stream_, nullptr)) != 0) fail();
  if (!os::rename_over(temporary_, path_)) fail();
  temporary_.clear();
}

void OutputFile::fail() const {
  const int cause = errno;
  const bool full = os::means_full_disk(cause);
  throw Error("{}: cannot write: {}; {}", path_.string(), std::strerror(cause),
              full ? "free some space or choose another disk" : "choose another path");
}

std::string read_stream(std::FILE* stream, const std::string& name) {
  std::string content;
  std::array<char, 65536> piece;
  while (std::feof(stream) == 0) {
    const size_t count = std::fread(piece.data(), 1, piece.size(), stream);
    if (std::ferror(stream) != 0) throw Error("{}: cannot read: {}", name, std::strerror(errno));
    if (content.size() + count > largest_whole_file)
      throw Error("{}: is over the limit of {} MiB; check that it is the right file", name, largest_whole_file >> 20);
    content.append(piece.data(), count);
  }
  return content;
}

std::string read_file(const Path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(os::open_stream(path, "rb"), std::fclose);
  if (!stream) throw Error("{}: cannot open: {}; check the path", path.string(), std::strerror(errno));
  return read_stream(stream.get(), path.string());
}

std::string read_text(const Path& path) {
  std::string content = read_file(path);
  if (content.starts_with("\xFF\xFE") || content.starts_with("\xFE\xFF")) {
    throw Error("{}: is UTF-16; save it as UTF-8", path.string());
  }
  if (content.starts_with("\xEF\xBB\xBF")) content.erase(0, 3);
  return content;
}

void write_file(const Path& path, std::string_view content) {
  OutputFile file(path);
  file.write(content);
  file.commit();
}

Path state_folder() {
  if (const char* cache = std::getenv("XDG_CACHE_HOME"); cache != nullptr && *cache != 0) return Path(cache) / "ochre";
  return home_folder() / ".cache" / "ochre";
}

}  // namespace ochre
