#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "gguf/reader.h"

namespace ochre {

struct ModelShape {
  std::string architecture = "qwen3";
  std::vector<std::string> formats = {"Q8_0"};  // the matrices take these in turn
  int layers = 2;
  int width = 256;
  int feed_forward = 512;
  int heads = 4;
  int kv_heads = 2;
  int head_size = 64;
  int vocabulary = 301;
  bool tied = false;
  uint32_t seed = 1;
  std::function<void(gguf::Metadata&)> edit;  // changes the metadata
  // Replaces `formats`. It gets a name such as "ffn_down" or "output", and the layer if the matrix has one.
  std::function<std::string(const std::string& matrix, int layer)> format_of;

  // Each architecture reads those of the rest that it has a use for. The defaults turn on all its features.
  int interval = 2;  // the last of this many layers attends to everything; the others slide, or are delta nets
  int window = 40;
  float rope_base = 10000;
  float rope_scale = 4;   // gemma3 (linear); deepseek2, gpt-oss and mistral3 (YaRN)
  int yarn_context = 32;  // short, so that tests pass its end
  float logit_cap = 3;    // gemma3, gemma4; low, so that random logits feel it; zero for none
  int experts = 8;        // gemma4 may have none
  int used_experts = 3;
  int expert_width = 64;   // rounded up to whole blocks of `formats`
  int shared_experts = 2;  // the shared expert is as wide as this many others
  int expert_groups = 2;   // deepseek2 routes as V3 does; with zero, as V2 does
  int delta_key_heads = 2;
  int delta_value_heads = 4;
  int delta_head_size = 32;
  // deepseek2. A head's keys are `head_size` plain values and half as many rotated ones.
  int query_rank = 96;  // zero for a direct projection
  int latent_rank = 64;
  int dense_layers = 1;
  // gemma4. Its full layers have heads of twice `head_size`.
  int per_layer_width = 32;
  int shared_kv_layers = 2;        // at most; see `caching_layers`
  bool wide_shared_layers = true;  // their feed-forward width is doubled
  bool values_are_keys = true;     // full layers have no attn_v, and half the KV heads
  // The other way in which files store the same mathematics: attn_kv_b, ssm_in, and experts' gate and up matrices
  // joined (for gemma4, apart).
  bool other_form = false;
  bool mtp = false;  // qwen35, qwen35moe, qwen3next: adds the MTP layer after `layers`

  // gemma4's leading layers, which keep their own keys and values. They are whole intervals, since the others borrow
  // from the last two.
  int caching_layers() const {
    return std::min(layers, round_up(std::max(layers - shared_kv_layers, interval), interval));
  }
};

// A small model in memory, with seeded random weights and no vocabulary.
gguf::File random_model(const ModelShape& shape);
// Writes the same weights one tensor at a time, with a vocabulary of the 256 bytes, then filler, then an end token.
void write_random_model(const Path& path, const ModelShape& shape);

}  // namespace ochre
