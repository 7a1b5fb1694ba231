#pragma once

#include <cstdio>
#include <format>
#include <string>
#include <string_view>
#include <utility>

#include "base/printable.h"

namespace ochre::cli {

// Writes at once. A failure, such as a full disk, is an Error.
void write_output(std::string_view text, std::FILE* stream = stdout);

template <class... Args>
void print(std::format_string<Args...> text, Args&&... args) {
  write_output(std::format(text, std::forward<Args>(args)...));
}

// Text that stays text in a Markdown table cell: no control character, delimiter, link or HTML.
std::string escape_markdown(std::string_view text);

// If standard output is a terminal, the printable text with its tabs and newlines. Otherwise the text itself.
std::string for_display(std::string_view text);

}  // namespace ochre::cli
