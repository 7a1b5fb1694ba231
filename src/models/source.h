#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "gguf/reader.h"
#include "models/model.h"

namespace ochre {

// An architecture's view of a file. Keys are given without the architecture's prefix, and every getter checks ranges,
// shapes and types, so the plan that it feeds can be trusted.
class Source {
 public:
  Source(const gguf::File& file, std::string architecture, const ModelOverrides& overrides);

  const ModelOverrides& overrides() const { return overrides_; }

  // A count from 1 to 2^24.
  int count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  int count_or_zero(std::string_view key) const;
  // From 0 to 2^24. The key holds one count for all the layers, or a list with one for each.
  int of_layer(std::string_view key, int layer, std::optional<int64_t> fallback = {}) const;
  int count_of_layer(std::string_view key, int layer, std::optional<int64_t> fallback = {}) const {
    return checked(key, of_layer(key, layer, fallback), 1);
  }
  bool is_list(std::string_view key) const;
  bool has_key(std::string_view key) const { return file_.metadata.has(full_key(key)); }
  bool flag(std::string_view key, bool fallback) const { return file_.metadata.flag(full_key(key), fallback); }
  // A number that is not negative, and is finite as a float.
  double real(std::string_view key, std::optional<double> fallback = {}) const;
  std::string text(std::string_view key, std::string_view fallback) const;

  bool has(std::string_view tensor) const { return file_.find(tensor) != nullptr; }
  int rows(const std::string& tensor) const;
  int get_column_count(const std::string& tensor) const;
  // With the factors of its `.scale` tensor, unless `own_scale` has read that.
  Matrix matrix(const std::string& name, int64_t columns, int64_t rows);
  std::vector<float> vector(const std::string& name, int64_t length);
  // A `.scale` vector that the architecture applies itself.
  std::vector<float> own_scale(const std::string& name, int64_t length);
  // A tensor of any shape, end to end.
  std::vector<float> numbers(const std::string& name, int64_t length);

  // These tensors need no step.
  void pass_over(const std::string& name);
  void pass_over_layers(int first, int end);

  // A tensor that no step reads means that the file is a variant whose output would be wrong.
  void refuse_unread_tensors() const;

  template <class... Args>
  [[noreturn]] void refuse(std::format_string<Args...> text, Args&&... args) const {
    throw Error("{}: {}", file_.path.string(), std::format(text, std::forward<Args>(args)...));
  }

 private:
  std::string full_key(std::string_view key) const { return std::format("{}.{}", architecture_, key); }
  int checked(std::string_view key, int64_t value, int least) const;
  int check_extent(const std::string& tensor, int64_t extent, std::string_view unit) const;
  const gguf::Tensor& required(const std::string& name) const;
  const gguf::Tensor& take(const std::string& name, int64_t columns, int64_t rows);

  const gguf::File& file_;
  std::string architecture_;
  ModelOverrides overrides_;
  std::set<std::string> read_;
  std::set<std::string> own_scales_;
};

}  // namespace ochre
