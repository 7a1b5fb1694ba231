#include "engine/position_limit.h"

#include <algorithm>
#include <climits>

#include "models/rotary.h"

namespace ochre {

int compute_position_limit(const gguf::File& file, const Model& model, const ModelOverrides& overrides) {
  // Gemma 3 was trained with its linear scaling, so its context_length already includes the factor.
  const bool is_gemma3 = model.architecture == "gemma3";
  const Source source(file, file.metadata.text("general.architecture"), overrides);
  const auto file_base = static_cast<float>(source.real("rope.freq_base", is_gemma3 ? 1e6 : 1e4));
  if (static_cast<float>(overrides.rope_base) > file_base) return INT_MAX;
  if (is_gemma3 || source.text("rope.scaling.type", "linear") == "none") return model.trained_context;
  const double scaled_length = scaling_factor(source) * original_context(source);
  return static_cast<int>(std::clamp<double>(scaled_length, model.trained_context, INT_MAX));
}

}  // namespace ochre
