#include "cli/line_editor.h"

#include <histedit.h>

#include <cerrno>
#include <clocale>
#include <cstdlib>
#include <string_view>

#include "base/process.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

constexpr int remembered_lines = 1000;

const char* first_prompt(EditLine*) {
  return "> ";
}

const char* further_prompt(EditLine*) {
  return "| ";
}

unsigned char abandon_line(EditLine* editor, int) {
  void* abandoned = nullptr;
  el_get(editor, EL_CLIENTDATA, &abandoned);
  *static_cast<bool*>(abandoned) = true;
  return CC_EOF;
}

// The terminal marks both ends of a paste. What lies between is text, its line ends and tabs included.
unsigned char insert_paste(EditLine* editor, int) {
  constexpr std::wstring_view end = L"\x1b[201~";
  std::wstring text;
  for (wchar_t letter = 0; !text.ends_with(end); text += letter == L'\r' ? L'\n' : letter) {
    if (el_wgetc(editor, &letter) != 1) return CC_EOF;
  }
  text.resize(text.size() - end.size());
  el_winsertstr(editor, text.c_str());
  return CC_REFRESH;
}

// libedit drops the bytes that the locale has no character for, and containers often set no locale.
void use_utf8() {
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
}

}  // namespace

LineEditor::LineEditor()
    : screen_(!is_terminal(stderr) && is_terminal(stdout) ? stdout : stderr), history_(history_init()) {
  use_utf8();
  // The bundled terminal library knows only the toolchain's own folder (the empty entry), which may not be installed.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", 0);
  editor_ = el_init("ochre", stdin, screen_, stderr);
  HistEvent event;
  history(history_, &event, H_SETSIZE, remembered_lines);
  history(history_, &event, H_SETUNIQUE, 1);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_CLIENTDATA, &abandoned_);
  el_set(editor_, EL_ADDFN, "abandon-line", "Drop the line", abandon_line);
  el_set(editor_, EL_ADDFN, "insert-paste", "Insert pasted text", insert_paste);
  // While editing, Ctrl-C is a key. As a signal, it would be lost whenever it came between two reads.
  el_set(editor_, EL_SETTY, "-d", "-intr", nullptr);
  el_set(editor_, EL_BIND, "^C", "abandon-line", nullptr);
  el_set(editor_, EL_BIND, "\\e[200~", "insert-paste", nullptr);
  el_set(editor_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor_, nullptr);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read_line() {
  const auto mark_pastes = [&](bool on) {
    if (is_terminal(screen_)) write_output(on ? "\x1b[?2004h" : "\x1b[?2004l", screen_);
  };
  abandoned_ = false;
  int count = 0;
  mark_pastes(true);
  const char* typed = el_gets(editor_, &count);
  abandoned_ |= count < 0 && errno == EINTR;
  mark_pastes(false);
  if (typed == nullptr || count <= 0) {
    write_output("\n", screen_);
    return std::nullopt;
  }
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
  return line;
}

void LineEditor::set_prompt(bool continues) {
  el_set(editor_, EL_PROMPT, continues ? further_prompt : first_prompt);
}

}  // namespace ochre::cli
