#include "base/standard_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <format>

namespace ochre {

// If it was closed, a file that this process opened has its number, and no inherited descriptor has FD_CLOEXEC.
bool has_standard_input() {
  return fcntl(STDIN_FILENO, F_GETFD) == 0 && (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) != O_WRONLY;
}

bool wait_for_standard_input(std::chrono::milliseconds timeout) {
  pollfd request{.fd = STDIN_FILENO, .events = POLLIN};
  return TEMP_FAILURE_RETRY(poll(&request, 1, static_cast<int>(timeout.count()))) > 0;
}

bool is_standard_input_dedicated_pipe() {
  struct stat input_status{};
  if (fstat(STDIN_FILENO, &input_status) != 0 || !S_ISFIFO(input_status.st_mode) || getppid() <= 1) return false;
  std::error_code error;
  std::filesystem::directory_iterator descriptor(std::format("/proc/{}/fd", getppid()), error), end;
  for (; !error && descriptor != end; descriptor.increment(error)) {
    // Without permission to follow the links, nothing is known.
    if (is_standard_input_file(descriptor->path()) || std::filesystem::read_symlink(descriptor->path(), error).empty())
      return false;
  }
  return !error;
}

// std::filesystem::equivalent does not compare pipes.
bool is_standard_input_file(const Path& path) {
  struct stat input_status{}, file_status{};
  return fstat(STDIN_FILENO, &input_status) == 0 && stat(path.c_str(), &file_status) == 0 &&
         input_status.st_dev == file_status.st_dev && input_status.st_ino == file_status.st_ino;
}

}  // namespace ochre
