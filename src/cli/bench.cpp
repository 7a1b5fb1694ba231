#include "tools/bench.h"

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <thread>

#include "base/log.h"
#include "base/process.h"
#include "cli/bench_report.h"
#include "cli/bench_settings.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/json.h"
#include "cli/version.h"
#include "tools/inspect.h"
#include "tools/profile.h"
#include "tools/statistics.h"

namespace ochre::cli {
namespace {

std::string time_now() {
  const std::time_t now = std::time(nullptr);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", std::gmtime(&now));
  return text.data();
}

// Of each GPU's stage, or of the host's if there is none.
template <class Describe>
std::string list_stages(const Placement& placement, std::string_view separator, Describe describe) {
  std::string text;
  for (const StageReport& stage : placement.reports()) {
    if (stage.is_gpu || placement.gpu_layers == 0)
      text += std::format("{}{}", text.empty() ? "" : separator, std::invoke(describe, stage));
  }
  return text;
}

std::string list_backends(const Placement& placement) {
  std::string text;
  for (const std::string& device : split(list_stages(placement, ",", &StageReport::device), ',')) {
    const std::string name = device.substr(0, device.find_first_of("0123456789"));
    if (text.find(name) == std::string::npos) text += (text.empty() ? "" : ",") + name;
  }
  return text;
}

std::string list_shares(const std::vector<double>& shares) {
  std::string text;
  for (const double share : shares) text += std::format("{}{:.2f}", text.empty() ? "" : "/", share);
  return text.empty() ? "0.00" : text;
}

// llama-bench's fields up to the test's own. Settings that ochre lacks have the value that describes what it does.
Json describe_setup(const gguf::File& file, const Engine& engine, const EngineOptions& options, int prompt_piece) {
  const Placement& placement = engine.placement();
  Json record;
  record["build_commit"] = build_commit;
  record["build_number"] = build_number;
  record["cpu_info"] = processor_name();
  const bool has_gpu = std::ranges::any_of(placement.reports(), &StageReport::is_real_gpu);
  record["gpu_info"] = has_gpu ? list_stages(placement, ", ", &StageReport::description) : "";
  record["backends"] = list_backends(placement);
  record["model_filename"] = file.path.string();
  record["model_type"] = model_label(file);
  record["model_size"] = file.tensor_bytes();
  record["model_n_params"] = file.parameters();
  record["n_batch"] = prompt_piece;
  record["n_ubatch"] = placement.cache.batch_rows;
  record["n_threads"] = engine.threads();
  record["cpu_mask"] = "0x0";
  record["cpu_strict"] = false;
  record["poll"] = 50;
  record["type_k"] = cache_type_name(options.overrides.key_type);
  record["type_v"] = cache_type_name(options.overrides.value_type);
  record["n_gpu_layers"] = placement.gpu_layers;
  record["n_cpu_moe"] = placement.host_expert_layers;
  record["split_mode"] = options.spreads ? "layer" : "none";
  record["main_gpu"] = std::max(options.main_gpu, 0);
  record["no_kv_offload"] = false;
  record["flash_attn"] = 1;
  record["devices"] = list_stages(placement, "/", &StageReport::name);
  record["tensor_split"] = list_shares(options.tensor_split);
  record["tensor_buft_overrides"] = "none";
  record["load_mode"] = "none";
  record["embeddings"] = false;
  record["no_op_offload"] = placement.host_expert_layers > 0 ? 0 : 1;
  record["no_host"] = false;
  record["fit_target"] = 0;
  record["fit_min_ctx"] = 0;
  return record;
}

void add_timings(const BenchResult& result, Json& record) {
  const std::vector<double> rates = result.tokens_per_second();
  Moments time, rate;
  for (const int64_t sample : result.nanoseconds) time.add(static_cast<double>(sample));
  for (const double sample : rates) rate.add(sample);
  record["n_prompt"] = result.test.prompt;
  record["n_gen"] = result.test.generated;
  record["n_depth"] = result.test.depth;
  record["test_time"] = time_now();
  record["avg_ns"] = std::llround(time.mean());
  record["stddev_ns"] = std::llround(time.deviation());
  record["avg_ts"] = rate.mean();
  record["stddev_ts"] = rate.deviation();
  record["samples_ns"] = result.nanoseconds;
  record["samples_ts"] = rates;
  record["test"] = result.test.name();
  const auto& bytes = result.bytes_per_token;
  record["bytes_per_token"] = or_null(bytes);
  record["avg_gbs"] = bytes ? Json(static_cast<double>(*bytes) * rate.mean() / 1e9) : Json();
}

void add_memory(const Engine& engine, Json& record) {
  for (const bool on_gpu : {true, false}) {
    Footprint total;
    for (const StageReport& stage : engine.placement().reports()) {
      if (!on_gpu) total.weights += stage.host_expert_bytes;
      if (stage.is_real_gpu != on_gpu) continue;
      total.weights += stage.footprint.weights;
      total.cache += stage.footprint.cache;
      total.scratch += stage.footprint.scratch;
    }
    const std::string place = on_gpu ? "gpu" : "host";
    record[place + "_weight_bytes"] = total.weights;
    record[place + "_cache_bytes"] = total.cache;
    record[place + "_scratch_bytes"] = total.scratch;
  }
  const ResidentMemory resident = resident_memory();
  record["resident_bytes"] = resident.bytes;
  record["peak_resident_bytes"] = resident.peak_bytes;
}

Json describe_profile(const std::vector<KindShare>& shares) {
  Json kinds = Json::array();
  for (const KindShare& share : shares) {
    kinds.push_back({{"device", share.device},
                     {"kind", share.kind},
                     {"steps", share.steps},
                     {"seconds", share.seconds},
                     {"operations", share.operations},
                     {"bytes", or_null(share.bytes)},
                     {"bandwidth", or_null(share.bandwidth)}});
  }
  return kinds;
}

void run_tests(const gguf::File& file, const EngineOptions& engine_options, const BenchSettings& settings,
               std::vector<BenchReport>& reports) {
  const auto engine = start_engine(file, with_job(engine_options));
  BenchOptions options = settings.options;
  Bandwidths bandwidths;
  for (const int piece : settings.prompt_pieces) {
    options.prompt_piece = piece;
    for (const BenchTest& test : settings.tests) {
      std::this_thread::sleep_for(std::chrono::seconds(settings.delay_seconds));
      if (settings.progress) log("measuring {}", test.name());
      Json record = describe_setup(file, *engine, engine_options, piece);
      add_timings(bench(*engine, test, options), record);
      record["target"] = list_stages(engine->placement(), "/", &StageReport::target);
      record["graphs"] = engine_options.graphs;
      record["n_ctx"] = engine->context();
      add_memory(*engine, record);
      if (settings.profiles) record["profile"] = describe_profile(profile(*engine, test, options, bandwidths));
      for (BenchReport& report : reports) report.add(record);
    }
  }
}

}  // namespace

void bench_command(Arguments arguments) {
  const BenchSettings settings = parse_bench_settings(arguments);
  // Opened first, so that a bad name does not come to light after an hour of measuring.
  std::vector<gguf::File> files;
  files.reserve(settings.models.size());
  for (const ModelSource& source : settings.models) files.push_back(source.open());

  if (follows_in_job()) {
    for (const gguf::File& file : files) {
      for (const EngineOptions& options : settings.engines) follow_in_job(file, options);
    }
    return;
  }
  std::vector<BenchReport> reports = {{settings.format, stdout, settings.columns}};
  if (!settings.error_format.empty()) reports.emplace_back(settings.error_format, stderr, settings.columns);
  for (const gguf::File& file : files) {
    for (const EngineOptions& options : settings.engines) run_tests(file, options, settings, reports);
  }
  for (BenchReport& report : reports) report.finish();
}

}  // namespace ochre::cli
