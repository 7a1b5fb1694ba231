#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/fit.h"

// Puts a fit into words.
namespace ochre {

struct Remedy {
  std::string flags;  // to add to the command; empty if the cure is not a flag
  std::string effect;
};

// What each room that is too small has, and needs.
std::string describe_needs(const Fit& fit, std::span<const Room> rooms);

// For a fit that fails, changes that each make the model load. For a forced split, those that each avoid it. Every
// flag has been tried on `fit_model`.
std::vector<Remedy> find_remedies(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                                  const Fit& fit);

// What is short and what to do about it, for a fit that fails or is forced.
std::string explain_shortage(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                             const Fit& fit);

// What a user should know of a fit that loads: each compromise, and how to get more room.
std::vector<std::string> notes_on(const Model& model, const EngineOptions& options, std::span<const Room> rooms,
                                  const Fit& fit);

// "25 of 37 layers on the GPU (ROCm0 15, ROCm1 10), experts of 4 layers on the CPU"
std::string describe_split(const Fit& fit, std::span<const Room> rooms);
// "0", "3-5" or "output".
std::string layer_name(const Model& model, const LayerShare& share);

}  // namespace ochre
