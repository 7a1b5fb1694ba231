#include "engine/fit.h"

#include <numeric>
#include <set>

#include "backends/cpu/backend.h"
#include "backends/device/passes.h"
#include "base/error.h"

namespace ochre {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
constexpr int default_context_limit = 32768;
constexpr int least_default_context = 4096;
constexpr int context_step = 1024;
constexpr int most_batch_rows = 8192;
constexpr int default_batch_rows = 512;
// The most that is taken unasked. Experts on the host always get it, since they cross the bus once for each batch.
constexpr int large_batch_rows = 2048;
constexpr int most_checkpoints = 1024;
constexpr uint64_t checkpoint_budget = 512 * mebibyte;
constexpr uint64_t desktop_reserve = 1024 * mebibyte;

// Drivers hand out memory in blocks of 2 MiB. Weights and cache are one allocation, and the work space a handful.
uint64_t driver_bytes(const Footprint& footprint, uint64_t mapped_host_bytes) {
  constexpr uint64_t block = 2 * mebibyte;
  constexpr uint64_t work_space_rounding = 3 * block;
  constexpr uint64_t kernels_and_graphs = 9 * block;  // measured under CUDA
  const uint64_t resident = footprint.weights + footprint.cache;
  const uint64_t page_tables = mapped_host_bytes / 4096 * 8;
  return round_up(resident, block) - resident + work_space_rounding + kernels_and_graphs + page_tables;
}

// How much of a card is left free.
using Spare = uint64_t (*)(const Room&);
uint64_t bare_margin(const Room& room) {
  return room.margin();
}
uint64_t for_the_desktop(const Room& /*room*/) {
  return desktop_reserve;
}
// A split is slow already, and a card filled to the brim makes the driver evict when a window opens.
uint64_t around_a_split(const Room& room) {
  return std::min(room.free / 16, desktop_reserve);
}

int first_step(const Model& model, int layer) {
  return layer == 0 ? 0 : layer > model.layers ? static_cast<int>(model.plan.steps.size()) : model.plan.cuts[layer];
}

// The first layer from this one on that a device can start with.
int next_cut(const Model& model, int layer) {
  while (layer < model.layers && first_step(model, layer) == first_step(model, layer + 1)) ++layer;
  return layer;
}

bool has_experts(const Model& model, int first_layer, int end_layer) {
  const auto start = model.plan.steps.begin();
  return first_layer < end_layer && std::any_of(
                                        start + first_step(model, first_layer), start + first_step(model, end_layer),
                                        [](const Step& step) { return std::holds_alternative<Experts>(step); });
}

void add_step(const Step& step, const Capacity& capacity, std::set<Matrix>& counted, LayerShare& share) {
  const Uses uses = uses_of(step);
  const auto* experts = std::get_if<Experts>(&step);
  for (const Matrix& matrix : uses.matrices) {
    if (counted.insert(matrix).second)
      (experts != nullptr && experts->on_host ? share.host_experts : share.weights) += matrix->bytes();
  }
  for (const std::vector<float>* vector : uses.vectors) share.weights += sizeof(float) * vector->size();
  if (const auto* attend = std::get_if<Attend>(&step))
    share.cache += uint64_t{page_positions} * capacity.pages_of(*attend) * attend->bytes_per_position();
  if (const auto* net = std::get_if<DeltaNet>(&step))
    share.cache += sizeof(float) * capacity.states * net->value_heads * net->head_state_floats();
}

Footprint host_footprint(const Plan& plan, const Capacity& capacity) {
  std::set<Matrix> counted;
  LayerShare all{};
  for (const Step* step : plan.all_steps()) add_step(*step, capacity, counted, all);
  return {all.weights, all.cache, sizeof(float) * capacity.rows * std::reduce(plan.widths.begin(), plan.widths.end())};
}

void check_limits(const EngineOptions& options) {
  const auto check = [](std::string_view what, int value, int least, int most) {
    if (value < least || value > most) throw Error("{} is {}, but must be from {} to {}", what, value, least, most);
  };
  check("the context (-c)", options.context, 0, largest_context);
  check("the batch size (-ub)", options.batch_rows, 0, most_batch_rows);
  if (options.sequences != -1) check("the number of sequences", options.sequences, 1, most_sequences);
  check("the number of guesses", options.guesses, 0, most_decode_rows - 1);
  check("the number of checkpoints (--ctx-checkpoints)", options.checkpoints, -1, most_checkpoints);
}

void require_whole(const Model& model, const EngineOptions& options) {
  const int all = model.layers + 1;
  if (options.gpu_layers >= 0 && options.gpu_layers < all) {
    throw Error("--require-gpu: {} {} leaves {} of the {} layers on the CPU; leave one of the two flags out",
                options.purpose == Purpose::draft ? "-ngld" : "-ngl", options.gpu_layers, all - options.gpu_layers,
                all);
  }
  if (has_experts(model, 0, std::min(options.host_expert_layers, model.layers)))
    throw Error("--require-gpu: --n-cpu-moe and --cpu-moe leave experts on the CPU; leave one of the two flags out");
}

int default_slots(const Plan& plan) {
  return plan.state_bytes() > 0 ? 4 : 16;  // each slot of a recurrent model keeps states of its own
}

int default_checkpoints(const Plan& plan, const EngineOptions& options, int sequences) {
  uint64_t bytes = plan.state_bytes();
  for (const Attend* attend : plan.all<Attend>()) bytes += uint64_t{1} * attend->window * attend->bytes_per_position();
  if (bytes == 0) return 0;
  if (options.checkpoints >= 0) return options.checkpoints;
  return static_cast<int>(std::clamp<uint64_t>(checkpoint_budget / bytes, 2, 8)) + sequences - 1;
}

struct Choice {
  int gpu_layers;
  int expert_layers;
  int context;
  int sequences = 1;
  int checkpoints = 0;
  int batch_rows = default_batch_rows;
};

class Fitter {
 public:
  Fitter(const Model& model, const EngineOptions& options, std::span<const Room> rooms)
      : model_(model), options_(options), rooms_(rooms), all_(model.layers + 1) {}

  Fit fit() const {
    const int asked_layers = options_.gpu_layers < 0 ? all_ : std::min(options_.gpu_layers, all_);
    Choice choice{rooms_.empty() ? 0 : asked_layers, std::clamp(options_.host_expert_layers, 0, model_.layers),
                  options_.context > 0 ? options_.context : std::min(model_.trained_context, default_context_limit)};
    choice = with_sequences(choice, options_.sequences > 0 ? options_.sequences : default_slots(model_.plan));
    if (options_.context == 0) shorten_context(choice);
    Fit asked = arrange(choice, bare_margin);
    if (asked.fits) return with_larger_batch(choice).value_or(asked);
    if (const std::optional<Choice> leaner = keep_less(choice)) {
      Fit found = arrange(*leaner, bare_margin);
      found.lost_sequences = choice.sequences - leaner->sequences;
      found.lost_checkpoints = with_sequences(choice, leaner->sequences).checkpoints - leaner->checkpoints;
      return found;
    }
    if (options_.gpu_layers != auto_layers || !options_.fits_by_splitting || options_.requires_gpu) return asked;
    move_to_host(choice);
    Fit found = arrange(choice, around_a_split);
    found.is_forced = true;
    return found;
  }

 private:
  std::optional<int> most(int Choice::* field, int limit, Choice choice, Spare spare) const {
    return last_passing(0, limit, [&](int value) {
      choice.*field = value;
      return arrange(choice, spare).fits;
    });
  }

  Choice with_sequences(Choice choice, int count) const {
    choice.sequences = count;
    choice.checkpoints = default_checkpoints(model_.plan, options_, count);
    return choice;
  }

  // A larger batch fills a card better, and reads each expert for more rows. It gets only memory that nothing else
  // wants, and only while the weights and the work space stay within 1.04 times the file's bytes.
  std::optional<Fit> with_larger_batch(Choice choice) const {
    if (options_.batch_rows > 0 || choice.gpu_layers < all_ || options_.purpose == Purpose::draft) return std::nullopt;
    if (options_.guesses > 0) return std::nullopt;  // a draft model may follow
    const auto is_modest = [](const Portion& portion) {
      return portion.footprint.weights + portion.footprint.scratch <= 1.04 * host_footprint(portion.plan, {}).weights;
    };
    for (choice.batch_rows = large_batch_rows; choice.batch_rows > default_batch_rows; choice.batch_rows /= 2) {
      Fit found = arrange(choice, for_the_desktop);
      if (found.fits && std::ranges::all_of(found.portions, is_modest)) return found;
    }
    return std::nullopt;
  }

  // Fewer sequences, and then fewer checkpoints, if that is enough.
  std::optional<Choice> keep_less(Choice choice) const {
    if (options_.sequences < 0) {
      const auto fits = [&](int count) { return arrange(with_sequences(choice, count), bare_margin).fits; };
      if (const std::optional<int> count = last_passing(1, choice.sequences - 1, fits))
        return with_sequences(choice, *count);
      choice = with_sequences(choice, 1);
    }
    if (options_.checkpoints >= 0) return std::nullopt;
    const std::optional<int> kept = most(&Choice::checkpoints, choice.checkpoints - 1, choice, bare_margin);
    choice.checkpoints = kept.value_or(0);
    return kept ? std::optional(choice) : std::nullopt;
  }

  void shorten_context(Choice& choice) const {
    if (choice.context <= least_default_context || arrange(choice, for_the_desktop).fits) return;
    constexpr int fewest_steps = least_default_context / context_step;
    const std::optional<int> steps = last_passing(fewest_steps, (choice.context - 1) / context_step, [&](int count) {
      choice.context = count * context_step;
      return arrange(choice, for_the_desktop).fits;
    });
    choice.context = steps.value_or(fewest_steps) * context_step;
  }

  // A token reads only a few of a layer's experts, so they are the cheapest bytes to have on the host.
  void move_to_host(Choice& choice) const {
    if (options_.host_expert_layers < 0 && has_experts(model_, 0, model_.layers)) {
      const std::optional<int> kept = last_passing(0, model_.layers - 1, [&](int count) {
        choice.expert_layers = model_.layers - count;
        return arrange(choice, around_a_split).fits;
      });
      choice.expert_layers = model_.layers - kept.value_or(0);
    }
    choice.gpu_layers = most(&Choice::gpu_layers, all_, choice, around_a_split).value_or(0);
  }

  Fit arrange(const Choice& choice, Spare spare) const {
    const int first = next_cut(model_, all_ - choice.gpu_layers);
    const bool streams = has_experts(model_, first, choice.expert_layers);
    const int usual_rows = streams ? large_batch_rows : choice.batch_rows;
    const Fit empty{.cache = {.context = choice.context,
                              .sequences = choice.sequences,
                              .batch_rows = options_.batch_rows > 0 ? options_.batch_rows : usual_rows,
                              .window = model_.plan.window(),
                              .recurrent = model_.plan.state_bytes() > 0,
                              .guesses = options_.guesses,
                              .checkpoints = choice.checkpoints},
                    .gpu_layers = all_ - first,
                    .host_expert_layers = streams ? choice.expert_layers : 0};
    Fit shared = fill(empty, shared_starts(first), spare);
    if (shared.fits || rooms_.size() == 1 || !options_.tensor_split.empty()) return shared;
    Fit packed = fill(empty, packed_starts(first, empty, spare), spare);
    return std::move(packed.fits ? packed : shared);
  }

  // These two give the first layer of each card, and then the end.
  std::vector<int> shared_starts(int first) const {
    if (rooms_.size() == 1) return {first, all_};
    std::vector<double> sums = {0};
    for (size_t i = 0; i < rooms_.size(); ++i) {
      const std::vector<double>& given = options_.tensor_split;
      sums.push_back(sums.back() + (given.empty() ? rooms_[i].free + 1.0 : i < given.size() ? given[i] : 0));
    }
    std::vector<int> starts = {first};
    for (const double sum : std::span(sums).subspan(1))
      starts.push_back(next_cut(model_, first + static_cast<int>(std::lround(sum / sums.back() * (all_ - first)))));
    return starts;
  }

  // Layers differ in size, so a share by count can overflow one card while another has room.
  std::vector<int> packed_starts(int first, const Fit& fit, Spare spare) const {
    std::vector<int> starts(rooms_.size() + 1, first);
    starts.back() = all_;
    for (int room = static_cast<int>(rooms_.size()) - 1; room > 0; --room) {
      const int end = starts[room + 1];
      const std::optional<int> count = last_passing(1, end - first, [&](int layers) {
        const int start = next_cut(model_, end - layers);
        return start == end || has_room(portion(room, start, end, fit), spare);
      });
      starts[room] = next_cut(model_, end - count.value_or(0));
    }
    return starts;
  }

  Fit fill(Fit fit, const std::vector<int>& starts, Spare spare) const {
    if (starts[0] > 0) fit.portions.push_back(portion(-1, 0, starts[0], fit));
    for (int room = 0; room < std::ssize(rooms_); ++room) {
      if (starts[room] == starts[room + 1]) continue;
      fit.portions.push_back(portion(room, starts[room], starts[room + 1], fit));
      fit.fits = fit.fits && has_room(fit.portions.back(), spare);
    }
    return fit;
  }

  bool has_room(const Portion& portion, Spare spare) const {
    const Room& room = rooms_[portion.room];
    return portion.bytes() + spare(room) <= room.free;
  }

  Portion portion(int room, int first_layer, int end_layer, const Fit& fit) const {
    return make_portion(model_, rooms_, room, first_layer, end_layer, fit);
  }

  const Model& model_;
  const EngineOptions& options_;
  std::span<const Room> rooms_;
  int all_;
};

}  // namespace

uint64_t Fit::host_weight_bytes() const {
  uint64_t bytes = 0;
  for (const Portion& each : portions) bytes += each.room >= 0 ? each.host_expert_bytes : each.footprint.weights;
  return bytes;
}

Fit fit_model(const Model& model, const EngineOptions& options, std::span<const Room> rooms) {
  check_limits(options);
  if (options.requires_gpu) require_whole(model, options);
  return Fitter(model, options, rooms).fit();
}

Portion make_portion(const Model& model, std::span<const Room> rooms, int room, int first_layer, int end_layer,
                     const Fit& fit) {
  const int start = first_step(model, first_layer);
  Portion made{room, first_layer, end_layer, model.plan.range(start, first_step(model, end_layer))};
  made.on_card = room >= 0 && !rooms[room].is_host;
  const Capacity capacity = fit.cache.capacity();
  if (!made.on_card) {
    made.footprint = host_footprint(made.plan, capacity);
    return made;
  }
  for (int step = start; step < first_step(model, std::min(fit.host_expert_layers, end_layer)); ++step) {
    if (auto* experts = std::get_if<Experts>(&made.plan.steps[step - start])) experts->on_host = true;
  }
  made.footprint = gpu::estimate(made.plan, capacity);
  made.host_expert_bytes = cpu::host_expert_bytes(made.plan);
  made.driver_bytes = driver_bytes(made.footprint, made.host_expert_bytes);
  return made;
}

EngineOptions without_splitting(EngineOptions options) {
  options.fits_by_splitting = false;
  return options;
}

int longest_context(const Model& model, const EngineOptions& options, std::span<const Room> rooms) {
  EngineOptions trial = without_splitting(options);
  const std::optional<int> pages = last_passing(1, largest_context / page_positions, [&](int count) {
    trial.context = count * page_positions;
    return fit_model(model, trial, rooms).fits;
  });
  return pages.value_or(0) * page_positions;
}

std::vector<LayerShare> layer_shares(const Model& model, const Fit& fit, const Portion& portion) {
  const Capacity capacity = fit.cache.capacity();
  const int start = first_step(model, portion.first_layer);
  std::set<Matrix> counted;
  std::vector<LayerShare> shares;
  for (int layer = portion.first_layer; layer < portion.end_layer; layer = shares.back().end_layer) {
    LayerShare& share = shares.emplace_back(layer, next_cut(model, layer + 1));
    for (int step = first_step(model, layer); step < first_step(model, share.end_layer); ++step)
      add_step(portion.plan.steps[step - start], capacity, counted, share);
  }
  for (const Step& step : portion.plan.draft_steps) add_step(step, capacity, counted, shares.back());
  return shares;
}

}  // namespace ochre
