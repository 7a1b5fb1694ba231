#pragma once

#include <string>
#include <string_view>

#include "models/random_model.h"

namespace ochre {

// Names, separated by spaces.
std::string synth_shapes();
std::string synth_types();

struct SynthOptions {
  int layers = 0;     // replaces the model's count unless it is zero
  bool mtp = false;   // adds the MTP layer
  bool tiny = false;  // keeps only the architecture, and takes the default dimensions of `ModelShape`
};

// A published model's dimensions, with the formats that a file of that type has. The names are from those lists.
ModelShape published_shape(std::string_view name, std::string_view type, const SynthOptions& options = {});

}  // namespace ochre
