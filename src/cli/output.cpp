#include "cli/output.h"

#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/process.h"

namespace ochre::cli {

void write_output(std::string_view text, std::FILE* stream) {
  if (std::fwrite(text.data(), 1, text.size(), stream) != text.size() || std::fflush(stream) != 0) {
    throw Error("{}: cannot write: {}", stream == stdout ? "standard output" : "standard error", std::strerror(errno));
  }
}

std::string escape_markdown(std::string_view text) {
  std::string escaped;
  for (const char letter : printable(text)) {
    if (std::string_view("\\|<>[]`*&").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

std::string for_display(std::string_view text) {
  static const bool on_terminal = is_terminal(stdout);
  return on_terminal ? printable(text, "\t\n") : std::string(text);
}

}  // namespace ochre::cli
