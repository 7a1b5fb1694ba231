#include "tools/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "gguf/header.h"
#include "weights/format.h"

namespace ochre {
namespace {

// A column that the sample never used may still matter.
constexpr float least_importance = 1e-4F;
constexpr uint32_t most_name_bytes = 1 << 16;

[[noreturn]] void refuse(const Path& path) {
  throw Error("{}: is not an importance matrix, or is cut short; make one with llama-imatrix", path.string());
}

}  // namespace

ImportanceMatrix::ImportanceMatrix(const Path& path) : path_(path) {
  const auto file = std::make_shared<const InputFile>(path);
  uint32_t start = 0;
  if (file->size() >= sizeof start) file->read(0, std::as_writable_bytes(std::span(&start, 1)));
  start == gguf::magic ? read_gguf() : read_older(file);
  if (entries_.empty()) refuse(path);
}

// The counts beside the sums are not needed, since only ratios within an expert matter.
void ImportanceMatrix::read_gguf() {
  constexpr std::string_view ending = ".in_sum2";
  const gguf::File file = gguf::read(path_);
  for (const gguf::Tensor& tensor : file.tensors) {
    if (tensor.name.ends_with(ending)) entries_[tensor.name.substr(0, tensor.name.size() - ending.size())] = tensor;
  }
  chunks_ = file.metadata.integer("imatrix.chunk_count", 0);
  if (!file.metadata.has("imatrix.datasets")) return;
  if (const auto datasets = file.metadata.texts("imatrix.datasets"); !datasets.empty()) dataset_ = datasets[0];
}

// A count of entries, each a name, a count of calls and some floats. A count of chunks and the text's name may follow.
// Counts and lengths have 32 bits.
void ImportanceMatrix::read_older(const std::shared_ptr<const InputFile>& file) {
  uint64_t position = 0;
  const auto pass = [&](uint64_t bytes) {
    if (bytes > file->size() - position) refuse(path_);
    return std::exchange(position, position + bytes);
  };
  const auto number = [&] {
    uint32_t value;
    file->read(pass(sizeof value), std::as_writable_bytes(std::span(&value, 1)));
    return value;
  };
  const auto text = [&] {
    const uint32_t length = number();
    if (length > most_name_bytes) refuse(path_);
    std::string letters(length, 0);
    file->read(pass(length), std::as_writable_bytes(std::span(letters)));
    return letters;
  };
  for (uint32_t left = number(); left > 0; --left) {
    const std::string name = text();
    number();
    const int64_t count = number();
    if (count == 0) refuse(path_);
    entries_[name] = {name, {count}, gguf::find_type("F32"), file, pass(count * sizeof(float))};
  }
  if (position < file->size()) chunks_ = number();
  if (position < file->size()) dataset_ = text();
}

void ImportanceMatrix::filter(const std::vector<std::string>& words, bool keeps_matches) {
  std::erase_if(entries_, [&](const auto& entry) {
    const auto matches = [&](const std::string& word) { return entry.first.find(word) != std::string::npos; };
    return std::ranges::any_of(words, matches) != keeps_matches;
  });
}

bool ImportanceMatrix::covers(const gguf::Tensor& matrix) const {
  const auto found = entries_.find(matrix.name);
  if (found == entries_.end()) return false;
  const int64_t needed = matrix.elements() / matrix.shape.at(1);
  if (found->second.elements() == needed) return true;
  if (matrix.name == "token_embd.weight") return false;  // old files have the output matrix's entry under this name
  throw Error("{}: has {} values for '{}', which needs {}; use an importance matrix of this model", path_.string(),
              found->second.elements(), matrix.name, needed);
}

std::vector<float> ImportanceMatrix::of(const gguf::Tensor& matrix) const {
  if (!covers(matrix)) return {};
  std::vector<float> values = read_floats(entries_.at(matrix.name));
  if (!std::ranges::all_of(values, [](float value) { return value >= 0 && std::isfinite(value); })) {
    throw Error("{}: its values for '{}' are negative or not finite; make it again, or add --exclude-weights {}",
                path_.string(), matrix.name, matrix.name);
  }
  for (size_t at = 0; at < values.size(); at += matrix.columns()) {
    const std::span expert = std::span(values).subspan(at, matrix.columns());
    const double mean = std::accumulate(expert.begin(), expert.end(), 0.0) / matrix.columns();
    for (float& value : expert) value = mean > 0 ? std::max<float>(value / mean, least_importance) : 1;
  }
  return values;
}

void ImportanceMatrix::describe(gguf::Metadata& metadata) const {
  using gguf::Value;
  metadata.values["quantize.imatrix.file"] = Value::text(path_.filename().string());
  metadata.values["quantize.imatrix.entries_count"] = Value::u32(entries_.size());
  if (!dataset_.empty()) metadata.values["quantize.imatrix.dataset"] = Value::text(dataset_);
  if (chunks_ > 0) metadata.values["quantize.imatrix.chunks_count"] = Value::u32(chunks_);
}

}  // namespace ochre
