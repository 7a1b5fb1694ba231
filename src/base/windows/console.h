#pragma once

#include <optional>
#include <string>

namespace ochre::windows {

struct TypedLine {
  std::optional<std::string> text;  // in UTF-8, without its end; none after Ctrl-C, Ctrl-D or Ctrl-Z
  bool is_abandoned = false;        // it was Ctrl-C
};

TypedLine read_console_line();

}  // namespace ochre::windows
