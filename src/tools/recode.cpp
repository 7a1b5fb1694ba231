#include "tools/recode.h"

#include <algorithm>

#include "base/numbers.h"
#include "weights/recoding.h"

namespace ochre {
namespace {

constexpr int64_t weights_per_task = 1 << 16;
constexpr int tasks_per_thread = 8;
constexpr uint64_t copied_bytes = 1 << 20;

using Bytes = std::vector<std::byte>;

struct Scratch {
  Bytes blocks;
  std::vector<float> weights;
};

// Whether its encoder always searches, and has levels enough to serve some columns without harming the rest.
bool gains_from_a_guess(const Format& target) {
  const Layout layout = layout_of(target.layout);
  return target.encode_block == nullptr && (layout.bits > 2 || layout.has_min());
}

// A stand-in for an importance matrix. Training leaves small weights in the columns that meet the largest activations,
// so those with less than the median power count for more. A sample of each matrix's rows is enough to find them.
std::vector<float> guess_importance(const gguf::Tensor& source, ThreadPool& pool) {
  constexpr int64_t least_rows = 64, sampled_rows = 256;
  constexpr float most_importance = 100;
  const int64_t columns = source.columns(), rows = source.shape[1];
  if (rows < least_rows) return {};
  std::vector<float> importance(source.elements() / rows);
  pool.for_each(static_cast<int>(source.rows() / rows), [&](int matrix, int) {
    const std::span powers = std::span(importance).subspan(matrix * columns, columns);
    Scratch scratch{.weights = std::vector<float>(columns)};
    for (int64_t row = 0; row < rows; row += divide_up(rows, sampled_rows)) {
      decode_rows(source, matrix * rows + row, scratch.blocks, scratch.weights);
      for (int64_t i = 0; i < columns; ++i) powers[i] += scratch.weights[i] * scratch.weights[i];
    }
    std::vector<float> live;
    std::ranges::copy_if(powers, std::back_inserter(live), [](float power) { return power > 0; });
    std::ranges::sort(live);
    for (float& power : powers) {
      const float shortfall = power > 0 ? live[live.size() / 2] / power : 1;
      power = shortfall > 1 ? std::min(shortfall * shortfall, most_importance) : 1;
    }
  });
  return importance;
}

void recode_rows(const gguf::Tensor& source, const Format& target, const Recoding& recoding, int64_t first,
                 Scratch& scratch, std::span<std::byte> into) {
  const int64_t columns = source.columns();
  const uint64_t row_bytes = target.type().bytes(columns);
  const int64_t rows = into.size() / row_bytes;
  if (can_regroup(format_of(source), target)) {
    scratch.blocks.resize(rows * source.row_bytes());
    source.read_rows(first, scratch.blocks);
    return regroup(format_of(source), scratch.blocks, target, into);
  }
  scratch.weights.resize(rows * columns);
  const std::span<float> weights = scratch.weights;
  decode_rows(source, first, scratch.blocks, weights);
  require_storable(weights, source, target);
  if (recoding.stochastic && has_fp8_codes(target)) {
    std::vector<uint32_t> words(source.name.begin(), source.name.end());
    words.insert(words.end(), {*recoding.stochastic, static_cast<uint32_t>(first)});
    std::seed_seq seed(words.begin(), words.end());
    return encode_stochastically(target, weights, into, seed);
  }
  if (recoding.importance.empty()) return target.encode(weights, into);
  const int64_t rows_each = source.elements() / std::ssize(recoding.importance);
  for (int64_t row = 0; row < rows; ++row) {
    target.encode(weights.subspan(row * columns, columns), into.subspan(row * row_bytes, row_bytes),
                  recoding.importance.subspan((first + row) / rows_each * columns, columns));
  }
}

}  // namespace

void recode(const gguf::Tensor& source, const gguf::TensorType& type, const Recoding& recoding, ThreadPool& pool,
            const std::function<void(std::span<const std::byte>)>& take) {
  Bytes bytes;
  if (source.type == &type) {
    for (uint64_t at = 0; at < source.bytes(); at += bytes.size()) {
      bytes.resize(std::min(copied_bytes, source.bytes() - at));
      source.file->read(source.offset + at, bytes);
      take(bytes);
    }
    return;
  }
  const Format& target = *find_format(type.name);
  const bool guesses = recoding.importance.empty() && (recoding.searches || gains_from_a_guess(target));
  const std::vector<float> guess = guesses ? guess_importance(source, pool) : std::vector<float>();
  const Recoding guided{guesses ? guess : recoding.importance, recoding.stochastic};
  const uint64_t row_bytes = type.bytes(source.columns());
  const int64_t step = divide_up(weights_per_task, source.columns());
  std::vector<Scratch> scratch(pool.size());
  for (int64_t first = 0, rows = 0; first < source.rows(); first += rows) {
    rows = std::min(source.rows() - first, step * tasks_per_thread * pool.size());
    bytes.resize(rows * row_bytes);
    pool.for_each(static_cast<int>(divide_up(rows, step)), [&](int task, int thread) {
      const int64_t row = task * step;
      recode_rows(source, target, guided, first + row, scratch[thread],
                  std::span(bytes).subspan(row * row_bytes, std::min(step, rows - row) * row_bytes));
    });
    take(bytes);
  }
}

}  // namespace ochre
