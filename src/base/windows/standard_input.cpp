#include "base/standard_input.h"

#include <windows.h>

#include <thread>

namespace ochre {

bool has_standard_input() {
  return GetFileType(GetStdHandle(STD_INPUT_HANDLE)) != FILE_TYPE_UNKNOWN;
}

// An anonymous pipe cannot be waited on. Peeking fails at its end.
bool wait_for_standard_input(std::chrono::milliseconds timeout) {
  constexpr std::chrono::milliseconds poll_interval(10);
  HANDLE input = GetStdHandle(STD_INPUT_HANDLE);
  if (GetFileType(input) != FILE_TYPE_PIPE) return true;
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  for (DWORD available_bytes = 0;
       PeekNamedPipe(input, nullptr, 0, nullptr, &available_bytes, nullptr) != 0 && available_bytes == 0;) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(poll_interval);
  }
  return true;
}

bool is_standard_input_dedicated_pipe() {
  return false;
}

// No path names standard input here.
bool is_standard_input_file(const Path&) {
  return false;
}

}  // namespace ochre
