#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "engine/fit.h"

namespace ochre::cli {

// What a card's runtime takes as it opens the card. A room's free memory is already short of it.
struct RuntimeShare {
  uint64_t bytes = 0;
  bool is_measured = false;
};

struct FitMachine {
  std::vector<Room> rooms;
  std::vector<RuntimeShare> runtimes;  // one for each room
};

// The record of `ochre fit --json`.
nlohmann::ordered_json describe_fit(const std::string& label, const Model& model, const EngineOptions& options,
                                    const FitMachine& machine, const Fit& fit);
std::string fit_as_text(const nlohmann::ordered_json& record, bool with_layers);

}  // namespace ochre::cli
