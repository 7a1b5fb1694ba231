#include "models/views.h"

#include <algorithm>
#include <cstring>

#include "weights/format.h"

namespace ochre {
namespace {

struct Run {
  Matrix source;
  RowRange rows;
  int64_t end = 0;  // in the result

  int64_t source_row(int64_t row) const { return rows.first + rows.count - (end - row); }
};

Matrix gathered(std::vector<Run> runs) {
  int64_t rows = 0;
  for (Run& run : runs) run.end = rows += run.rows.count;
  gguf::Tensor tensor = *runs.front().source;
  tensor.shape = {tensor.columns(), rows};
  if (std::ranges::any_of(runs, [](const Run& run) { return run.source->factors != nullptr; })) {
    tensor.factors = [runs](int64_t row) {
      const Run& run = *std::ranges::upper_bound(runs, row, {}, &Run::end);
      return run.source->factor(run.source_row(row));
    };
  }
  tensor.derive = [runs = std::move(runs)](int64_t row, std::span<std::byte> into) {
    for (auto run = std::ranges::upper_bound(runs, row, {}, &Run::end); !into.empty(); row = run++->end) {
      const size_t bytes = std::min<size_t>(into.size(), (run->end - row) * run->source->row_bytes());
      run->source->read_rows(run->source_row(row), into.first(bytes));
      into = into.subspan(bytes);
    }
  };
  return std::make_shared<const gguf::Tensor>(std::move(tensor));
}

}  // namespace

Matrix regrouped(const Matrix& matrix, int groups, std::initializer_list<RowRange> ranges) {
  return regrouped(Project::Part{matrix}, groups, ranges).matrix;
}

Project::Part regrouped(const Project::Part& part, int groups, std::initializer_list<RowRange> ranges) {
  std::vector<Run> runs;
  std::vector<float> bias;
  for (const RowRange& range : ranges) {
    for (int group = 0; group < groups; ++group) {
      const int64_t first = part.matrix->rows() / groups * group + range.first;
      runs.push_back({part.matrix, {first, range.count}});
      if (!part.bias.empty()) std::copy_n(part.bias.begin() + first, range.count, std::back_inserter(bias));
    }
  }
  return {gathered(std::move(runs)), std::move(bias)};
}

gguf::Tensor select_alternate_rows(const gguf::Tensor& matrix, int parity) {
  gguf::Tensor tensor{matrix.name, {matrix.columns(), matrix.rows() / 2}, matrix.type, matrix.file};
  tensor.derive = [=](int64_t first_row, std::span<std::byte> output) {
    std::vector<std::byte> pairs(2 * output.size());
    matrix.read_rows(2 * first_row, pairs);
    const size_t row_bytes = matrix.row_bytes();
    for (size_t offset = 0; offset < output.size(); offset += row_bytes)
      std::memcpy(&output[offset], &pairs[2 * offset + parity * row_bytes], row_bytes);
  };
  return tensor;
}

Matrix one_after_another(const Matrix& first, const Matrix& second) {
  return gathered({{first, {0, first->rows()}}, {second, {0, second->rows()}}});
}

Matrix transposed(const Matrix& stack, int count) {
  const int64_t height = stack->rows() / count;
  const int64_t width = stack->columns();
  gguf::Tensor tensor{stack->name, {height, width * count}, gguf::find_type("F16"), stack->file};
  tensor.derive = [=](int64_t first_row, std::span<std::byte> into) {
    std::vector<std::byte> blocks;
    std::vector<float> weights(height * width);
    std::vector<uint16_t> halves;
    for (int64_t row = first_row; halves.size() * sizeof(uint16_t) < into.size(); ++row) {
      if (row == first_row || row % width == 0) decode_rows(*stack, row / width * height, blocks, weights);
      for (int64_t i = 0; i < height; ++i) halves.push_back(to_half(weights[i * width + row % width]));
    }
    std::memcpy(into.data(), halves.data(), into.size());
  };
  return std::make_shared<const gguf::Tensor>(std::move(tensor));
}

}  // namespace ochre
