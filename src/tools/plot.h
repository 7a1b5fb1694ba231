#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace ochre {

struct SpeedPoint {
  double place;   // along the axis
  double prompt;  // tokens a second
  double generation;
};

struct SpeedCurve {
  std::string label;  // valid UTF-8, with no control characters
  std::vector<SpeedPoint> points;
};

// An SVG of two charts, for prompts and for generation. No number is negative.
std::string plot_speeds(std::span<const SpeedCurve> curves, std::string_view axis);

// Whether the file is a result of `plot_speeds`.
bool is_speed_plot(const Path& path);

}  // namespace ochre
