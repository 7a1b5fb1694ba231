#include "tools/plot.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>

#include "base/output_check.h"

namespace ochre {
namespace {

constexpr int chart_width = 380;
constexpr int chart_height = 260;
constexpr int left_margin = 70;
constexpr int right_margin = 30;
constexpr int panel_width = left_margin + chart_width + right_margin;
constexpr int top = 36;
constexpr int bottom = top + chart_height;
constexpr int legend_top = bottom + 64;
constexpr int line_height = 20;
constexpr std::string_view prompt_chart_title = "Prompt, tokens a second";
// Okabe and Ito's, which colour-blind readers can tell apart. Later curves reuse them with dashes.
constexpr std::array colours = {"#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"};

std::string text_at(double x, double y, std::string_view anchor, std::string_view words) {
  std::string text = std::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">)", x, y, anchor);
  for (const char letter : words)
    text += letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : letter == '&' ? "&amp;" : std::string(1, letter);
  return text + "</text>\n";
}

std::string stroke_of(size_t curve) {
  return std::format(R"(fill="none" stroke="{}" stroke-width="2"{})", colours[curve % colours.size()],
                     curve < colours.size() ? "" : R"( stroke-dasharray="6 3")");
}

// From zero, in at most six round steps.
struct Axis {
  double step;
  int steps;

  Axis(std::span<const SpeedCurve> curves, double SpeedPoint::* field, double least_step) {
    double highest = least_step;
    for (const SpeedCurve& curve : curves) {
      for (const SpeedPoint& point : curve.points) highest = std::max(highest, point.*field);
    }
    const double power = std::max(std::pow(10, std::floor(std::log10(highest / 6))), least_step);
    step = power * (highest <= 6 * power ? 1 : highest <= 12 * power ? 2 : highest <= 30 * power ? 5 : 10);
    steps = static_cast<int>(std::ceil(highest / step));
  }

  double share(double value) const { return value / step / steps; }
};

std::string chart(std::span<const SpeedCurve> curves, double SpeedPoint::* speed, int left, std::string_view title,
                  std::string_view axis) {
  const Axis across(curves, &SpeedPoint::place, 1);
  const Axis up(curves, speed, 0.01);
  const auto x = [&](double value) { return left + chart_width * across.share(value); };
  const auto y = [&](double value) { return bottom - chart_height * up.share(value); };
  const double middle = left + chart_width / 2.0;
  std::string svg = text_at(middle, top - 14, "middle", title) + text_at(middle, bottom + 38, "middle", axis);
  for (int tick = 0; tick <= across.steps; ++tick) {
    const double value = tick * across.step;
    svg += std::format("<path d=\"M{:.1f} {}v{}\" stroke=\"#ddd\"/>\n", x(value), top, chart_height);
    svg += text_at(x(value), bottom + 18, "middle", std::format("{:.9g}", value));
  }
  for (int tick = 0; tick <= up.steps; ++tick) {
    const double value = tick * up.step;
    svg += std::format("<path d=\"M{} {:.1f}h{}\" stroke=\"#ddd\"/>\n", left, y(value), chart_width);
    svg += text_at(left - 8, y(value) + 4, "end", std::format("{:.9g}", value));
  }
  for (size_t index = 0; index < curves.size(); ++index) {
    std::string corners;
    for (const SpeedPoint& point : curves[index].points) {
      corners += std::format("{:.1f},{:.1f} ", x(point.place), y(point.*speed));
      svg += std::format("<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2.5\" fill=\"{}\"/>\n", x(point.place),
                         y(point.*speed), colours[index % colours.size()]);
    }
    svg += std::format("<polyline points=\"{}\" {}/>\n", corners, stroke_of(index));
  }
  return svg;
}

}  // namespace

bool is_speed_plot(const Path& path) {
  const std::string prefix = read_file_prefix(path, 1024);
  return prefix.starts_with("<svg ") && prefix.find(prompt_chart_title) != std::string::npos;
}

std::string plot_speeds(std::span<const SpeedCurve> curves, std::string_view axis) {
  std::string svg = std::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" "
      "font-family=\"sans-serif\" font-size=\"13\">\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
      2 * panel_width, legend_top + line_height * curves.size());
  svg += chart(curves, &SpeedPoint::prompt, left_margin, prompt_chart_title, axis);
  svg += chart(curves, &SpeedPoint::generation, panel_width + left_margin, "Generation, tokens a second", axis);
  for (size_t index = 0; index < curves.size(); ++index) {
    const size_t y = legend_top + line_height * index;
    svg += std::format("<path d=\"M{} {}h28\" {}/>\n", left_margin, y, stroke_of(index));
    svg += text_at(left_margin + 36, y + 4, "start", curves[index].label);
  }
  return svg + "</svg>\n";
}

}  // namespace ochre
