#include "gguf/tensor.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <numeric>

#include "gguf/types.h"

namespace ochre::gguf {

std::span<const TensorType> tensor_types() {
#define OCHRE_TYPE(symbol, ...) {__VA_ARGS__},
  static constexpr TensorType types[] = {{"I8", 24, 1, 1},  {"I16", 25, 1, 2}, {"I32", 26, 1, 4},
                                         {"I64", 27, 1, 8}, {"F64", 28, 1, 8}, OCHRE_WEIGHT_TYPES(OCHRE_TYPE)};
#undef OCHRE_TYPE
  return types;
}

const TensorType* find_type(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  for (const TensorType& type : tensor_types()) {
    if (std::ranges::equal(type.name, name, {}, lower, lower)) return &type;
  }
  return nullptr;
}

int64_t Tensor::elements() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies());
}

std::vector<std::string> scale_names(const std::string& matrix) {
  const std::string stem = matrix.ends_with(".weight") ? matrix.substr(0, matrix.rfind('.')) : matrix;
  return {stem + ".scale", stem + ".input_scale"};
}

std::string describe_shape(std::span<const int64_t> shape) {
  std::string text = "[";
  for (const int64_t extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

}  // namespace ochre::gguf
