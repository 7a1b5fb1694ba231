#include "cli/bench_card_text.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/output.h"

namespace ochre::cli {
namespace {

using Json = nlohmann::ordered_json;

// Cards come from strangers, and go into pages.
std::string cell(const Json& value) {
  if (value.is_null()) return "unknown";
  if (value.is_number_float()) return std::format("{:.{}f}", value.get<double>(), value < 100 && value > -100 ? 2 : 0);
  return escape_markdown(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string sensors_cell(const Json& sensors) {
  std::string text;
  for (const auto& [field, words] : {std::pair{"core_mhz", "core MHz"},
                                     {"memory_mhz", "memory MHz"},
                                     {"watts", "W"},
                                     {"junction_celsius", "junction C"},
                                     {"edge_celsius", "edge C"}}) {
    const Json& value = sensors[field];
    text += std::format("{}{} {}", text.empty() ? "" : ", ", words,
                        value.is_null() ? "unknown" : std::format("{:.0f}", value.get<double>()));
  }
  return text;
}

std::string listed(const Json& object) {
  std::string text;
  for (const auto& [name, value] : object.items())
    text += std::format("{}{}={}", text.empty() ? "" : ", ", cell(name), cell(value));
  return text.empty() ? "none" : text;
}

Json read_card(const Path& path) {
  constexpr uint64_t largest_card = 64 << 10;
  constexpr int deepest = 8;
  const auto refuse = [&] {
    return Error("{}: is not a card; give the JSON file that `ochre bench-card` wrote", path.string());
  };
  if (InputFile(path).size() > largest_card) throw refuse();
  const auto check_depth = [&](int depth, Json::parse_event_t, Json&) {
    return depth <= deepest ? true : throw refuse();
  };
  Json card = Json::parse(read_text(path), check_depth, false);
  if (!card.is_object() || card["format"] != card_format || !card["version"].is_number()) throw refuse();
  if (card["version"] != card_version) {
    throw Error("{}: has version {}, and this ochre reads {}; use a newer ochre", path.string(), cell(card["version"]),
                card_version);
  }
  return card.flatten();
}

}  // namespace

std::string card_as_markdown(const Json& card) {
  std::string text = "| ochre bench card | |\n|---|---|\n";
  const auto row = [&](std::string_view title, const std::string& words) {
    text += std::format("| {} | {} |\n", title, words);
  };
  const Json& model = card["model"];
  row("Model", std::format("{}, {}, SHA-256 {}", cell(model["type"]), byte_count(model["bytes"]),
                           cell(model["sha256"]).substr(0, 16)));
  if (card["device_failed"] == true) row("Failure", "the GPU failed, or was found wrong, before the tests had ended");
  for (const Json& speed : card["speeds"]) {
    std::string words =
        std::format("**{} t/s**, the median of {}", cell(speed["tokens_per_second"]), speed["samples"].size());
    if (const Json& share = speed["share_of_bandwidth"]; !share.is_null())
      words += std::format("; {:.0f}% of the measured bandwidth", 100 * share.get<double>());
    row(cell(speed["test"]), words);
  }
  if (const Json& found = card["perplexity"]; !found.is_null()) {
    row("Perplexity",
        std::format("{:.4f} +/- {:.4f} over {} chunks, text {}", found["value"].get<double>(),
                    found["error"].get<double>(), cell(found["chunks"]), cell(found["text_sha256"]).substr(0, 16)));
  }
  for (const Json& device : card["devices"]) {
    const std::string name = cell(device["name"]);
    const Json& verify = device["verify"];
    const Json& bandwidth = device["bandwidth_bytes_per_second"];
    row(name, std::format("{}, target {}, {} GB/s measured", cell(device["description"]), cell(device["target"]),
                          cell(bandwidth.is_null() ? Json() : Json(bandwidth.get<double>() / 1e9))));
    row(name + " verify",
        std::format("{} passed, {} failed{}{}", cell(verify["passed"]), cell(verify["failed"]),
                    verify["quick"] == true ? " (quick)" : "",
                    verify["first_failure"].is_null() ? "" : "; first: " + cell(verify["first_failure"])));
    if (!device.contains("runtime")) continue;
    row(name + " driver", std::format("{}, {}; performance level {}", cell(device["driver"]), cell(device["runtime"]),
                                      cell(device["performance_level"])));
    row(name + " routes", listed(device["routes"]));
    if (!device.contains("before")) continue;
    row(name + " before", sensors_cell(device["before"]));
    row(name + " during", sensors_cell(device["during"]));
  }
  const Json& system = card["system"];
  row("Settings", listed(card["settings"]));
  row("System", std::format("{}, Linux {}, power profile {}", cell(system["processor"]), cell(system["kernel"]),
                            cell(system["power_profile"])));
  row("Variables", listed(card["variables"]));
  row("ochre",
      std::format("{} ({}), on {}", cell(card["ochre"]["version"]), cell(card["ochre"]["commit"]), cell(card["date"])));
  return text;
}

void validate_card_file(const Path& path) {
  read_card(path);
}

std::string compare_cards(const Path& first, const Path& second) {
  const Json a = read_card(first);
  const Json b = read_card(second);
  Json fields = a;
  fields.update(b);
  std::string text;
  for (const auto& item : fields.items()) {
    const std::string& field = item.key();
    const Json x = a.value(field, Json());
    const Json y = b.value(field, Json());
    if (x == y || field.find("/samples/") != std::string::npos) continue;
    const bool has_ratio = x.is_number() && y.is_number() && x != 0;
    text += std::format("| {} | {} | {} | {} |\n", cell(field.substr(1)), a.contains(field) ? cell(x) : "-",
                        b.contains(field) ? cell(y) : "-",
                        has_ratio ? std::format("{:.2f}", y.get<double>() / x.get<double>()) : "");
  }
  return text.empty() ? "The cards agree.\n" : "| Field | A | B | B / A |\n|---|---|---|---|\n" + text;
}

}  // namespace ochre::cli
