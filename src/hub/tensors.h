#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gguf/tensor.h"
#include "hub/configuration.h"

namespace ochre::hub {

// How one tensor of the GGUF is made from a checkpoint's. A vector counts as rows of one weight.
struct Recipe {
  using Index = std::function<int64_t(int64_t)>;

  std::string name;
  std::vector<int64_t> shape;
  std::vector<gguf::Tensor> sources;  // of one shape, and read as one list of rows
  Index row, column;                  // where each comes from; in order if empty
  bool transposed = false;            // each matrix of the stack is transposed after those two have applied
  std::function<float(float)> value;
  std::optional<gguf::Tensor> exponents;  // of MXFP4, whose codes are then the source
};

// The recipes for all that the configuration calls for. Any other tensor of the text model is an Error. Adds the MTP
// layer to the model's metadata if the checkpoint has one.
std::vector<Recipe> match_tensors(const Path& folder, Configuration& model);

}  // namespace ochre::hub
