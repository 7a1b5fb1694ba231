#include "cli/bench_settings.h"

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "cli/bench_report.h"
#include "cli/compatibility.h"

namespace ochre::cli {
namespace {

constexpr int largest_count = 1 << 24;
constexpr size_t longest_list = 4096;
constexpr size_t most_tests = 100'000;

// "8", "1-4", "0-4096+1024" or "64-512*2".
void append_range(std::string_view text, int least, std::vector<int>& values) {
  const size_t dash = text.find('-', 1);
  const int first = to_integer(text.substr(0, dash), least, largest_count);
  if (dash == std::string_view::npos) return values.push_back(first);
  const std::string_view rest = text.substr(dash + 1);
  const size_t sign = rest.find_first_of("+*");
  const int last = to_integer(rest.substr(0, sign), first, largest_count);
  const int step = sign == std::string_view::npos ? 1 : to_integer(rest.substr(sign + 1), 1, largest_count);
  const bool multiplies = sign != std::string_view::npos && rest[sign] == '*';
  if (multiplies && (first < 1 || step < 2)) throw Error("the range never grows; start from 1, with a factor from 2");
  for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
    if (values.size() >= longest_list) throw Error("more than {} values; use a larger step", longest_list);
    values.push_back(static_cast<int>(value));
  }
}

Flags::Setter numbers(std::vector<int>& into, int least) {
  return [&into, least](const std::string& list) {
    for (const std::string& text : split(list, ',')) append_range(text, least, into);
  };
}

Flags::Setter words(std::vector<std::string>& into) {
  return [&into](const std::string& list) {
    for (std::string& text : split(list, ',')) into.push_back(std::move(text));
  };
}

template <class Value, class Parse>
Flags::Setter parsed(std::vector<Value>& into, Parse parse) {
  return [&into, parse](const std::string& list) {
    for (const std::string& text : split(list, ',')) into.push_back(parse(text));
  };
}

// Commas part the tests here, so slashes join the cards of one.
std::string to_devices(std::string text) {
  std::ranges::replace(text, '/', ',');
  return text;
}

// Replaces each item by one copy for each value. With no values, the items keep what they have.
template <class Item, class Value>
void cross(std::vector<Item>& items, Value Item::* field, const std::vector<Value>& values) {
  if (values.empty()) return;
  if (items.size() * values.size() > most_tests) throw Error("more than {} tests; shorten the lists", most_tests);
  std::vector<Item> crossed;
  for (Item& item : items) {
    for (const Value& value : values) {
      item.*field = value;
      crossed.push_back(item);
    }
  }
  items = std::move(crossed);
}

struct Lists {
  std::vector<std::string> paths, repositories, devices;
  std::vector<int> prompts, generated, round_rows, depths, gpu_layers, host_expert_layers, main_gpus, batch_rows,
      threads;
  std::vector<std::vector<double>> shares;
  std::vector<bool> spreads;
  std::vector<CacheType> key_types, value_types;
  std::vector<BenchTest> pairs;
};

std::vector<BenchTest> tests_of(const Lists& lists) {
  std::vector<BenchTest> shapes;
  for (const int count : lists.prompts.empty() ? std::vector{512} : lists.prompts) shapes.push_back({count, 0});
  for (const int count : lists.generated.empty() ? std::vector{128} : lists.generated) {
    shapes.push_back({0, count});
    for (const int rows : lists.round_rows) shapes.push_back({0, count, 0, rows});
  }
  shapes.insert(shapes.end(), lists.pairs.begin(), lists.pairs.end());
  std::erase_if(shapes, [](const BenchTest& test) { return test.prompt + test.generated == 0; });
  if (shapes.empty()) throw Error("nothing to measure; give -p, -n or -pg a count above 0");
  cross(shapes, &BenchTest::depth, lists.depths);
  // In order of depth, so that each position of the cache is filled once.
  std::ranges::stable_sort(shapes, {}, &BenchTest::depth);
  return shapes;
}

}  // namespace

BenchSettings parse_bench_settings(Arguments arguments) {
  BenchSettings settings;
  Lists lists;
  hub::PullRequest hub;
  EngineOptions engine{.purpose = Purpose::measurement};

  Flags flags("bench -m FILE [FLAGS]",
              "Measures speed as llama-bench does. A LIST is values or ranges (1-4, 0-4096+1024, 64-512*2), separated\n"
              "by commas or given by repeating the flag. Every combination runs.");
  flags.section("Model");
  flags.add("-m --model LIST", "GGUF files", words(lists.paths));
  flags.add("-hf -hfr --hf-repo LIST", "Hugging Face repositories", words(lists.repositories));
  add_hub_flags(flags, hub);
  flags.section("Tests");
  flags.add("-p --n-prompt LIST", "Prompt tokens (512)", numbers(lists.prompts, 0));
  flags.add("-n --n-gen LIST", "Generated tokens (128)", numbers(lists.generated, 0));
  flags.add("-pg P,G", "A further test: a prompt, then generation", [&](const std::string& text) {
    const std::vector<std::string> counts = split(text, ',');
    if (counts.size() != 2) throw Error("expected two counts, such as 512,128");
    lists.pairs.push_back({to_integer(counts[0], 0, largest_count), to_integer(counts[1], 0, largest_count)});
  });
  flags.add("-d --n-depth LIST", "Positions cached before each test (0)", numbers(lists.depths, 0));
  flags.add("--verify-rows LIST", "Further -n tests: rounds of speculation over this many rows, up to 16",
            numbers(lists.round_rows, 1));
  flags.add_integer("-r --repetitions N", "Timed runs of each test (5)", settings.options.repetitions, 1);
  flags.add_switch("--warmup / --no-warmup", "One untimed run first (on)", settings.options.warm_up);
  flags.add_integer("--delay SECONDS", "Pause before each test (0)", settings.delay_seconds, 0);
  flags.section("Engine");
  flags.add("-dev --device LIST", "auto, cpu (or none), reference, or GPUs such as ROCm0 or ROCm0/ROCm1",
            parsed(lists.devices, to_devices));
  flags.add_query("--list-devices", "Print the devices", device_list);
  flags.add("-ngl --gpu-layers --n-gpu-layers LIST", "Last layers on the GPU; or all, or auto (auto)",
            [&](const std::string& list) {
              for (const std::string& text : split(list, ',')) {
                append_range(is_one_of(text, "all auto") ? std::to_string(to_gpu_layers(text)) : text, all_layers,
                             lists.gpu_layers);
              }
            });
  flags.add("-ncmoe --n-cpu-moe LIST", "First layers whose experts stay in the host's memory (as -ngl auto needs)",
            numbers(lists.host_expert_layers, 0));
  flags.add_switch("-cmoe --cpu-moe", "Every layer's experts stay there",
                   [&](bool) { lists.host_expert_layers.push_back(largest_count); });
  flags.add("-ts --tensor-split LIST", "Each card's share of the layers, such as 3/1 (by free memory)",
            parsed(lists.shares, to_shares));
  flags.add("-sm --split-mode LIST", "layer, or none: only the main card (layer)", parsed(lists.spreads, to_spreading));
  flags.add("-mg --main-gpu LIST", "The card to use alone, counted from 0", numbers(lists.main_gpus, 0));
  flags.add("-t --threads LIST", "Threads (every core)", numbers(lists.threads, -1));
  flags.add("-b --batch-size LIST", "Prompt tokens in one call (2048)", numbers(settings.prompt_pieces, 1));
  flags.add("-ub --ubatch-size LIST", "Rows in one batch (512 to 2048, by the model's size)",
            numbers(lists.batch_rows, 0));
  flags.add("-ctk --cache-type-k LIST", "Cached keys: f16, q8_0 or q4_0 (f16)", parsed(lists.key_types, to_cache_type));
  flags.add("-ctv --cache-type-v LIST", "Cached values (f16)", parsed(lists.value_types, to_cache_type));
  add_gpu_flags(flags, engine);
  flags.section("Output");
  flags.add("-o --output FORMAT", "md, csv, json, jsonl or sql (md)",
            [&](const std::string& text) { settings.format = to_choice(text, BenchReport::formats); });
  flags.add("-oe --output-err FORMAT", "A second report, on stderr",
            [&](const std::string& text) { settings.error_format = to_choice(text, BenchReport::formats); });
  flags.add_switch("--profile", "Also time each kind of step, beside its bytes and the measured bandwidth",
                   settings.profiles);
  flags.add_switch("--progress", "Name each test on stderr as it starts", settings.progress);
  add_compatibility_flags(flags, Dialect::bench);
  flags.parse(arguments);

  if (settings.profiles && is_one_of(settings.format, "csv sql"))
    throw Error("--profile: CSV and SQL have no room for it; use md, json or jsonl");
  for (const std::string& path : lists.paths) settings.models.push_back({path});
  for (const std::string& repository : lists.repositories) {
    hub.repository = repository;
    settings.models.push_back({"", hub});
  }
  if (settings.models.empty()) settings.models.emplace_back();
  if (settings.prompt_pieces.empty()) settings.prompt_pieces = {settings.options.prompt_piece};
  settings.tests = tests_of(lists);
  for (const BenchTest& test : settings.tests) engine.context = std::max(engine.context, test.positions());
  for (const int rows : lists.round_rows) engine.guesses = std::max(engine.guesses, rows - 1);
  engine.checkpoints = settings.tests.back().depth > 0 ? 1 : 0;
  settings.engines = {engine};
  std::vector<ModelOverrides> caches(1);
  cross(caches, &ModelOverrides::key_type, lists.key_types);
  cross(caches, &ModelOverrides::value_type, lists.value_types);
  cross(settings.engines, &EngineOptions::overrides, caches);
  cross(settings.engines, &EngineOptions::device, lists.devices);
  cross(settings.engines, &EngineOptions::spreads, lists.spreads);
  cross(settings.engines, &EngineOptions::main_gpu, lists.main_gpus);
  cross(settings.engines, &EngineOptions::tensor_split, lists.shares);
  cross(settings.engines, &EngineOptions::gpu_layers, lists.gpu_layers);
  cross(settings.engines, &EngineOptions::host_expert_layers, lists.host_expert_layers);
  cross(settings.engines, &EngineOptions::batch_rows, lists.batch_rows);
  cross(settings.engines, &EngineOptions::threads, lists.threads);
  if (!lists.host_expert_layers.empty()) settings.columns.emplace_back("n_cpu_moe");
  for (const auto& [flag, field] : {std::pair{"-t", "n_threads"},
                                    {"-b", "n_batch"},
                                    {"-ub", "n_ubatch"},
                                    {"-ctk", "type_k"},
                                    {"-ctv", "type_v"},
                                    {"-mg", "main_gpu"},
                                    {"-sm", "split_mode"},
                                    {"-fa", "flash_attn"},
                                    {"-dev", "devices"},
                                    {"-ts", "tensor_split"},
                                    {"--graphs", "graphs"}}) {
    if (flags.given(flag)) settings.columns.emplace_back(field);
  }
  return settings;
}

}  // namespace ochre::cli
