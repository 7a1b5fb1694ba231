#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "gguf/metadata.h"

namespace ochre::hub {

// Architectures whose layers have the same parts.
enum class Family { plain, hybrid, latent, gemma3, gemma4, gpt_oss };

// What config.json and generation_config.json say about a model's text part.
struct Configuration {
  struct Experts {
    int64_t count, width, shared_width, first_layer;
    bool biased;  // in its choice
  };
  struct DeltaNet {
    int64_t key_heads, value_heads, head_size, taps;
  };
  struct Latent {
    int64_t query_rank, rank, rotated, value_size;  // `head_size` includes the rotated part
  };
  struct Gemma4 {
    int64_t full_head_size, full_kv_heads, first_shared_layer, shared_feed_forward, per_layer_width;
    bool keys_as_values;
  };

  std::string architecture;  // GGUF's name for it
  Family family;
  bool multimodal;
  int64_t layers, width, feed_forward, heads, kv_heads, head_size, vocabulary;
  bool tied;
  std::vector<bool> full_attention;  // by layer; the others are delta nets or have a window. Empty if all are alike
  Experts experts;
  DeltaNet delta;
  Latent latent;
  Gemma4 gemma4;
  float query_gain = 1;           // the part of Gemma 3's attention scale that GGUF does not imply
  std::vector<float> rope_freqs;  // a divisor for each rotation frequency, or empty
  gguf::Metadata metadata;        // all but the tokenizer's keys and the file type

  // These put the architecture's name before the key.
  void set(std::string_view key, gguf::Value value);
  int64_t set_count(std::string_view key, int64_t count);  // returns `count`
};

// Throws an Error for anything that the GGUF could not express.
Configuration read_configuration(const Path& folder);

}  // namespace ochre::hub
