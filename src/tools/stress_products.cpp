#include "tools/stress_products.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "plan/comparison.h"
#include "plan/reference.h"

namespace ochre {
namespace {

// A row's result does not depend on its company. So a batch repeats a few rows, and the slow reference needs only
// those.
constexpr size_t distinct_rows = 7;
// The first step fills a second buffer. The others add products with it to the fp32 rows that come back, so that no
// later rounding can hide a wrong one.
constexpr int adding_steps = 2;
constexpr double batch_seconds = 0.1;
constexpr int most_repeats = 1024;
constexpr double tolerance = 0.005;  // of a row's length; halves cost about 0.0005

Plan plan_products(int size, ThreadPool& pool, std::vector<float>& input) {
  constexpr BufferId middle = 1;
  Comparison maker({}, pool);
  input = maker.noise(distinct_rows * size);
  const auto adding = [&](std::string_view format) {
    return Project{middle, {}, {{maker.matrix(format, size, size)}}, Combine::residual, hidden_buffer};
  };
  const Project first{hidden_buffer, {}, {{maker.matrix("Q8_0", size, size)}}, Combine::join, middle};
  return {.widths = {size, size}, .steps = {first, adding("Q4_K"), adding("F16")}};
}

Capacity capacity_for(const PageTable& pages, std::span<const Row> rows) {
  return {static_cast<int>(pages[0].size()), 1, static_cast<int>(rows.size())};
}

}  // namespace

CheckedProducts::CheckedProducts(const gpu::Gpu& gpu, gpu::Route route, int size)
    : size_(size), rows_(size / 4), pages_{std::vector<int32_t>(divide_up(size / 4, page_positions))} {
  plan_ = plan_products(size, pool_, input_);
  for (int position = 0; Row& row : rows_) row.position = position++;
  make_reference_backend(plan_, capacity_for(pages_, rows_), pool_)
      ->run({std::span(rows_).first(distinct_rows), pages_, input_}, output_);
  std::vector<float> gains(input_.size());
  std::ranges::transform(output_.hidden, input_, gains.begin(), std::minus());
  input_.resize(rows_.size() * size);
  for (size_t i = gains.size(); i < input_.size(); ++i) input_[i] = input_[i - gains.size()];

  load(gpu, route, 1, gains);
  const double before = kernel_seconds();
  run();
  const double repeat_seconds = (kernel_seconds() - before) * adding_steps / products_in_batch();
  const auto repeats = static_cast<int>(std::min<double>(batch_seconds / repeat_seconds, most_repeats));
  if (repeats > 1) load(gpu, route, repeats, gains);
}

// `gains` is what the adding steps add, once through, to the distinct rows.
void CheckedProducts::load(const gpu::Gpu& gpu, gpu::Route route, int repeats, std::span<const float> gains) {
  backend_.reset();
  while (products_in_batch() < 1 + adding_steps * repeats)
    plan_.steps.push_back(Step(plan_.steps.end()[-adding_steps]));
  backend_ = gpu::make_backend(gpu, plan_, capacity_for(pages_, rows_), pool_, {route});
  backend_->run({rows_, pages_, input_}, output_);
  expected_.assign(output_.hidden.begin(), output_.hidden.begin() + std::ssize(gains));
  for (size_t first = 0; first < gains.size(); first += size_) {
    double error = 0;
    double length = 0;
    for (size_t i = first; i < first + size_; ++i) {
      const double gain = static_cast<double>(gains[i]) * repeats;
      error += std::pow(expected_[i] - (input_[i] + gain), 2);
      length += gain * gain;
    }
    if (const double share = std::sqrt(error / length); !(share <= tolerance)) {
      throw WrongValue("a matrix product is off by {:.3g} of the reference's, where {} is allowed", share, tolerance);
    }
  }
  compare_bits();
}

void CheckedProducts::run() {
  backend_->run({rows_, pages_, input_}, output_);
  compare_bits();
}

void CheckedProducts::compare_bits() const {
  for (size_t row = 0; row < rows_.size(); ++row) {
    const auto found = std::span(output_.hidden).subspan(row * size_, size_);
    const auto expected = std::span(expected_).subspan(row % distinct_rows * size_, size_);
    if (std::memcmp(found.data(), expected.data(), found.size_bytes()) == 0) continue;
    const auto bits = [](float value) { return std::bit_cast<uint32_t>(value); };
    const auto [is, was] = std::ranges::mismatch(found, expected, {}, bits, bits);
    throw WrongValue("a matrix product gave {} in row {}, column {}, and {} for the same inputs before", *is, row,
                     is - found.begin(), *was);
  }
}

}  // namespace ochre
