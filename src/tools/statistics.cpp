#include "tools/statistics.h"

#include <algorithm>
#include <cmath>

namespace ochre {

void Moments::add(double value) {
  const double distance = value - mean_;
  mean_ += distance / ++count_;
  squared_distances_ += distance * (value - mean_);
}

double Moments::variance() const {
  return count_ < 2 ? 0 : squared_distances_ / (count_ - 1);
}

double Moments::deviation() const {
  return std::sqrt(variance());
}

double Moments::error_of_mean() const {
  return count_ < 2 ? 0 : std::sqrt(variance() / count_);
}

double percentile(std::span<const double> sorted, double fraction) {
  const double place = fraction * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

}  // namespace ochre
