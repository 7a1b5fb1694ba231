#include "cli/line_editor.h"

namespace ochre::cli {

std::optional<std::string> LineEditor::read() {
  std::string text;
  while (true) {
    set_prompt(!text.empty());
    const std::optional<std::string> line = read_line();
    if (!line) return abandoned_ ? std::optional<std::string>("") : std::nullopt;
    text += *line;
    if (!line->ends_with('\\')) return text;
    text.back() = '\n';
  }
}

}  // namespace ochre::cli
