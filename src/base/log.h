#pragma once

#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <utility>

namespace ochre {

// Writes one line to stderr, with control codes spelled out. Standard output carries results alone.
void log_line(std::string_view line);
void set_logging(bool enabled);

template <class... Args>
void log(std::format_string<Args...> text, Args&&... args) {
  log_line(std::format(text, std::forward<Args>(args)...));
}

// "512 B", "1.50 MiB", "2.32 GiB".
std::string byte_count(uint64_t bytes);

}  // namespace ochre
