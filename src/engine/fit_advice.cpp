#include "engine/fit_advice.h"

#include "base/log.h"
#include "system/gpus.h"
#include "system/memory_pools.h"

namespace ochre {
namespace {

constexpr int shortest_useful_context = 256;

std::string counted(int count, std::string_view noun) {
  return std::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Empty if the model's heads are not whole groups.
std::optional<Model> with_cache(Model model, CacheType type) {
  for (std::vector<Step>* steps : {&model.plan.steps, &model.plan.draft_steps}) {
    for (Step& step : *steps) {
      auto* attend = std::get_if<Attend>(&step);
      if (attend == nullptr) continue;
      if (attend->head_size % cache_group != 0) return std::nullopt;
      attend->key_type = attend->value_type = type;
    }
  }
  return model;
}

uint64_t excess(const Portion& portion, std::span<const Room> rooms) {
  if (portion.room < 0) return 0;
  const Room& room = rooms[portion.room];
  return std::max(portion.bytes() + room.margin(), room.free) - room.free;
}

class Adviser {
 public:
  Adviser(const Model& model, const EngineOptions& options, std::span<const Room> rooms)
      : model_(model), options_(without_splitting(options)), rooms_(rooms), asked_(fit_model(model, options_, rooms)) {}

  void shrink_cache() {
    const int longest = options_.purpose == Purpose::text ? longest_context(model_, options_, rooms_) : 0;
    if (longest >= shortest_useful_context) remedies.push_back({std::format("-c {}", longest), "a shorter context"});
    for (const CacheType type : {CacheType::q8_0, CacheType::q4_0}) {
      const std::optional<Model> smaller = with_cache(model_, type);
      if (!smaller || !fit_model(*smaller, options_, rooms_).fits) continue;
      remedies.push_back({std::format("-ctk {0} -ctv {0}", cache_type_name(type)), "a quantised cache"});
      break;
    }
    if (options_.purpose != Purpose::text) return;
    offer_most(&EngineOptions::sequences, 1, options_.sequences - 1, "-np", "fewer slots");
    offer_most(&EngineOptions::checkpoints, 0, options_.checkpoints - 1, "--ctx-checkpoints", "fewer checkpoints");
  }

  void shrink_batch() {
    constexpr int fewest_rows = 64;
    for (int rows = asked_.cache.capacity().rows / 2; rows >= fewest_rows; rows /= 2) {
      if (fits_with(&EngineOptions::batch_rows, rows))
        return remedies.push_back({std::format("-ub {}", rows), "smaller batches, and slower prompts"});
    }
  }

  void share_anew() {
    if (!options_.tensor_split.empty() && fits_with(&EngineOptions::tensor_split, {}))
      remedies.push_back({"-ts 0", "layers go to the cards that have room"});
  }

  void add_cards() {
    if (!rooms_[0].with_others) return;
    const std::vector<Room> all = rooms_[0].with_others();
    if (all.size() < 2 || !fit_model(model_, options_, all).fits) return;
    std::string names;
    for (const Room& room : all) names += (names.empty() ? "" : ",") + room.name;
    remedies.push_back({"-dev " + names, "several cards"});
  }

  void move_experts() {
    const std::optional<int> kept = last_passing(0, model_.layers - 1, [&](int count) {
      return fits_with(&EngineOptions::host_expert_layers, model_.layers - count);
    });
    if (!kept) return;
    const int moved = model_.layers - *kept;
    remedies.push_back(
        {std::format("--n-cpu-moe {}", moved), std::format("experts of {} on the CPU", counted(moved, "layer"))});
  }

  void move_layers() {
    const bool is_draft = options_.purpose == Purpose::draft;
    EngineOptions trial = options_;
    const std::optional<int> most =
        last_passing(0, asked_.gpu_layers - 1, [&](int count) { return fits_with(&EngineOptions::gpu_layers, count); });
    if (!most) return;
    // Some layers cannot be parted, so fewer may get there than are asked for.
    trial.gpu_layers = *most;
    remedies.push_back({std::format("{} {}", is_draft ? "-ngld" : "-ngl", fit_model(model_, trial, rooms_).gpu_layers),
                        "the other layers on the CPU"});
  }

  void shrink_file() {
    double share = 0;  // of the weights, that must go
    for (const Portion& portion : asked_.portions)
      share = std::max(share, static_cast<double>(excess(portion, rooms_)) / (portion.footprint.weights + 1));
    uint64_t weights = 0;
    for (const Matrix& matrix : model_.plan.matrices()) weights += matrix->bytes();
    if (share >= 1) return;
    const auto most = static_cast<uint64_t>(weights * (1 - share));
    remedies.push_back({"", std::format("a smaller file, with weights of up to about {}", byte_count(most))});
  }

  std::vector<Remedy> remedies;

 private:
  template <class Value>
  bool fits_with(Value EngineOptions::* field, const Value& value) const {
    EngineOptions options = options_;
    options.*field = value;
    return fit_model(model_, options, rooms_).fits;
  }

  void offer_most(int EngineOptions::* field, int least, int most, std::string_view flag, std::string effect) {
    if (const std::optional<int> found = last_passing(least, most, [&](int value) { return fits_with(field, value); }))
      remedies.push_back({std::format("{} {}", flag, *found), std::move(effect)});
  }

  const Model& model_;
  EngineOptions options_;
  std::span<const Room> rooms_;
  Fit asked_;
};

std::string describe_host_share(const Model& model, const Fit& fit) {
  const int all = model.layers + 1;
  std::string what = fit.gpu_layers < all ? std::format("{} of its {} layers", all - fit.gpu_layers, all) : "";
  if (fit.host_expert_layers > 0) {
    what += what.empty() ? std::format("the experts of {} of its {} layers", fit.host_expert_layers, all)
                         : std::format(", and the experts of {} more", fit.host_expert_layers - (all - fit.gpu_layers));
  }
  return std::format("{} of weights are on the CPU ({}), which is slower", byte_count(fit.host_weight_bytes()), what);
}

}  // namespace

std::string describe_needs(const Fit& fit, std::span<const Room> rooms) {
  std::string text;
  for (const Portion& portion : fit.portions) {
    if (excess(portion, rooms) == 0) continue;
    const Room& room = rooms[portion.room];
    const Footprint& need = portion.footprint;
    text += std::format("{}{} ({}) has {} free, but needs {}: {} for weights, {} for a context of {} and {} to work in",
                        text.empty() ? "" : "; ", room.name, room.description, byte_count(room.free),
                        byte_count(portion.bytes() + room.margin()), byte_count(need.weights), byte_count(need.cache),
                        fit.cache.context, byte_count(need.scratch + portion.driver_bytes + room.margin()));
  }
  return text;
}

std::vector<Remedy> find_remedies(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                                  const Fit& fit) {
  if (fit.fits && !fit.is_forced) return {};
  Adviser adviser(model, options, rooms);
  const bool may_move = !fit.is_forced && !options.requires_gpu;
  if (options.purpose != Purpose::draft) {
    adviser.add_cards();
    adviser.shrink_cache();
    adviser.shrink_batch();
    adviser.share_anew();
    if (may_move || (fit.is_forced && options.host_expert_layers >= 0)) adviser.move_experts();
  }
  if (may_move) adviser.move_layers();
  adviser.shrink_file();
  if (options.requires_gpu && options.gpu_layers == auto_layers && options.fits_by_splitting)
    adviser.remedies.push_back({"", "leaving out --require-gpu, so that the rest runs on the CPU"});
  return std::move(adviser.remedies);
}

std::string explain_shortage(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                             const Fit& fit) {
  const std::string_view subject = options.purpose == Purpose::draft ? "the draft model" : "the model";
  std::string text = std::format("{} does not fit", subject);
  if (fit.is_forced) text += std::format(" on the GPU, so {}", describe_host_share(model, fit));
  text += std::format(". {}", describe_needs(fit_model(model, without_splitting(options), rooms), rooms));
  const std::vector<Remedy> remedies = find_remedies(model, options, rooms, fit);
  text += remedies.empty()                 ? ". Free some of the card's memory, or choose a smaller model"
          : !fit.is_forced                 ? ". It would load with any one of:"
          : options.host_expert_layers > 0 ? ". Every layer would stay on the GPU with any one of:"
                                           : ". It would fit whole with any one of:";
  for (const Remedy& remedy : remedies)
    text += remedy.flags.empty() ? "\n  " + remedy.effect : std::format("\n  {:<21} {}", remedy.flags, remedy.effect);
  for (const Room& room : rooms) {
    if (!room.advice.empty()) text += std::format("\n  {}: {}", room.name, room.advice);
  }
  return text;
}

std::vector<std::string> notes_on(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                                  const Fit& fit) {
  std::vector<std::string> notes;
  if (fit.is_forced) notes.push_back("warning: " + explain_shortage(model, options, rooms, fit));
  if (fit.lost_sequences > 0)
    notes.push_back(std::format("there is room for only {}", counted(fit.cache.sequences, "slot")));
  if (fit.lost_checkpoints > 0) {
    notes.push_back(std::format("there is room for only {}, so later turns may start slowly",
                                counted(fit.cache.checkpoints, "checkpoint")));
  }
  if (fit.gpu_layers == 1 && options.gpu_layers > 1) {
    notes.emplace_back(
        "this model's layers depend on one another and cannot be split there, so only its output layer is on the GPU");
  }
  // No refusal: the figure leaves out swap, and caches that some file systems give back.
  if (const auto available = available_memory(system_root()); available && fit.host_weight_bytes() > *available) {
    notes.push_back(
        std::format("warning: {} of weights go to the host, which has {} available; close other programs, "
                    "or use a smaller file",
                    byte_count(fit.host_weight_bytes()), byte_count(*available)));
  }
  for (const Room& room : rooms) {
    if (!fit.is_forced && !room.advice.empty()) notes.push_back(std::format("{}: {}", room.name, room.advice));
  }
  return notes;
}

std::string describe_split(const Fit& fit, std::span<const Room> rooms) {
  const int all = fit.portions.back().end_layer;
  const bool is_software = std::ranges::any_of(rooms, &Room::is_software);
  std::string text = std::format("{} of {} layers {}", fit.gpu_layers, all, is_software ? "offloaded" : "on the GPU");
  if (rooms.size() > 1) {
    for (int room = 0; room < std::ssize(rooms); ++room) {
      const auto portion = std::ranges::find(fit.portions, room, &Portion::room);
      const int layers = portion == fit.portions.end() ? 0 : portion->end_layer - portion->first_layer;
      text += std::format("{}{} {}", room == 0 ? " (" : ", ", rooms[room].name, layers);
    }
    text += ")";
  }
  if (fit.host_expert_layers > 0)
    text += std::format(", experts of {} on the CPU", counted(fit.host_expert_layers, "layer"));
  return text;
}

std::string layer_name(const Model& model, const LayerShare& share) {
  if (share.first_layer == model.layers) return "output";
  if (share.end_layer == share.first_layer + 1) return std::to_string(share.first_layer);
  return std::format("{}-{}", share.first_layer, share.end_layer - 1);
}

}  // namespace ochre
