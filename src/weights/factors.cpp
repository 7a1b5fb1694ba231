#include "weights/factors.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "weights/format.h"

namespace ochre {

bool takes_factors(const gguf::Tensor& matrix) {
  return layout_of(format_of(matrix).layout).scale == Scale::real;
}

gguf::Tensor with_factors(const gguf::File& file, gguf::Tensor matrix) {
  const gguf::Tensor* scale = file.find(scale_names(matrix.name)[0]);
  if (scale == nullptr) return matrix;
  const std::string path = file.path.string();
  if (!takes_factors(matrix) && !has_half_scales(layout_of(format_of(matrix).layout))) {
    throw Error(
        "{}: the tensor '{}' scales {} weights, which have no block scale to multiply; use another "
        "quantisation of this model",
        path, scale->name, matrix.type->name);
  }
  const int64_t stacked = matrix.shape.size() > 2 ? matrix.shape[2] : 1;
  const bool is_per_row = matrix.shape.size() > 1 && scale->columns() == matrix.shape[1] && scale->rows() == stacked;
  if (scale->elements() != 1 && scale->elements() != stacked && !is_per_row) {
    throw Error(
        "{}: the tensor '{}' has {} values in the shape {} for a matrix of the shape {}, but a scale must have one "
        "value, one for each expert or one for each row; convert the model again",
        path, scale->name, scale->elements(), gguf::describe_shape(scale->shape), gguf::describe_shape(matrix.shape));
  }
  const auto values = std::make_shared<const std::vector<float>>(read_floats(*scale));
  if (!std::ranges::all_of(*values, [](float value) { return std::isfinite(value); }))
    throw Error("{}: is damaged: the tensor '{}' is not finite; download it again", path, scale->name);
  matrix.factors = [values, rows = matrix.rows() / scale->elements()](int64_t row) { return (*values)[row / rows]; };
  return matrix;
}

}  // namespace ochre
