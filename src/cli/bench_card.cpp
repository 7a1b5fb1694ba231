#include <nlohmann/json.hpp>

#include <chrono>

#include "base/error.h"
#include "base/log.h"
#include "base/output_check.h"
#include "cli/bench_card_text.h"
#include "cli/commands.h"
#include "cli/compatibility.h"
#include "cli/input.h"
#include "cli/json.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "cli/provenance.h"
#include "cli/version.h"
#include "engine/fit.h"
#include "hub/checksum.h"
#include "tools/perplexity.h"
#include "tools/profile.h"
#include "tools/sensor_log.h"
#include "tools/verify.h"

namespace ochre::cli {
namespace {

struct CardSettings {
  ModelSource source;
  EngineOptions engine{.purpose = Purpose::measurement};
  BenchOptions bench;
  int prompt = 2048;
  int generated = 128;
  int chunks = 4;
  bool quick = false;
  std::string text_path;
  std::string output_path;
  std::string compared[2];
};

CardSettings parse_card(Arguments arguments) {
  CardSettings settings;
  Flags flags(
      "bench-card -m FILE [FLAGS], or ochre bench-card --compare A B",
      "Measures speed, checks the device, and prints a Markdown card with the facts that explain both. The same\n"
      "goes to a JSON file. Neither holds a user's name, a host's name or a path.");
  add_source_flags(flags, settings.source);
  flags.section("Card");
  flags.add("-p --n-prompt N", "Prompt tokens; 0 skips (2048)",
            [&](const std::string& text) { settings.prompt = to_integer(text, 0, largest_context); });
  flags.add("-n --n-gen N", "Generated tokens; 0 skips (128)",
            [&](const std::string& text) { settings.generated = to_integer(text, 0, largest_context); });
  flags.add_integer("-r --repetitions N", "Timed runs of each test (5)", settings.bench.repetitions, 1);
  flags.add_text("-f --file FILE", "Also measure perplexity on this text", settings.text_path);
  flags.add_integer("--chunks N", "Its most chunks of 512 tokens (4)", settings.chunks, -1);
  flags.add_switch("--quick", "Verify at small sizes only", settings.quick);
  flags.add_text("-o --output FILE", "The JSON file (ochre-card-DATE-TIME.json)", settings.output_path);
  flags.add_text("--compare A", "Measure nothing, and show how this card's JSON differs", settings.compared[0]);
  flags.add_text("--with B", "The card that it is compared with", settings.compared[1]);
  add_engine_flags(flags, settings.engine);
  add_compatibility_flags(flags, Dialect::engine);
  flags.exclude("--compare", "-m");
  flags.parse(arguments, {"--with"});
  if (settings.compared[0].empty() != settings.compared[1].empty())
    throw Error("a model is named with -m FILE, and two cards are compared with --compare A B");
  if (settings.prompt + settings.generated == 0) throw Error("nothing to measure; give -p or -n a count above 0");
  return settings;
}

Json time_test(Engine& engine, const BenchTest& test, const BenchOptions& options) {
  log("measuring {}", test.name());
  const BenchResult result = bench(engine, test, options);
  std::vector<double> rates = result.tokens_per_second();
  std::ranges::sort(rates);
  return {{"test", test.name()},
          {"tokens_per_second", percentile(rates, 0.5)},
          {"samples", result.tokens_per_second()},
          {"bytes_per_token", or_null(result.bytes_per_token)},
          {"share_of_bandwidth", nullptr}};
}

Json score_text(Engine& engine, const Corpus& corpus, const Tokenizer& tokenizer, const Path& path) {
  const EvaluationOptions options{.bos = tokenizer.adds_bos() ? tokenizer.bos() : std::nullopt};
  const Estimate found = measure_perplexity(engine, corpus, options, nullptr, [](int, const Perplexity&) {}).estimate();
  hub::Checksum checksum(hub::Checksum::sha256);
  checksum.add(read_file(path));
  return {
      {"value", found.value}, {"error", found.error}, {"chunks", corpus.chunks()}, {"text_sha256", checksum.finish()}};
}

// Fills in all that needs the model, and returns each device's GPU.
std::vector<std::optional<gpu::Gpu>> measure(const CardSettings& settings, const gguf::File& file,
                                             const std::vector<gpu::Gpu>& opened, Json& card) {
  const Tokenizer tokenizer(file.metadata);
  const Corpus corpus =
      settings.text_path.empty() ? Corpus() : read_corpus(settings.text_path, tokenizer, 0, settings.chunks);
  EngineOptions options = settings.engine;
  options.context = std::max({settings.prompt, settings.generated, corpus.chunk_length});

  system::Sensors sensors(system_root());
  std::vector<std::string> addresses;
  std::vector<system::Readings> before;
  before.reserve(opened.size());
  for (const gpu::Gpu& gpu : opened) before.push_back(sensors.read(addresses.emplace_back(gpu.pci_address)));
  const auto engine = start_engine(file, options);
  SensorLog sensor_log(sensors, addresses);
  if (settings.prompt > 0) card["speeds"]["prompt"] = time_test(*engine, {settings.prompt, 0}, settings.bench);
  if (settings.generated > 0)
    card["speeds"]["generation"] = time_test(*engine, {0, settings.generated}, settings.bench);
  const std::vector<std::vector<system::Readings>> during = sensor_log.finish();
  card["perplexity"] = corpus.tokens.empty() ? Json() : score_text(*engine, corpus, tokenizer, settings.text_path);

  const Placement& placement = engine->placement();
  card["settings"] = {{"ngl", placement.gpu_layers},
                      {"ncmoe", placement.host_expert_layers},
                      {"ub", placement.cache.batch_rows},
                      {"threads", engine->threads()},
                      {"ctk", cache_type_name(options.overrides.key_type)},
                      {"ctv", cache_type_name(options.overrides.value_type)},
                      {"graphs", options.graphs}};
  std::vector<std::optional<gpu::Gpu>> gpus;
  for (const Stage& stage : placement.stages) {
    Json device = describe_device(stage, stage.backend->target());
    if (gpus.emplace_back(stage.gpu); stage.gpu) {
      const size_t index = std::ranges::find(addresses, stage.gpu->pci_address) - addresses.begin();
      device["before"] = describe_sensors({&before[index], 1});
      device["during"] = describe_sensors(during[index]);
    }
    card["devices"].push_back(device);
  }
  return gpus;
}

// What can still be said of the cards when one has failed.
std::vector<std::optional<gpu::Gpu>> describe_failed(const std::vector<gpu::Gpu>& opened, Json& card) {
  std::vector<std::optional<gpu::Gpu>> gpus;
  for (const gpu::Gpu& gpu : opened) {
    gpus.emplace_back(gpu);
    card["devices"].push_back(describe_device({gpu.name, gpu.description, true, gpu}, gpu.target));
  }
  return gpus;
}

Json verify(const CardSettings& settings, const std::string& device) {
  log("verifying {}", device);
  const EngineOptions& given = settings.engine;
  Verifier verifier({.device = device,
                     .threads = given.threads,
                     .graphs = given.graphs,
                     .route = given.route,
                     .cpu_target = given.cpu_target});
  int passed = 0;
  int failed = 0;
  Json first_failure;
  verifier.check_kernels(settings.quick, [&](const Check& check) {
    ++(check.passed() ? passed : failed);
    if (!check.passed() && failed == 1) first_failure = std::format("{} {} {}", check.step, check.subject, check.rows);
  });
  return {{"passed", passed}, {"failed", failed}, {"quick", settings.quick}, {"first_failure", first_failure}};
}

// A split model has no one limit, and a model that fits in the caches can pass it.
void add_share_of_bandwidth(Json& card) {
  const Json bandwidth = card["devices"][0]["bandwidth_bytes_per_second"];
  const bool is_whole = card["devices"].size() == 1 && card["settings"]["ncmoe"] == 0;
  if (!is_whole || bandwidth.is_null() || !card["speeds"].contains("generation")) return;
  Json& speed = card["speeds"]["generation"];
  speed["share_of_bandwidth"] =
      speed["bytes_per_token"].get<double>() * speed["tokens_per_second"].get<double>() / bandwidth.get<double>();
}

// A default name that is in use gets a number.
Path resolve_output_path(const CardSettings& settings, const gguf::File& file, std::chrono::sys_seconds start_time) {
  const std::string default_stem = std::format("ochre-card-{:%Y%m%d-%H%M%S}", start_time);
  const bool is_default_name = settings.output_path.empty();
  Path path = is_default_name ? default_stem + ".json" : settings.output_path;
  for (int number = 2; is_default_name && exists(symlink_status(path)); ++number)
    path = std::format("{}-{}.json", default_stem, number);
  if (!is_one_of(path.extension().string(), ".json"))
    throw Error("-o {}: the file is JSON, so end the name with .json", path.string());
  const auto is_card = [](const Path& existing_path) {
    validate_card_file(existing_path);
    return true;
  };
  check_output(path, {{file.path, settings.text_path}, is_default_name, is_card, "is not a bench card"});
  return path;
}

}  // namespace

void bench_card_command(Arguments arguments) {
  const CardSettings settings = parse_card(arguments);
  if (!settings.compared[0].empty()) return write_output(compare_cards(settings.compared[0], settings.compared[1]));

  const gguf::File file = settings.source.open();
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  resolve_output_path(settings, file, now);  // before the measurements, which are lost if it fails
  Json card = {{"format", card_format},
               {"version", card_version},
               {"date", std::format("{:%F}", now)},
               {"ochre", {{"version", version}, {"commit", build_commit}}},
               {"model", describe_file(file)},
               {"device_failed", false},
               {"speeds", Json::object()},
               {"perplexity", nullptr},
               {"settings", Json::object()}};
  const std::vector<gpu::Gpu> opened = open_cards(settings.engine).gpus;
  std::vector<std::optional<gpu::Gpu>> gpus;
  try {
    gpus = measure(settings, file, opened, card);
  } catch (const DeviceError& error) {
    log_line(error.what());
    card["device_failed"] = true;
    gpus = describe_failed(opened, card);
  }

  // The model has left by now, so there is room for these.
  ThreadPool pool(settings.engine.threads);
  Bandwidths bandwidths;
  const bool has_failed = card["device_failed"];
  bool is_right = !has_failed;
  for (size_t index = 0; index < gpus.size(); ++index) {
    Json& device = card["devices"][index];
    const std::optional<double> bandwidth = has_failed ? std::nullopt : bandwidths.of(gpus[index], pool);
    device["bandwidth_bytes_per_second"] = or_null(bandwidth);
    device["verify"] = verify(settings, device["name"]);
    is_right = is_right && device["verify"]["failed"] == 0;
  }
  if (!has_failed) add_share_of_bandwidth(card);
  card["system"] = describe_system();
  card["variables"] = describe_variables();

  const std::string text = card.dump(2, ' ', true, Json::error_handler_t::replace) + "\n";
  const Path path = resolve_output_path(settings, file, now);
  write_file(path, text);
  write_output(card_as_markdown(Json::parse(text)));
  log("wrote {}", path.string());
  if (!is_right) throw Error("a device failed or gave wrong results; please report this card");
}

}  // namespace ochre::cli
