#include "models/source.h"

#include <cfloat>
#include <charconv>

#include "weights/factors.h"
#include "weights/format.h"

namespace ochre {
namespace {
constexpr int64_t largest_count = 1 << 24;
}

Source::Source(const gguf::File& file, std::string architecture, const ModelOverrides& overrides)
    : file_(file), architecture_(std::move(architecture)), overrides_(overrides) {}

int Source::checked(std::string_view key, int64_t value, int least) const {
  if (value < least || value > largest_count) {
    refuse("'{}' is {}, but must be from {} to {}; convert the model again", full_key(key), value, least,
           largest_count);
  }
  return static_cast<int>(value);
}

int Source::count(std::string_view key, std::optional<int64_t> fallback) const {
  return checked(key, file_.metadata.integer(full_key(key), fallback), 1);
}

int Source::count_or_zero(std::string_view key) const {
  return checked(key, file_.metadata.integer(full_key(key), 0), 0);
}

bool Source::is_list(std::string_view key) const {
  const auto found = file_.metadata.values.find(full_key(key));
  return found != file_.metadata.values.end() && std::holds_alternative<std::vector<int64_t>>(found->second.data);
}

int Source::of_layer(std::string_view key, int layer, std::optional<int64_t> fallback) const {
  if (!is_list(key)) return checked(key, file_.metadata.integer(full_key(key), fallback), 0);
  const std::span<const int64_t> list = file_.metadata.integers(full_key(key));
  if (layer >= std::ssize(list))
    refuse("'{}' has no entry for layer {}; convert the model again", full_key(key), layer);
  return checked(key, list[layer], 0);
}

double Source::real(std::string_view key, std::optional<double> fallback) const {
  const double value = file_.metadata.real(full_key(key), fallback);
  if (!(value >= 0 && value <= FLT_MAX)) refuse("'{}' cannot be {}; convert the model again", full_key(key), value);
  return value;
}

std::string Source::text(std::string_view key, std::string_view fallback) const {
  return file_.metadata.text(full_key(key), fallback);
}

int Source::check_extent(const std::string& tensor, int64_t extent, std::string_view unit) const {
  if (extent > largest_count)
    refuse("the tensor '{}' has {} {}, over the limit of {}", tensor, extent, unit, largest_count);
  return static_cast<int>(extent);
}

int Source::rows(const std::string& tensor) const {
  return check_extent(tensor, required(tensor).rows(), "rows");
}

int Source::get_column_count(const std::string& tensor) const {
  return check_extent(tensor, required(tensor).columns(), "columns");
}

Matrix Source::matrix(const std::string& name, int64_t columns, int64_t rows) {
  const gguf::Tensor& tensor = take(name, columns, rows);
  const bool is_scaled = !own_scales_.contains(scale_names(name)[0]);
  pass_over(name);
  return std::make_shared<const gguf::Tensor>(is_scaled ? with_factors(file_, tensor) : tensor);
}

std::vector<float> Source::own_scale(const std::string& name, int64_t length) {
  own_scales_.insert(name);
  return vector(name, length);
}

std::vector<float> Source::vector(const std::string& name, int64_t length) {
  return read_floats(take(name, length, 1));
}

std::vector<float> Source::numbers(const std::string& name, int64_t length) {
  const int64_t columns = required(name).columns();
  return length % columns == 0 ? read_floats(take(name, columns, length / columns)) : vector(name, length);
}

void Source::pass_over(const std::string& name) {
  read_.insert(name);
  for (const std::string& scale : scale_names(name)) read_.insert(scale);
}

void Source::pass_over_layers(int first, int end) {
  for (const gguf::Tensor& tensor : file_.tensors) {
    constexpr std::string_view start = "blk.";
    if (!tensor.name.starts_with(start)) continue;
    int layer = -1;
    std::from_chars(tensor.name.data() + start.size(), tensor.name.data() + tensor.name.size(), layer);
    if (layer >= first && layer < end) pass_over(tensor.name);
  }
}

void Source::refuse_unread_tensors() const {
  for (const gguf::Tensor& tensor : file_.tensors) {
    if (read_.contains(tensor.name)) continue;
    refuse("the tensor '{}' is not part of the '{}' architecture that ochre runs; use another model", tensor.name,
           architecture_);
  }
}

const gguf::Tensor& Source::required(const std::string& name) const {
  const gguf::Tensor* tensor = file_.find(name);
  if (tensor == nullptr) refuse("the tensor '{}' is missing; name a complete model", name);
  return *tensor;
}

const gguf::Tensor& Source::take(const std::string& name, int64_t columns, int64_t rows) {
  const gguf::Tensor& tensor = required(name);
  if (tensor.columns() != columns || tensor.rows() != rows) {
    refuse("the tensor '{}' has the shape {}, but the metadata needs [{}, {}]; convert the model again", name,
           gguf::describe_shape(tensor.shape), columns, rows);
  }
  this->rows(name);
  format_of(tensor);
  read_.insert(name);
  return tensor;
}

}  // namespace ochre
