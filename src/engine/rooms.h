#pragma once

#include <optional>
#include <vector>

#include "backends/gpu/backend.h"
#include "engine/fit.h"
#include "engine/options.h"

// From the options to the cards that a model may use.
namespace ochre {

struct Cards {
  std::vector<gpu::Gpu> gpus;
  std::vector<Room> rooms;  // one for each
};

bool wants_gpu(const EngineOptions& options);
bool wants_reference(const EngineOptions& options);
// Empty if the options ask for none, or name none on a machine that has none. A GPU that is present but unusable is an
// Error.
Cards open_cards(const EngineOptions& options);
// The same, for work that takes one card.
std::optional<gpu::Gpu> choose_gpu(const EngineOptions& options);
// Which of so many named cards take part, under -sm, -mg and -ts. Those that cannot be honoured are an Error.
std::vector<size_t> pick_cards(const EngineOptions& options, size_t count);

}  // namespace ochre
