// The console does the editing, and keeps the history.
#include "cli/line_editor.h"

#include "base/process.h"
#include "base/windows/console.h"
#include "cli/output.h"

namespace ochre::cli {

LineEditor::LineEditor()
    : screen_(!is_terminal(stderr) && is_terminal(stdout) ? stdout : stderr), editor_(nullptr), history_(nullptr) {}

LineEditor::~LineEditor() = default;

void LineEditor::set_prompt(bool continues) {
  write_output(continues ? "| " : "> ", screen_);
}

std::optional<std::string> LineEditor::read_line() {
  const windows::TypedLine line = windows::read_console_line();
  abandoned_ = line.is_abandoned;
  if (!line.text) write_output("\n", screen_);
  return line.text;
}

}  // namespace ochre::cli
