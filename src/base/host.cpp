#include "base/host.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/os.h"

namespace ochre {
namespace {

int open_for_writing(const Path& path) {
  const int descriptor = os::open_to_append(path);
  if (descriptor < 0) throw Error("{}: cannot write: {}; choose another folder", path.string(), std::strerror(errno));
  return descriptor;
}

}  // namespace

int process_id() {
  return getpid();
}

FileLock::FileLock(const Path& path, const std::function<void()>& before_waiting)
    : descriptor_(open_for_writing(path)) {
  if (os::lock(descriptor_, false)) return;
  if (errno == EWOULDBLOCK) before_waiting();
  while (!os::lock(descriptor_, true)) {
    const int cause = errno;
    if (cause == EINTR) continue;
    close(descriptor_);
    throw Error("{}: cannot lock: {}; choose a folder on another disk", path.string(), std::strerror(cause));
  }
}

FileLock::~FileLock() {
  close(descriptor_);
}

GrowingFile::GrowingFile(Path path)
    : path_(std::move(path)), descriptor_(open_for_writing(path_)), size_(os::size_of(descriptor_)) {}

GrowingFile::~GrowingFile() {
  close(descriptor_);
  if (std::error_code gone; size_ == 0) std::filesystem::remove(path_, gone);
}

void GrowingFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail();
    size_ += count;
    bytes.remove_prefix(count);
  }
}

void GrowingFile::clear() {
  if (!os::make_empty(descriptor_)) fail();
  size_ = 0;
}

void GrowingFile::finish_as(const Path& name) {
  if (!os::flush_to_disk(descriptor_) || !os::rename_over(path_, name)) fail();
}

void GrowingFile::fail() {
  size_ = 0;
  throw Error("{}: cannot write: {}; free some space or choose another disk", path_.string(), std::strerror(errno));
}

}  // namespace ochre
