#include "engine/placement.h"

#include "backends/cpu/backend.h"
#include "backends/device/crossing.h"
#include "backends/gpu/experiments.h"
#include "base/error.h"
#include "base/log.h"
#include "engine/device_choice.h"
#include "engine/first_use.h"
#include "engine/fit_advice.h"
#include "engine/gpus.h"
#include "engine/load_progress.h"
#include "engine/vulkan_choice.h"
#include "plan/reference.h"
#include "system/processes.h"

namespace ochre {
namespace {

void log_layers(const Model& model, const Fit& fit, const Portion& portion, const Stage& stage) {
  for (const LayerShare& share : layer_shares(model, fit, portion))
    log("layer {}: {}{}", layer_name(model, share), stage.device, share.host_experts > 0 ? ", experts on the CPU" : "");
}

Stage name_stage(const Portion& portion, const Cards& cards, const EngineOptions& options, const ThreadPool& pool) {
  Stage stage{.device = wants_reference(options) ? "reference" : "CPU",
              .description = describe_threads(pool.size()),
              .is_gpu = portion.on_card,
              .first_layer = portion.first_layer,
              .end_layer = portion.end_layer,
              .host_expert_bytes = portion.host_expert_bytes};
  if (!stage.is_gpu) return stage;
  const gpu::Gpu& gpu = stage.gpu.emplace(cards.gpus[portion.room]);
  stage.device = gpu.name;
  stage.description = gpu.description;
  stage.estimated_bytes = portion.bytes();
  stage.free_before = free_memory_of(gpu);
  return stage;
}

void check_crossings(const Placement& placement, const Model& model, gpu::Route route) {
  if (placement.stages.size() == 1) return;
  std::vector<gpu::Gpu> path;
  for (const Stage& stage : placement.stages) {
    if (stage.gpu) path.push_back(*stage.gpu);
  }
  gpu::check_crossing(path, sizeof(float) * model.plan.hidden_width() * placement.cache.capacity().rows,
                      [&](const gpu::Gpu& gpu) { return open_queue(gpu, route); });
}

// A card whose own runtime fails the check is tried through Vulkan, unless the options name that runtime's device.
gpu::Route prove(gpu::Gpu& gpu, const EngineOptions& options, const Plan& plan, ThreadPool& pool) {
  try {
    return proven_route(gpu, options.route, plan, pool);
  } catch (const DeviceError& error) {
    const bool is_bound = gpu.is_vulkan() || gpu::is_experiment(options.route) || names_device(options.device, gpu);
    const std::optional<gpu::Gpu> twin = is_bound ? std::nullopt : vulkan_twin(gpu.pci_address);
    if (!twin) throw;
    log("warning: trying {}, since {} failed: {}", twin->name, gpu.name, error.what());
    gpu = *twin;
    return proven_route(gpu, options.route, plan, pool);
  }
}

std::unique_ptr<Backend> load_on_gpu(Stage& stage, gpu::Gpu& gpu, const EngineOptions& options,
                                     const Capacity& capacity, ThreadPool& pool) {
  const gpu::Route route = options.checks_first_use ? prove(gpu, options, *stage.plan, pool) : options.route;
  stage.device = gpu.name;
  stage.description = gpu.description;
  return make_gpu_backend(gpu, *stage.plan, capacity, pool,
                          {route, options.graphs, tuned_geometry(gpu, route), cpu::host_experts(options.cpu_target)});
}

void warn_of_eviction(const gpu::Gpu& gpu) {
  if (const uint64_t moved = system::evicted_bytes(gpu.pci_address).value_or(0); moved > 0) {
    log("warning: the driver has moved {} of this program's memory from {} to the host, which is much slower; close "
        "other programs that use the card (`ochre monitor` lists them), or lower -c or -ngl",
        byte_count(moved), gpu.name);
  }
}

}  // namespace

std::string describe_threads(int count) {
  return std::format("{} thread{}", count, count == 1 ? "" : "s");
}

std::unique_ptr<Backend> make_host_backend(const EngineOptions& options, const Plan& plan, const Capacity& capacity,
                                           ThreadPool& pool) {
  if (wants_reference(options)) return make_reference_backend(plan, capacity, pool);
  return cpu::make_backend(plan, capacity, pool, options.cpu_target);
}

Placement place(const Model& model, const EngineOptions& options, ThreadPool& pool) {
  const Cards cards = open_cards(options);
  Fit fit = fit_model(model, options, cards.rooms);
  if (!fit.fits) throw Error("{}", explain_shortage(model, options, cards.rooms, fit));
  for (const std::string& note : notes_on(model, options, cards.rooms, fit)) log_line(note);
  const int gpu_layers = fit.gpu_layers;
  const std::string split = describe_split(fit, cards.rooms);
  Placement placement = load(model, std::move(fit), cards, options, pool);
  placement.gpu_layers = gpu_layers;
  placement.split = split;
  return placement;
}

Placement load(const Model& model, Fit fit, const Cards& cards, const EngineOptions& options, ThreadPool& pool) {
  Placement placement{.cache = fit.cache,
                      .host_expert_layers = fit.host_expert_layers,
                      .cpu_target = options.cpu_target.empty() ? cpu::targets().front() : options.cpu_target,
                      .found_no_gpu = wants_gpu(options) && cards.gpus.empty()};
  for (Portion& portion : fit.portions) {
    Stage& stage = placement.stages.emplace_back(name_stage(portion, cards, options, pool));
    if (options.verbose) log_layers(model, fit, portion, stage);
    stage.plan = std::make_unique<Plan>(std::move(portion.plan));
  }
  if (cards.gpus.empty()) gpu::require_hardware(nullptr, options.route);
  for (const gpu::Gpu& gpu : cards.gpus) gpu::require_hardware(&gpu, options.route);
  gpu::announce_experiment(options.route, model.plan);
  // Before first use, which would blame the kernels for a bad copy and remember that.
  check_crossings(placement, model, options.route);
  const Capacity capacity = fit.cache.capacity();
  uint64_t bytes = 0;
  for (const Stage& stage : placement.stages) {
    for (const Matrix& matrix : stage.plan->matrices()) bytes += matrix->bytes();
  }
  const LoadProgress progress(bytes);
  for (Stage& stage : placement.stages) {
    stage.backend = stage.gpu ? load_on_gpu(stage, *stage.gpu, options, capacity, pool)
                              : make_host_backend(options, *stage.plan, capacity, pool);
    if (stage.gpu) warn_of_eviction(*stage.gpu);
  }
  if (options.verbose) placement.log_memory("after loading");
  return placement;
}

Output& Placement::run(Batch batch, std::span<Profile> profiles) {
  for (Stage& stage : stages) {
    batch.profile = profiles.empty() ? nullptr : &profiles[&stage - stages.data()];
    stage.backend->run(batch, stage.output);
    batch.hidden = stage.output.hidden;
  }
  return stages.back().output;
}

void Placement::copy_page(int from, int to, bool in_window) {
  for (Stage& stage : stages) stage.backend->copy_page(from, to, in_window);
}

std::vector<StageReport> Placement::reports() const {
  std::vector<StageReport> all = remote;
  for (const Stage& stage : stages) {
    all.push_back({stage.device, stage.description, stage.backend->target(), stage.is_gpu, stage.is_real_gpu(),
                   stage.end_layer - stage.first_layer, stage.backend->footprint(), stage.host_expert_bytes});
  }
  return all;
}

std::string Placement::summary() const {
  std::string devices;
  uint64_t on_gpu = 0;
  uint64_t on_host = 0;
  for (const StageReport& stage : reports()) {
    devices += std::format("{}{} ({}), target {}", devices.empty() ? "" : " and ", stage.name(), stage.description,
                           stage.target);
    (stage.is_real_gpu ? on_gpu : on_host) += stage.footprint.total();
    on_host += stage.host_expert_bytes;
  }
  return std::format("{}device {}: {} on the GPU, {} on the host, {}, context {}", found_no_gpu ? "no GPU found; " : "",
                     devices, byte_count(on_gpu), byte_count(on_host), split, cache.context);
}

void Placement::log_memory(std::string_view moment) const {
  constexpr double unit = 1 << 20;
  for (const Stage& stage : stages) {
    if (!stage.gpu) continue;
    const double taken = static_cast<double>(stage.free_before) - static_cast<double>(free_memory_of(*stage.gpu));
    log("{} {}: estimated {:.3f} MiB ({:.3f} MiB asked of the driver); its free memory fell by {:.3f} MiB",
        stage.device, moment, stage.estimated_bytes / unit, stage.backend->footprint().total() / unit, taken / unit);
  }
}

}  // namespace ochre
