#include "hub/progress.h"

#include <algorithm>
#include <cstdio>

#include "base/host.h"
#include "base/log.h"
#include "hub/settings.h"

namespace ochre::hub {

Progress::Progress(std::string label, uint64_t total_bytes, uint64_t done_bytes)
    : label_(std::move(label)),
      total_(total_bytes),
      first_(done_bytes),
      done_(done_bytes),
      hidden_(switched_on("HF_HUB_DISABLE_PROGRESS_BARS")),
      columns_(stderr_columns()) {
  if (hidden_) return;
  log("{} ({}{})", label_, byte_count(total_), done_ > 0 ? ", resuming at " + byte_count(done_) : "");
}

Progress::~Progress() {
  if (!hidden_ && columns_ > 0 && done_ > first_) std::fputc('\n', stderr);
}

void Progress::advance(uint64_t bytes) {
  done_ += bytes;
  const auto period = std::chrono::milliseconds(columns_ > 0 ? 100 : 5000);
  const bool due = Clock::now() - drawn_ >= period || (done_ >= total_ && drawn_ != started_) ||
                   (columns_ > 0 && (done_ >= total_ || drawn_ == started_));
  if (!hidden_ && bytes > 0 && due) draw();
}

void Progress::draw() {
  drawn_ = Clock::now();
  const double fraction =
      std::min(1.0, static_cast<double>(done_) / static_cast<double>(std::max<uint64_t>(total_, 1)));
  const double rate =
      static_cast<double>(done_ - first_) / std::max(1e-3, std::chrono::duration<double>(drawn_ - started_).count());
  const auto left = static_cast<int64_t>(static_cast<double>(total_ - std::min(done_, total_)) / rate);
  const std::string figures =
      std::format("{:3}% {:>11} {:>11}/s {:3}:{:02} left", static_cast<int>(fraction * 100), byte_count(done_),
                  byte_count(static_cast<uint64_t>(rate)), left / 60, left % 60);
  if (columns_ == 0) return log_line(figures);
  const int width = std::clamp(columns_ - static_cast<int>(figures.size()) - 4, 0, 40);
  std::string line = std::format("[{:{}}] {}", std::string(static_cast<size_t>(fraction * width), '#'), width, figures);
  line.resize(std::min<size_t>(line.size(), columns_ - 1));  // a wrapped line could not be redrawn
  std::fprintf(stderr, "\r%s\033[K", line.c_str());
}

}  // namespace ochre::hub
