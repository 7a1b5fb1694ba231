#include "base/last_words.h"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <tuple>

namespace ochre {

// A shell waits for a line from a pipe, whose end closes when this process does.
LastWords::LastWords(const std::string& text) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[0], STDIN_FILENO);
  const char* const words[] = {"sh", "-c", R"(read -r line || printf %s "$0" >&2)", text.c_str(), nullptr};
  if (posix_spawn(nullptr, "/bin/sh", &actions, nullptr, const_cast<char* const*>(words), nullptr) == 0) {
    pipe_ = ends[1];
  } else {
    close(ends[1]);
  }
  posix_spawn_file_actions_destroy(&actions);
  // The reading end stays open here too, so that writing never raises SIGPIPE.
}

LastWords::~LastWords() {
  if (pipe_ >= 0) std::ignore = write(pipe_, "\n", 1);
}

}  // namespace ochre
