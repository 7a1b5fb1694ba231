#include "tools/tune.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "base/error.h"
#include "base/log.h"
#include "engine/first_use.h"
#include "engine/gpus.h"
#include "engine/vulkan_choice.h"

namespace ochre {
namespace {

using gpu::ProductGeometry;
using gpu::ProductShape;

constexpr int most_rows = 16;
constexpr int many_rows = 8;
constexpr double worthwhile = 0.995;  // a smaller gain may be noise

class Tuner {
 public:
  Tuner(const gpu::Gpu& gpu, gpu::Route route, const Plan& plan, ThreadPool& pool, int repetitions)
      : geometry_(tuned_geometry(gpu, route)),
        backend_(make_gpu_backend(gpu, plan, {1, 1, most_rows}, pool, {route, true, geometry_})),
        repetitions_(repetitions) {
    for (int position = 0; position < most_rows; ++position)
      rows_.push_back({0, position, position, Phase::decode, Want::logits});
    step(most_rows);
    expected_ = output_.logits;
  }

  gpu::Geometry& geometry() { return *geometry_; }

  // The median, after a step that records the graph.
  double seconds(int rows) {
    step(rows);
    if (!std::ranges::equal(output_.logits, std::span(expected_).first(output_.logits.size()))) {
      throw Error("a launch geometry changed the logits, so nothing was stored; report the output of `ochre verify`");
    }
    std::vector<double> samples(repetitions_);
    std::ranges::generate(samples, [&] { return step(rows); });
    std::ranges::sort(samples);
    return samples[samples.size() / 2];
  }

  ProductGeometry best_for(const ProductShape& shape) {
    ProductGeometry best = geometry_->of(shape);
    best.dot_rounds =
        best_value(shape, {best.dot_rounds, best.tile_threads, most_rows}, &ProductGeometry::dot_rounds, {1, 2, 4}, 1);
    if (layout_of(shape.layout).is_integer()) {
      best.tile_threads = best_value(shape, {best.dot_rounds, best.tile_threads, 1}, &ProductGeometry::tile_threads,
                                     {128, 256, 512}, many_rows);
      best.least_tile_slots = crossover(shape, best);
    }
    geometry_->choose(shape, best);
    return best;
  }

 private:
  double step(int rows) {
    const auto start = std::chrono::steady_clock::now();
    backend_->run({std::span(rows_).first(rows), pages_, {}}, output_);
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  double seconds_with(const ProductShape& shape, const ProductGeometry& candidate, int rows) {
    geometry_->choose(shape, candidate);
    return seconds(rows);
  }

  int best_value(const ProductShape& shape, ProductGeometry best, int ProductGeometry::* field,
                 std::initializer_list<int> values, int rows) {
    for (const int value : values) {
      if (value == best.*field) continue;
      ProductGeometry candidate = best;
      candidate.*field = value;
      if (seconds_with(shape, candidate, rows) < worthwhile * seconds_with(shape, best, rows)) best = candidate;
    }
    return best.*field;
  }

  // The fewest rows at which the tile kernel beats the dot kernel.
  int crossover(const ProductShape& shape, const ProductGeometry& best) {
    for (const int rows : {2, 3, 4, 6, 8, 12, 16}) {
      const double tile = seconds_with(shape, {best.dot_rounds, best.tile_threads, rows}, rows);
      if (tile < seconds_with(shape, {best.dot_rounds, best.tile_threads, rows + 1}, rows)) return rows;
    }
    return most_rows + 1;
  }

  std::shared_ptr<gpu::Geometry> geometry_;
  std::unique_ptr<Backend> backend_;
  int repetitions_;
  std::vector<Row> rows_;
  PageTable pages_ = {{0}};
  Output output_;
  std::vector<float> expected_;
};

// The card under HIP or CUDA, even if models now take it through Vulkan.
gpu::Gpu own_device(const gpu::Gpu& chosen) {
  if (!chosen.is_vulkan()) return chosen;
  for (const gpu::Card& card : gpu::cards()) {
    if (card.gpu && card.is_usable() && card.pci_address == chosen.pci_address) return *card.gpu;
  }
  throw Error("{} has nothing to tune: Vulkan has no launch geometry, and no other back end can use the device",
              chosen.name);
}

}  // namespace

Tuning tune(const gguf::File& file, const EngineOptions& options, int repetitions,
            const std::function<void(const TunedShape&)>& report) {
  const Model model = describe_model(file);
  const std::optional<gpu::Gpu> chosen = choose_gpu(options);
  if (!chosen) throw Error("only a GPU has launch geometry to tune; see `ochre --list-devices`");
  if (model.vocabulary < most_rows) throw Error("{}: has too few tokens to tune with", file.path.string());
  const gpu::Gpu gpu = own_device(*chosen);
  ThreadPool pool(options.threads);
  const gpu::Route route = proven_route(gpu, options.route, model.plan, pool);
  log("tuning {} ({}), target {}, {} route", gpu.name, gpu.description, gpu.target, gpu::route_name(route));
  auto tuner = std::make_unique<Tuner>(gpu, route, model.plan, pool, repetitions);

  Tuning result{.path = tuning_path(gpu, gpu::route_name(gpu::code_route(route)))};
  for (const int rows : {1, 4, most_rows}) result.times.push_back({rows, tuner->seconds(rows)});
  const std::map<ProductShape, ProductGeometry> shapes = tuner->geometry().shapes();
  for (const auto& [shape, before] : shapes) report({shape, before, tuner->best_for(shape)});
  for (TunedTime& time : result.times) time.after = tuner->seconds(time.rows);
  tuner->geometry().save(result.path);
  tuner.reset();

  const std::optional<gpu::Gpu> twin = vulkan_twin(gpu.pci_address);
  if (!twin) return result;
  Race race{gpu, *twin, result.times.front().after, INFINITY};
  try {
    const gpu::Route proven = proven_route(*twin, options.route, model.plan, pool);
    race.vulkan_seconds = Tuner(*twin, proven, model.plan, pool, repetitions).seconds(1);
    result.race = race;
  } catch (const Error& error) {
    log("warning: {} could not be timed, so {} stays: {}", twin->name, gpu.name, error.what());
  }
  const Path path = remember_faster(gpu, race.winner().is_vulkan());
  if (result.race) result.race->path = path;
  return result;
}

}  // namespace ochre
