#pragma once

#include <cstdio>
#include <optional>
#include <string>

struct editline;
struct history;

namespace ochre::cli {

// Reads messages from the terminal, with editing and this run's history.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // A line that ends in a backslash continues on the next. Ctrl-C gives an empty text, and Ctrl-D none.
  std::optional<std::string> read();

 private:
  void set_prompt(bool continues);
  std::optional<std::string> read_line();

  std::FILE* screen_;
  [[maybe_unused]] editline* editor_;  // these two are for Linux
  [[maybe_unused]] struct history* history_;
  bool abandoned_ = false;  // the last line ended with Ctrl-C
};

}  // namespace ochre::cli
