#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/cache.h"
#include "engine/options.h"
#include "models/model.h"
#include "plan/backend.h"

// Lays a model out over cards and the host. Nothing here opens a device or reads a matrix. The output layer counts as
// the last layer, and the embedding belongs to the first.
namespace ochre {

constexpr int largest_context = 1 << 24;
constexpr int most_sequences = 256;

// The memory that one card offers.
struct Room {
  std::string name;
  std::string description;
  uint64_t free = 0;
  std::string advice;  // how to get more, if there is a way
  // If this card was the default: every card that could share the model, this one included. Asking opens them.
  std::function<std::vector<Room>()> with_others;
  bool is_software = false;
  bool is_host = false;  // the memory of a rank that has no card

  // Kept free in any case, since the runtime's needs grow a little with each new shape of batch.
  uint64_t margin() const { return std::min<uint64_t>(free / 64, 128 << 20); }
};

// A run of layers on one device.
struct Portion {
  int room = -1;  // negative: the host, for what no room takes
  int first_layer = 0;
  int end_layer = 0;
  Plan plan;
  Footprint footprint;             // exact on a card, and close on the host
  uint64_t driver_bytes = 0;       // on a card: rounding, kernels, graphs and page tables
  uint64_t host_expert_bytes = 0;  // of a card's layers, and no part of their footprint
  bool on_card = false;

  uint64_t bytes() const { return footprint.total() + driver_bytes; }
};

struct Fit {
  std::vector<Portion> portions;  // in the order that they run
  CacheShape cache;
  int gpu_layers = 0;
  int host_expert_layers = 0;  // zero unless a card's layer has experts on the host
  bool fits = true;            // if not, this is the layout that was asked for
  bool is_forced = false;      // weights are on the host that the options did not put there
  int lost_sequences = 0;
  int lost_checkpoints = 0;

  uint64_t host_weight_bytes() const;
};

// What is unset gives way in this order: the context down to 4,096, sequences, checkpoints, experts, whole layers.
// Options that are out of range or contradict one another are an Error.
Fit fit_model(const Model& model, const EngineOptions& options, std::span<const Room> rooms);

// Under the fit's cache and experts on the host.
Portion make_portion(const Model& model, std::span<const Room> rooms, int room, int first_layer, int end_layer,
                     const Fit& fit);

// The same options, but with no leave to move weights to the host.
EngineOptions without_splitting(EngineOptions options);
// The longest context, in whole pages, that needs no forced split. Zero if none does.
int longest_context(const Model& model, const EngineOptions& options, std::span<const Room> rooms);

// One layer, or several that cannot be parted. Weights are counted as the file stores them.
struct LayerShare {
  int first_layer;
  int end_layer;
  uint64_t weights = 0;
  uint64_t cache = 0;
  uint64_t host_experts = 0;
};
std::vector<LayerShare> layer_shares(const Model& model, const Fit& fit, const Portion& portion);

// The largest number in a range that passes a test, which is expected to pass up to some point and then fail. The
// result has always passed.
template <class Test>
std::optional<int> last_passing(int least, int most, const Test& passes) {
  std::optional<int> found;
  for (int value = most; least <= most; value = least + (most - least) / 2) {
    if (passes(value)) {
      found = value;
      least = value + 1;
    } else {
      most = value - 1;
    }
  }
  return found;
}

}  // namespace ochre
