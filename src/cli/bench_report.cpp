#include "cli/bench_report.h"

#include <nlohmann/json.hpp>

#include <format>
#include <string_view>
#include <utility>

#include "base/log.h"
#include "cli/flags.h"
#include "cli/output.h"
#include "cli/version.h"
#include "tools/inspect.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

std::string text_of(const Json& value) {
  if (value.is_string()) return Json::parse(dump(value)).get<std::string>();  // as valid UTF-8
  if (value.is_boolean()) return value.get<bool>() ? "1" : "0";
  return value.is_null() ? "" : dump(value);
}

// Puts `prefix` before each `special`.
std::string escape(std::string_view text, char special, char prefix) {
  std::string result;
  for (const char letter : text) {
    if (letter == special) result += prefix;
    result += letter;
  }
  return result;
}

// A spreadsheet evaluates a cell that starts with one of = + - @. Some locales also start a cell at each semicolon.
std::string quote_csv(const Json& value) {
  const std::string text = printable(text_of(value));
  std::string guarded;
  for (const std::string& segment : split(text, ';')) {
    const bool is_formula = value.is_string() && segment.find_first_of("=+-@") != std::string::npos &&
                            segment.find_first_of("=+-@") == segment.find_first_not_of(" \"");
    guarded += std::format("{}{};", is_formula ? "'" : "", segment);
  }
  guarded.pop_back();
  return '"' + escape(guarded, '"', '"') + '"';
}

// In MySQL, a backslash before a quote would move the end of the literal, so that backslash is spelled \x5c.
std::string quote_sql(const Json& value) {
  const std::string text = escape(printable(text_of(value)), '\'', '\'') + '\'';
  std::string literal = "'";
  for (const char letter : text) {
    if (letter == '\'' && literal.back() == '\\') literal += "x5c";
    literal += letter;
  }
  return literal;
}

struct Cell {
  std::string_view title;
  int width;  // negative: aligned left
  std::string text;
};

std::string pad(std::string_view text, int width) {
  return width < 0 ? std::format("| {:<{}} ", text, -width) : std::format("| {:>{}} ", text, width);
}

std::string_view column_title(std::string_view field) {
  if (field == "n_threads") return "threads";
  if (field == "split_mode") return "sm";
  if (field == "flash_attn") return "fa";
  if (field == "tensor_split") return "ts";
  return field == "devices" ? "dev" : field;
}

// What no step accounts for is the host's: queueing, waiting, and fetching logits.
std::string profile_table(const Json& record) {
  const double whole = 1 / record["avg_ts"].get<double>();
  constexpr auto layout = "| {:<9} | {:<44} | {:>5} | {:>10} | {:>5} | {:>11} | {:>7} | {:>8} | {:>7} |\n";
  std::string text =
      std::format("\n{}, {}:\n\n", escape_markdown(text_of(record["model_type"])), text_of(record["test"]));
  text += std::format(layout, "device", "kind", "steps", "µs a token", "time", "bytes", "GB/s", "of limit", "TFLOPS");
  text += std::format(layout, "---", "---", "--:", "--:", "--:", "--:", "--:", "--:", "--:");
  const auto percent = [](double share) { return std::format("{:.0f}%", 100 * share); };
  double rest = whole;
  for (const Json& kind : record["profile"]) {
    const double seconds = kind["seconds"];
    const double operations = kind["operations"];
    const bool has_bytes = !kind["bytes"].is_null() && kind["bytes"] > 0;
    const double rate = has_bytes ? kind["bytes"].get<double>() / seconds : 0;
    text += std::format(
        layout, text_of(kind["device"]), text_of(kind["kind"]), text_of(kind["steps"]),
        std::format("{:.2f}", seconds * 1e6), percent(seconds / whole),
        has_bytes ? byte_count(kind["bytes"].get<uint64_t>()) : "", has_bytes ? std::format("{:.1f}", rate / 1e9) : "",
        has_bytes && !kind["bandwidth"].is_null() ? percent(rate / kind["bandwidth"].get<double>()) : "",
        operations > 0 ? std::format("{:.3f}", operations / seconds / 1e12) : "");
    rest -= seconds;
  }
  return text + std::format(layout, "", "the rest", "", std::format("{:.2f}", rest * 1e6), percent(rest / whole), "",
                            "", "", "");
}

}  // namespace

BenchReport::BenchReport(std::string format, std::FILE* stream, std::vector<std::string> settings)
    : format_(std::move(format)), stream_(stream), settings_(std::move(settings)) {}

std::string BenchReport::markdown(const Json& record) const {
  const auto real = [&](const char* field) { return record[field].get<double>(); };
  std::vector<Cell> cells = {
      {"model", -30, text_of(record["model_type"])},
      {"size", 10, byte_count(record["model_size"].get<uint64_t>())},
      {"params", 10, parameter_count(record["model_n_params"].get<uint64_t>())},
      {"backend", -10, text_of(record["backends"])},
      {"ngl", 3, text_of(record["n_gpu_layers"])},
  };
  // A row that was split unasked must not pass for one that was not.
  const bool hides_split = record["n_cpu_moe"] != 0 && std::ranges::count(settings_, "n_cpu_moe") == 0;
  if (hides_split) cells[3].text += std::format(" (ncmoe {})", text_of(record["n_cpu_moe"]));
  for (const std::string& field : settings_) cells.push_back({column_title(field), 9, text_of(record[field])});
  cells.push_back({"test", 15, text_of(record["test"])});
  cells.push_back({"t/s", 20, std::format("{:.2f} ± {:.2f}", real("avg_ts"), real("stddev_ts"))});
  cells.push_back({"GB/s", 8, record["avg_gbs"].is_null() ? "" : std::format("{:.2f}", real("avg_gbs"))});

  std::string titles, rule, row;
  for (const Cell& cell : cells) {
    titles += pad(cell.title, cell.width);
    rule += pad(cell.width < 0 ? std::string(-cell.width, '-') : std::string(cell.width - 1, '-') + ":", cell.width);
    row += pad(escape_markdown(cell.text), cell.width);
  }
  return (first_ ? titles + "|\n" + rule + "|\n" : "") + row + "|\n";
}

std::string BenchReport::csv(const Json& record) const {
  std::string titles, row;
  for (const auto& [field, value] : record.items()) {
    if (value.is_array()) continue;
    titles += field + ",";
    row += quote_csv(value) + ",";
  }
  titles.back() = row.back() = '\n';
  return first_ ? titles + row : row;
}

// Only llama-bench's own fields, so that rows of both programs fit in one table.
std::string BenchReport::sql(const Json& record) const {
  std::string columns, fields, values;
  for (const auto& [field, value] : record.items()) {
    if (value.is_array()) break;
    const char* comma = fields.empty() ? "" : ",";
    const char* type = value.is_string() ? "TEXT" : value.is_number_float() ? "REAL" : "INTEGER";
    columns += std::format("{}\n  {} {}", comma, field, type);
    fields += std::format("{}{}", comma, field);
    values += comma + quote_sql(value);
  }
  return (first_ ? std::format("CREATE TABLE IF NOT EXISTS llama_bench ({}\n);\n\n", columns) : "") +
         std::format("INSERT INTO llama_bench ({}) VALUES ({});\n", fields, values);
}

void BenchReport::add(const Json& record) {
  if (format_ == "md") write_output(markdown(record), stream_);
  if (format_ == "md" && record.contains("profile")) profiles_ += profile_table(record);
  if (format_ == "csv") write_output(csv(record), stream_);
  if (format_ == "sql") write_output(sql(record), stream_);
  if (format_ == "json") write_output((first_ ? "[\n" : ",\n") + dump(record, 2), stream_);
  if (format_ == "jsonl") write_output(dump(record) + "\n", stream_);
  first_ = false;
}

void BenchReport::finish() {
  if (format_ == "md")
    write_output(std::format("{}\nbuild: {} ({})\n", profiles_, build_commit, build_number), stream_);
  if (format_ == "json") write_output("\n]\n", stream_);
}

}  // namespace ochre::cli
