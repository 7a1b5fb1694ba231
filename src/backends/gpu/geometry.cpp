#include "backends/gpu/geometry.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "backends/gpu/kernels/arguments.h"
#include "base/error.h"

namespace ochre::gpu {
namespace {

// An empty family or layout, and zero rows, match all.
struct Rule {
  std::string_view family;
  std::optional<LayoutId> layout;
  int least_rows;
  ProductGeometry geometry;
};

// The first match wins. No AMD line has been measured on a card; `ochre tune` does that.
constexpr Rule rules[] = {
    // Without matrix instructions a tile costs as much as 16 dots less their unpacking, which 8-bit codes do not need.
    {"plain", LayoutId::int8_g32, 0, {1, 256, 13}},
    {"plain", {}, 0, {1, 256, 8}},
    // Each of an H100's 132 processors holds 512 threads of the tile kernel. Short of a vocabulary, all bands start at
    // once.
    {"nvidia", {}, 1 << 15, {1, 512, 2}},
    {"nvidia", {}, 2 * 132 * band_rows + 1, {1, 160, 2}},
    {"nvidia", {}, 132 * band_rows + 1, {1, 256, 2}},
    {"nvidia", {}, 0, {1, 512, 2}},
    {"", {}, 0, {1, 512, 3}},
};

constexpr std::string_view file_title = "ochre-tuning";
constexpr int file_version = 1;
constexpr std::string_view file_columns = "# layout rows columns dot_rounds tile_threads least_tile_slots";

std::optional<LayoutId> layout_named(std::string_view name) {
  for (int index = 0; index < static_cast<int>(LayoutId::count); ++index) {
    if (name == layout_name(static_cast<LayoutId>(index))) return static_cast<LayoutId>(index);
  }
  return std::nullopt;
}

bool is_usable(const ProductGeometry& geometry, int widest_wave) {
  const auto within = [](int value, int least, int most) { return value >= least && value <= most; };
  return within(geometry.dot_rounds, 1, most_strands) && within(geometry.least_tile_slots, 1, decode_slots + 1) &&
         within(geometry.tile_threads, 64, most_strands * band_rows) && geometry.tile_threads % widest_wave == 0;
}

}  // namespace

const ProductGeometry& Geometry::of(const ProductShape& shape) {
  if (const auto chosen = chosen_.find(shape); chosen != chosen_.end()) return used_[shape] = chosen->second;
  const Rule* rule = std::ranges::find_if(rules, [&](const Rule& each) {
    return (each.family.empty() || each.family == family_) && each.layout.value_or(shape.layout) == shape.layout &&
           shape.rows >= each.least_rows;
  });
  return used_[shape] = rule->geometry;
}

int Geometry::most_few_slots() const {
  return family_ == "nvidia" ? 2 * few_slots : few_slots;
}

int Geometry::processors() const {
  return family_ == "nvidia" ? 132 : 64;
}

bool Geometry::has_room(int groups, int runs) const {
  constexpr int processor_runs = 32;
  return divide_up(groups, processors()) * runs <= processor_runs;
}

void Geometry::choose(const ProductShape& shape, const ProductGeometry& geometry) {
  chosen_[shape] = geometry;
  ++revision_;
}

void Geometry::load(const Path& path) {
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return;
  std::istringstream lines(read_text(path));
  const auto refuse = [&](const std::string& cause) {
    throw Error("{}: {}; delete it, and run `ochre tune` again", path.string(), cause);
  };
  std::string title;
  int version = 0;
  if (!(lines >> title >> version) || title != file_title) refuse("is not a tuning file");
  if (version != file_version) refuse(std::format("has version {}, and this ochre reads {}", version, file_version));
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    std::istringstream words(line);
    std::string name;
    if (!(words >> name) || name.starts_with('#')) continue;
    const std::optional<LayoutId> layout = layout_named(name);
    ProductShape shape{layout.value_or(LayoutId::count)};
    ProductGeometry geometry{};
    words >> shape.rows >> shape.columns >> geometry.dot_rounds >> geometry.tile_threads >> geometry.least_tile_slots;
    if (!layout || !words || !is_usable(geometry, family_ == "nvidia" ? 32 : 64))
      refuse(std::format("line {} is not a usable setting", number));
    choose(shape, geometry);
  }
}

void Geometry::save(const Path& path) const {
  std::string text = std::format("{} {}\n{}\n", file_title, file_version, file_columns);
  for (const auto& [shape, geometry] : chosen_) {
    text += std::format("{} {} {} {} {} {}\n", layout_name(shape.layout), shape.rows, shape.columns,
                        geometry.dot_rounds, geometry.tile_threads, geometry.least_tile_slots);
  }
  std::filesystem::create_directories(path.parent_path());
  write_file(path, text);
}

}  // namespace ochre::gpu
