#pragma once

#include <functional>
#include <string>
#include <vector>

#include "models/random_model.h"

namespace ochre {

// The metadata and tensors of a random model, before any weight is drawn.
class Outline {
 public:
  // Gives an element of an F32 tensor from its index and a draw of the standard normal distribution.
  using Element = std::function<float(int index, float draw)>;
  struct Entry {
    gguf::Tensor tensor;
    Element value;  // null for a matrix of random blocks
  };

  explicit Outline(const ModelShape& dimensions);

  // Keys are given without the architecture's prefix.
  void set(const std::string& key, gguf::Value value);
  void integer(const std::string& key, int value) { set(key, gguf::Value::u32(value)); }
  void real(const std::string& key, float value) { set(key, gguf::Value::f32(value)); }

  // Calls `add` for each layer from `first` to before `end`. Meanwhile tensors' names get that layer's prefix.
  void each_layer(int first, int end, const std::function<void(int layer)>& add);
  // These two add ".weight" to the name. A matrix has unit gain, and the shape's next format if its rows allow that.
  void matrix(const std::string& name, std::vector<int64_t> extents);
  void norm(const std::string& name, int length, float mean = 1);
  // These two are F32, and take the whole name.
  void floats(const std::string& name, std::vector<int64_t> extents, Element value);
  void normal(const std::string& name, std::vector<int64_t> extents, float mean, float spread);

  const ModelShape& shape;
  int expert_width;  // in whole blocks
  gguf::Metadata metadata;
  std::vector<Entry> entries;

 private:
  std::string prefix_;
  int layer_ = 0;
  size_t turn_ = 0;
};

// An unknown architecture gets llama's tensors.
Outline outline_of(const ModelShape& shape);

}  // namespace ochre
