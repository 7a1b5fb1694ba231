#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string>

namespace ochre {

// The whole of the terminal on standard output, for as long as this lives. One at a time.
class Screen {
 public:
  enum class Event : uint8_t { timeout, redraw, up, down, page_up, page_down, quit };

  struct Size {
    int columns;
    int rows;
  };

  static bool is_available();
  // Whether the locale is UTF-8.
  static bool has_unicode();

  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  Size size() const;
  // Replaces what is shown. The lines must fit.
  void show(std::span<const std::string> lines);
  // q, Ctrl-C and the signals that ask a program to end are `quit`. Ctrl-Z gives the terminal back meanwhile.
  Event wait(std::chrono::steady_clock::time_point deadline);

 private:
  Event read_keys();

  bool reads_keys_;
};

}  // namespace ochre
