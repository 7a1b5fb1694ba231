#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ochre::hub {

inline constexpr size_t largest_manifest = 4 << 20;

struct Layer {
  std::string kind;    // config, model, template, system, params or messages
  std::string digest;  // SHA-256, checked to be 64 digits of hexadecimal
  uint64_t size = 0;

  std::string blob_name() const { return "sha256-" + digest; }
  bool operator==(const Layer&) const = default;
};

// The layers of an Ollama model that ochre reads, in order. One of them is the model.
using Manifest = std::vector<Layer>;

// A model that ochre could not run as its publisher meant is an Error too.
Manifest parse_manifest(std::string_view text, const std::string& origin);

}  // namespace ochre::hub
