#pragma once

// Which format each matrix of a model takes. The mixes of llama.cpp's names choose as its quantiser does.
#include <string>
#include <string_view>
#include <vector>

#include "gguf/reader.h"
#include "weights/format.h"

namespace ochre {

struct Mix {
  std::string_view name;
  const Format* main;  // null for COPY
};

std::vector<Mix> mixes();
// By name in any letter case, or by upstream's number. Throws an Error that lists the names.
Mix find_mix(std::string_view name);

// False for vectors, and for the small matrices whose errors cost most, such as routers and convolutions.
bool is_quantisable(const gguf::Tensor& tensor);
// -1 outside the layers.
int layer_of(std::string_view tensor);

class Mixer {
 public:
  Mixer(const gguf::File& file, Mix mix, bool has_importance);

  // The row length is not yet considered.
  const Format& choose(const gguf::Tensor& matrix) const;
  bool is_embedding(const gguf::Tensor& matrix) const;
  // The embedding is that too, where there is no other.
  bool is_output(const gguf::Tensor& matrix) const;

 private:
  bool is(std::string_view names) const;
  // These return nothing where the main format stays.
  std::string_view for_embedding() const;
  std::string_view for_values(int layer) const;
  std::string_view for_attention_output() const;
  std::string_view for_down(int layer) const;

  Mix mix_;
  bool has_importance_;
  bool is_tied_;
  int64_t layers_;
  int64_t experts_;
  int64_t heads_to_a_key_;
  std::vector<int> value_layers_;  // in order
};

}  // namespace ochre
