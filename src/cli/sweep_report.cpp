#include "cli/sweep_report.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/output_check.h"
#include "cli/input.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

struct Column {
  const char* field;
  std::string_view title;
  int width;
  int digits;
  bool only_batched = false;
};

constexpr Column columns[] = {
    {"pp", "PP", 6, 0},       {"tg", "TG", 6, 0},
    {"pl", "B", 4, 0, true},  {"n_kv", "N_KV", 6, 0},
    {"t_pp", "T_PP s", 8, 3}, {"speed_pp", "S_PP t/s", 8, 2},
    {"t_tg", "T_TG s", 8, 3}, {"speed_tg", "S_TG t/s", 8, 2},
    {"t", "T s", 8, 3, true}, {"speed", "S t/s", 8, 2, true},
};

Json record_of(const Engine& engine, const Round& round, bool is_batched) {
  const int batch = engine.placement().cache.batch_rows;
  const double read = round.prompt_tokens();
  const double generated = round.sequences * round.generated;
  const double seconds = round.prompt_seconds + round.generation_seconds;
  Json record = {{"n_kv_max", engine.context()},
                 {"n_batch", batch},
                 {"n_ubatch", batch},
                 {"flash_attn", 1},
                 {"n_gpu_layers", engine.placement().gpu_layers},
                 {"n_threads", engine.threads()},
                 {"n_threads_batch", engine.threads()},
                 {"pp", round.prompt},
                 {"tg", round.generated},
                 {"n_kv", is_batched ? round.positions() : round.depth},
                 {"t_pp", round.prompt_seconds},
                 {"speed_pp", read / round.prompt_seconds},
                 {"t_tg", round.generation_seconds},
                 {"speed_tg", generated / round.generation_seconds}};
  if (!is_batched) return record;
  record.update({{"is_pp_shared", round.shares_prompt ? 1 : 0},
                 {"pl", round.sequences},
                 {"t", seconds},
                 {"speed", (read + generated) / seconds}});
  return record;
}

std::string table_row(const Json& record, bool with_titles) {
  std::string titles = "|", rule = "|", row = "|";
  for (const Column& column : columns) {
    if (!record.contains(column.field)) continue;
    const int width = column.width + (row.size() > 1 ? 1 : 0);
    titles += std::format("{:>{}} |", column.title, width);
    rule += std::string(width + 1, '-') + "|";
    row += std::format("{:{}.{}f} |", record[column.field].get<double>(), width, column.digits);
  }
  return (with_titles ? titles + "\n" + rule + "\n" : "") + row + "\n";
}

// The fields of a row of either form, or none. A row of titles is remembered in `fields`.
Json parse_line(const std::string& line, std::vector<std::string>& fields) {
  if (line.find('|') == std::string::npos) return Json::parse(line, nullptr, false);
  const std::vector<std::string> cells = split(line, '|');
  Json record = Json::object();
  fields.resize(std::max(fields.size(), cells.size()));
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t start = std::min(cells[i].find_first_not_of(" \t"), cells[i].size());
    const std::string cell = cells[i].substr(start, cells[i].find_last_not_of(" \t") + 1 - start);
    if (const Column* column = std::ranges::find(columns, cell, &Column::title); column != std::end(columns))
      fields[i] = column->field;
    if (Json number = Json::parse(cell, nullptr, false); number.is_number()) record[fields[i]] = std::move(number);
  }
  return record;
}

std::optional<SpeedPoint> point_of(const Json& record, bool is_batched) {
  constexpr double largest = 1e12;
  if (!record.is_object() || record.contains("pl") != is_batched) return std::nullopt;
  std::array<double, 3> values{};
  for (int i = 0; const char* field : {is_batched ? "pl" : "n_kv", "speed_pp", "speed_tg"}) {
    const auto found = record.find(field);
    if (found == record.end() || !found->is_number() || *found < 0 || *found > largest) return std::nullopt;
    values[i++] = *found;
  }
  return SpeedPoint{values[0], values[1], values[2]};
}

}  // namespace

SweepReport::SweepReport(Flags& flags, bool is_batched) : is_batched_(is_batched) {
  flags.section("Output");
  flags.add("-o --output-format FORMAT", "md or jsonl (md)",
            [this](const std::string& text) { format_ = to_choice(text, "md jsonl"); });
  flags.add_text("--plot FILE", "Draw the speeds as an SVG", plot_path_);
  flags.add("--overlay FILE", "Draw these saved results too, ochre's or llama.cpp's; repeat it for more",
            [this](const std::string& path) { overlays_.push_back(path); });
}

void SweepReport::prepare() {
  if (has_overlays() && plot_path_.empty()) throw Error("--overlay: has nowhere to be drawn; add --plot FILE.svg");
  if (plot_path_.empty()) return;
  if (!is_one_of(Path(plot_path_).extension().string(), ".svg"))
    throw Error("--plot {}: the plot is an SVG, so end the name with .svg", plot_path_);
  check_output(plot_path_, {.input_paths = {overlays_.begin(), overlays_.end()},
                            .is_replaceable = is_speed_plot,
                            .refusal_reason = "is not a plot of speeds"});
  for (const std::string& path : overlays_) read_saved(path);
  saved_curves_ = curves_.size();
}

void SweepReport::read_saved(const Path& path) {
  const size_t before = curves_.size();
  std::vector<std::string> fields;
  for (const std::string& line : split(read_clean_text(path), '\n')) {
    const Json record = parse_line(line, fields);
    const std::optional<SpeedPoint> point = point_of(record, is_batched_);
    if (!point) continue;
    const auto count = [&](const char* field) {
      return record.contains(field) && record[field].is_number() ? record[field].dump() : "?";
    };
    const std::string sizes = is_batched_ ? std::format(", PP {}, TG {}", count("pp"), count("tg")) : "";
    extend(path.stem().string() + sizes, *point, curves_.size() == before);
  }
  if (curves_.size() > before) return;
  throw Error("{}: holds no results of {}-bench; give its table or its JSON lines", path.string(),
              is_batched_ ? "batched" : "sweep");
}

// A place that does not advance starts another run.
void SweepReport::extend(const std::string& label, const SpeedPoint& point, bool is_first) {
  if (is_first || point.place <= curves_.back().points.back().place) {
    const std::string valid = Json::parse(Json(label).dump(-1, ' ', false, Json::error_handler_t::replace));
    curves_.push_back({printable(valid)});
  }
  curves_.back().points.push_back(point);
}

void SweepReport::add(const Engine& engine, const Round& round, const std::string& label) {
  const Json record = record_of(engine, round, is_batched_);
  const bool is_first = curves_.size() == saved_curves_;
  write_output(format_ == "md" ? table_row(record, is_first) : record.dump() + "\n");
  if (const std::optional<SpeedPoint> point = point_of(record, is_batched_)) extend(label, *point, is_first);
}

void SweepReport::finish() const {
  if (plot_path_.empty()) return;
  std::vector<SpeedCurve> curves = curves_;
  std::ranges::rotate(curves, curves.begin() + saved_curves_);
  write_file(plot_path_, plot_speeds(curves, is_batched_ ? "Sequences" : "Positions in the cache"));
}

}  // namespace ochre::cli
