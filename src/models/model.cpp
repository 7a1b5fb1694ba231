#include "models/model.h"

#include <algorithm>

#include "models/architectures.h"
#include "models/dialects.h"
#include "models/rotated.h"
#include "weights/format.h"

namespace ochre {
namespace {

struct Architecture {
  std::string_view name;
  Model (*describe)(Source& source);
};

constexpr Architecture architectures[] = {
    {"llama", describe_llama},      {"mistral3", describe_mistral3}, {"qwen2", describe_qwen2},
    {"qwen3", describe_qwen3},      {"qwen3moe", describe_qwen3},    {"qwen35", describe_qwen35},
    {"qwen35moe", describe_qwen35}, {"qwen3next", describe_qwen35},  {"deepseek2", describe_deepseek2},
    {"gemma3", describe_gemma3},    {"gemma4", describe_gemma4},     {"gpt-oss", describe_gpt_oss},
    {"gptoss", describe_gpt_oss},
};

// Files that would load and then write nonsense.
void refuse_lookalikes(const gguf::Metadata& metadata, const std::string& architecture, const Source& source) {
  if (!metadata.flag(architecture + ".attention.causal", true)) {
    source.refuse("its attention is not causal, so it does not generate text; use another model");
  }
  refuse_scale_last(metadata);
}

}  // namespace

Model describe_model(const gguf::File& file, const ModelOverrides& overrides) {
  const std::string name = file.metadata.text("general.architecture");
  std::vector<std::string> notes;
  const gguf::File common = in_common_dialect(file, notes);
  Source source(common, name, overrides);
  refuse_lookalikes(file.metadata, name, source);
  const Architecture* architecture = std::ranges::find(architectures, name, &Architecture::name);
  if (architecture == std::end(architectures)) {
    std::string known;
    for (const Architecture& each : architectures) known += std::format("{}{}", known.empty() ? "" : ", ", each.name);
    source.refuse("has the unknown architecture '{}'; use a model of one of: {}", name, known);
  }
  Model model = architecture->describe(source);
  source.refuse_unread_tensors();
  add_rotations(common, model.plan);
  if (overrides.loads_draft && model.plan.draft_steps.empty()) {
    source.refuse("has no MTP layer that ochre runs; add one with `ochre graft-mtp`, or choose another --spec-type");
  }
  model.architecture = name;
  model.notes = std::move(notes);
  return model;
}

}  // namespace ochre
