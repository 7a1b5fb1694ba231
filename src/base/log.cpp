#include "base/log.h"

#include <atomic>
#include <cstdio>
#include <ranges>

#include "base/printable.h"

namespace ochre {
namespace {
std::atomic<bool> logging = true;
}

void log_line(std::string_view line) {
  if (!logging) return;
  // A newline is kept only before an indented continuation, which cannot be mistaken for a new log entry.
  constexpr std::string_view continuation = "\n  ";
  std::string whole;  // MinGW's fprintf would write a byte at a time
  for (const auto part : line | std::views::split(continuation))
    whole.append(whole.empty() ? "" : continuation).append(printable(std::string_view(part)));
  whole += '\n';
  std::fwrite(whole.data(), 1, whole.size(), stderr);
}

void set_logging(bool enabled) {
  logging = enabled;
}

std::string byte_count(uint64_t bytes) {
  if (bytes < 1024) return std::format("{} B", bytes);
  double amount = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KiB", "MiB", "GiB"}) {
    if (amount < 1024) return std::format("{:.2f} {}", amount, unit);
    amount /= 1024;
  }
  return std::format("{:.2f} TiB", amount);
}

}  // namespace ochre
