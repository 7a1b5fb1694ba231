#pragma once

#include <string>

#include "gguf/reader.h"
#include "plan/plan.h"

namespace ochre {

struct Model {
  std::string architecture;
  int layers = 0;
  int vocabulary = 0;
  int trained_context = 0;
  bool has_classifier_head = false;  // `cls.output` projects the embeddings, and the plan omits it
  Plan plan;
  std::vector<std::string> notes;  // for the user
};

struct ModelOverrides {
  double rope_base = 0;  // zero keeps the file's
  CacheType key_type = CacheType::f16;
  CacheType value_type = CacheType::f16;
  bool loads_draft = false;  // the multi-token prediction head, which the file must then have
};

// Checks every key, shape and type that the plan depends on. Reads vectors, but no matrix.
Model describe_model(const gguf::File& file, const ModelOverrides& overrides = {});

}  // namespace ochre
