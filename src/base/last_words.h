#pragma once

#include <string>

namespace ochre {

// If the process dies while one of these lives, by SIGKILL too, the text goes to stderr. Not on Windows.
class LastWords {
 public:
  explicit LastWords(const std::string& text);
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords();

 private:
  [[maybe_unused]] int pipe_ = -1;
};

}  // namespace ochre
