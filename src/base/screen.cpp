#include "base/screen.h"

#include <cstdio>
#include <format>

namespace ochre {

// Each line is cleared before it is written: clearing after a full one would take its last letter.
void Screen::show(std::span<const std::string> lines) {
  std::string frame;
  for (int row = 0, rows = size().rows; row < rows; ++row)
    frame += std::format("\x1b[{};1H\x1b[K{}", row + 1, row < std::ssize(lines) ? lines[row] : "");
  std::fwrite(frame.data(), 1, frame.size(), stdout);
  std::fflush(stdout);
}

}  // namespace ochre
