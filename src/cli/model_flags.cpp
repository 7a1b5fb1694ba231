#include "cli/model_flags.h"

#include "backends/cpu/backend.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/device_choice.h"

namespace ochre::cli {

void add_engine_flags(Flags& flags, EngineOptions& options) {
  flags.section("Engine");
  flags.add_text("-dev --device NAMES", "auto, cpu (or none), reference, or GPUs such as ROCm0, Vulkan0 or ROCm0,ROCm1",
                 options.device, "DEVICE");
  flags.add_query("--list-devices", "Print the devices", device_list);
  flags.add(
      "-ngl --gpu-layers --n-gpu-layers N", "Last layers on the GPU, the output layer included; or all, or auto (auto)",
      [&](const std::string& text) { options.gpu_layers = to_gpu_layers(text); }, "N_GPU_LAYERS");
  flags.add_integer("-ncmoe --n-cpu-moe N", "First layers whose experts stay in the host's memory (as -ngl auto needs)",
                    options.host_expert_layers, 0, "N_CPU_MOE");
  flags.add_switch(
      "-cmoe --cpu-moe", "Every layer's experts stay there",
      [&](bool on) {
        if (on) options.host_expert_layers = std::numeric_limits<int>::max();
      },
      "CPU_MOE");
  flags.add(
      "-ts --tensor-split RATIOS", "Each card's share of the layers, such as 3,1 (by free memory)",
      [&](const std::string& text) { options.tensor_split = to_shares(text); }, "TENSOR_SPLIT");
  flags.add(
      "-sm --split-mode MODE", "layer, or none: only the main card (layer)",
      [&](const std::string& text) {
        const bool is_ignored = is_one_of(text, "row tensor") && options.purpose != Purpose::measurement;
        if (is_ignored) flags.note("has no effect: ochre gives each card whole layers");
        options.spreads = is_ignored || to_spreading(text);
      },
      "SPLIT_MODE");
  flags.add_integer("-mg --main-gpu N", "The card to use alone, counted from 0", options.main_gpu, 0, "MAIN_GPU");
  flags.add(
      "-fit --fit MODE", "off: -ngl auto means all (on)",
      [&](const std::string& text) { options.fits_by_splitting = to_switch(text); }, "FIT");
  flags.add_integer("-t --threads N", "Threads (every core)", options.threads, -1, "THREADS");
  flags.add_integer("-ub --ubatch-size N", "Rows in one batch (512 to 2048, by the model's size)", options.batch_rows,
                    0, "UBATCH");
  flags.add(
      "--rope-freq-base X", "Base of the rotation (the model's)",
      [&](const std::string& text) { options.overrides.rope_base = to_real(text, 0, 1e15); }, "ROPE_FREQ_BASE");
  flags.add(
      "-ctk --cache-type-k TYPE", "Cached keys: f16, q8_0 or q4_0 (f16)",
      [&](const std::string& text) { options.overrides.key_type = to_cache_type(text); }, "CACHE_TYPE_K");
  flags.add(
      "-ctv --cache-type-v TYPE", "Cached values (f16)",
      [&](const std::string& text) { options.overrides.value_type = to_cache_type(text); }, "CACHE_TYPE_V");
  add_gpu_flags(flags, options);
}

void add_gpu_flags(Flags& flags, EngineOptions& options) {
  flags.add_switch("--require-gpu", "Fail if any weight would be on the CPU", options.requires_gpu);
  flags.add_switch("-v --verbose --log-verbose", "Show each layer's device, and the memory that it takes",
                   options.verbose);
  flags.add_switch("--graphs / --no-graphs", "Replay recorded GPU launches (on)", options.graphs);
  add_route_flag(flags, options.route);
  flags.add("--cpu-target NAME",
            "The CPU's instructions: avx512-vnni, avx512, avx2 or baseline (the fastest that it has)",
            [&](const std::string& text) {
              std::string names;
              for (const std::string& name : cpu::targets()) names += (names.empty() ? "" : " ") + name;
              options.cpu_target = to_choice(text, names);
            });
}

void add_pooling_flag(Flags& flags, EngineOptions& options) {
  flags.add(
      "--pooling TYPE", "Pooling of embeddings: mean, cls, last or none (the model's, else last)",
      [&](const std::string& text) {
        if (is_one_of(text, "rank")) throw Error("not supported: ochre does not rank documents; use mean, cls or last");
        constexpr std::string_view choices = "none mean cls last";  // in the order of Pooling
        const std::vector<std::string> names = split(choices, ' ');
        options.pooling = static_cast<Pooling>(std::ranges::find(names, to_choice(text, choices)) - names.begin());
      },
      "POOLING");
}

void add_route_flag(Flags& flags, gpu::Route& route) {
  flags.add(
      "--route NAME",
      "native; portable, with no matrix instructions or DPP; or an experiment: w4a4, int8-prefill, dot2-f16 (native)",
      [&](const std::string& text) {
        const std::string name(to_choice(text, "native portable w4a4 int8-prefill dot2-f16"));
        route = static_cast<gpu::Route>(std::ranges::find(gpu::route_names, name) - gpu::route_names.begin());
      });
}

int to_gpu_layers(std::string_view text) {
  if (is_one_of(text, "auto")) return auto_layers;
  return is_one_of(text, "all") ? all_layers : to_integer(text, all_layers);
}

std::vector<double> to_shares(std::string text) {
  std::ranges::replace(text, '/', ',');
  std::vector<double> shares;
  for (const std::string& word : split(text, ',')) shares.push_back(to_real(word, 0));
  while (!shares.empty() && shares.back() == 0) shares.pop_back();
  return shares;
}

bool to_spreading(std::string_view text) {
  if (is_one_of(text, "row tensor")) throw Error("not supported: ochre gives each card whole layers; use layer");
  return to_choice(text, "layer none") == "layer";
}

CacheType to_cache_type(std::string_view text) {
  const std::string name = to_choice(text, "f16 q8_0 q4_0");
  return name == "f16" ? CacheType::f16 : name == "q8_0" ? CacheType::q8_0 : CacheType::q4_0;
}

std::string device_list() {
  std::string text = "Available devices:\n";
  for (const std::string& line : list_devices()) text += "  " + line + "\n";
  return text;
}

std::unique_ptr<Engine> start_engine(const gguf::File& file, const EngineOptions& options) {
  auto engine = std::make_unique<Engine>(file, options);
  for (const std::string& note : engine->model().notes) log_line(note);
  log_line(engine->placement().summary());
  return engine;
}

}  // namespace ochre::cli
