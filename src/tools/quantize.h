#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "gguf/reader.h"
#include "tools/importance.h"
#include "tools/mixes.h"

namespace ochre {

struct QuantizeOptions {
  Mix mix;
  bool is_pure = false;  // every matrix takes the mix's main format
  bool allows_requantizing = false;
  bool leaves_output = false;
  const Format* output_format = nullptr;
  const Format* embedding_format = nullptr;
  // The format that a tensor's name asks for, or null. May be empty.
  std::function<const Format*(const std::string&)> format_by_name;
  ImportanceMatrix importance;
  std::set<int> pruned_layers;
  gguf::Metadata overrides;
  bool keeps_split = false;
  std::optional<uint32_t> stochastic;  // see `Recoding`
  int threads = 0;
};

// All that a quantisation will do, checked as far as it can be without reading the weights.
struct Quantization {
  struct Entry {
    gguf::Tensor source;
    gguf::Tensor stored;    // its name, shape and type
    bool searches = false;  // see `Recoding`
  };

  gguf::Metadata metadata;
  std::vector<Entry> entries;  // in the order of writing
  int fallbacks = 0;           // matrices whose rows are not whole blocks of the format chosen for them
  int guided = 0;              // matrices that the importance matrix covers
  bool is_lossless = false;    // it only regroups codes

  uint64_t bytes() const;
  int64_t parameters() const;
};

Quantization plan_quantization(const gguf::File& file, const QuantizeOptions& options);

// The output itself, or its parts with `keeps_split`.
std::vector<Path> get_output_paths(const gguf::File& file, const QuantizeOptions& options, const Path& output);

// `wrote` gets the size of each piece, and may throw. Nothing appears under the output's name until all is written.
void write_quantization(const gguf::File& file, const Quantization& plan, const QuantizeOptions& options,
                        const Path& output, const std::function<void(uint64_t)>& wrote);

}  // namespace ochre
