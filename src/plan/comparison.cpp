#include "plan/comparison.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "plan/reference.h"
#include "weights/random.h"

namespace ochre {

int awkward_width(std::string_view format, int least) {
  const int block = gguf::find_type(format)->block_weights;
  return (divide_up(least, block) | 1) * block;
}

std::vector<float> Comparison::noise(size_t count, float mean, float spread) {
  std::vector<float> values(count);
  std::normal_distribution normal(mean, spread);
  std::ranges::generate(values, [&] { return normal(random_); });
  return values;
}

Matrix Comparison::matrix(std::string_view format, int columns, int rows) {
  return std::make_shared<const gguf::Tensor>(make_random_matrix(*find_format(format), columns, rows, random_));
}

bool Comparison::load(Plan plan, int positions) {
  backend_.reset();
  reference_.reset();
  plan_ = std::move(plan);
  Capacity capacity{sequences * divide_up(positions, page_positions), sequences, most_rows};
  capacity.states = most_states;
  states_.clear();
  std::vector<int32_t> order(capacity.pages);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random_);
  pages_.assign(sequences, {});
  window_pages_.assign(sequences, {});
  for (size_t i = 0; i < order.size(); ++i) {
    pages_[i % sequences].push_back(order[i]);
    window_pages_[i % sequences].push_back(order.rbegin()[i]);
  }
  reference_ = make_reference_backend(plan_, capacity, pool_);
  backend_ = make_(plan_, capacity);
  return backend_ != nullptr;
}

std::vector<Row> Comparison::rows(int first, int count, Phase phase, int sequence, Want want) {
  std::vector<Row> rows(count);
  for (int position = first; Row& row : rows) {
    const Token token = (position * position * 7 + position * 31 + sequence * 101 + vocabulary - 1) % vocabulary;
    row = {sequence, position++, token, phase, want};
  }
  return rows;
}

void Comparison::copy_first_page(int from, int to) {
  for (Backend* side : {reference_.get(), backend_.get()}) {
    side->copy_page(pages_[from][0], pages_[to][0], false);
    side->copy_page(window_pages_[from][0], window_pages_[to][0], true);
  }
}

double Comparison::error(std::span<const Row> rows, float spread) {
  return error(rows, noise(plan_.embeds() ? 0 : rows.size() * plan_.hidden_width(), 0, spread));
}

double Comparison::error(std::span<const Row> rows, std::span<const float> hidden) {
  const auto result = [&](const Output& output) { return plan_.scores() ? output.logits : output.hidden; };
  const std::vector<float> found = result(run(rows, hidden));
  const std::vector<float> expected = result(run_reference(rows, hidden));
  if (found.size() != expected.size() || found.empty()) return INFINITY;
  const size_t width = found.size() / rows.size();
  double worst = 0;
  for (size_t first = 0; first < found.size(); first += width) {
    double error = 0;
    double length = 0;
    for (size_t i = first; i < first + width; ++i) {
      error += std::pow(double{found[i]} - expected[i], 2);
      length += std::pow(double{expected[i]}, 2);
    }
    worst = std::isnan(error / length) ? INFINITY : std::max(worst, std::sqrt(error / length));
  }
  return worst;
}

Output Comparison::run(Backend& backend, std::span<const Row> rows, std::span<const float> hidden) {
  Output output{.tokens = {-1}, .embeddings = {NAN}, .hidden = {NAN}};  // a back end must replace these
  output.logits.append(output.hidden);
  std::vector<Row> placed(rows.begin(), rows.end());
  for (size_t i = 0; i < placed.size() && plan_.state_bytes() > 0; ++i) {
    Row& row = placed[i];
    if (const auto found = states_.find({row.sequence, row.position}); found != states_.end())
      row.state_before = found->second;
    if (row.phase == Phase::prompt && i + 1 < rows.size() && !starts_run(rows, i + 1)) continue;
    row.state_after = states_.try_emplace({row.sequence, row.position + 1}, states_.size()).first->second;
    if (row.state_after >= most_states) throw std::logic_error("a comparison keeps too many states");
  }
  backend.run({placed, pages_, hidden, window_pages_}, output);
  output.logits.keep();
  return output;
}

}  // namespace ochre
