#pragma once

#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string_view>
#include <vector>

#include "base/thread_pool.h"
#include "plan/backend.h"

namespace ochre {

using MakeBackend = std::function<std::unique_ptr<Backend>(const Plan&, const Capacity&)>;

// The smallest width from `least` up that is an odd number of the format's blocks.
int awkward_width(std::string_view format, int least);

// Makes seeded random steps, and runs a plan of them on a back end and on the reference.
class Comparison {
 public:
  static constexpr int sequences = 3;
  static constexpr int most_rows = 300;
  static constexpr int most_states = 48;
  static constexpr int vocabulary = 301;

  Comparison(MakeBackend make, ThreadPool& pool) : make_(std::move(make)), pool_(pool) {}

  std::vector<float> noise(size_t count, float mean = 0, float spread = 1);
  Norm norm(int width) { return {noise(width, 1, 0.2F), 1e-5F}; }
  Matrix matrix(std::string_view format, int columns, int rows);

  // False if `make` gave no back end. Pages are dealt out of order, so that the tables matter. Recurrent
  // state is kept at the end of each run and after each decode row, for up to `most_states` different lengths.
  bool load(Plan plan, int positions = 192);
  Backend& backend() { return *backend_; }

  // The same sequence and position always get the same token.
  static std::vector<Row> rows(int first, int count, Phase phase, int sequence = 0, Want want = Want::logits);

  Output run(std::span<const Row> rows, std::span<const float> hidden = {}) { return run(*backend_, rows, hidden); }
  Output run_reference(std::span<const Row> rows, std::span<const float> hidden = {}) {
    return run(*reference_, rows, hidden);
  }
  // On both sides, gives a sequence a copy of another's first page.
  void copy_first_page(int from, int to);
  // Runs both on random hidden rows, and returns the worst row's error relative to its length. NaN counts as infinite.
  double error(std::span<const Row> rows, float spread = 1);
  double error(std::span<const Row> rows, std::span<const float> hidden);

 private:
  Output run(Backend& backend, std::span<const Row> rows, std::span<const float> hidden);

  MakeBackend make_;
  ThreadPool& pool_;
  std::mt19937 random_{7};
  Plan plan_;
  PageTable pages_;
  PageTable window_pages_;
  std::map<std::pair<int, int>, int> states_;  // by sequence and length
  std::unique_ptr<Backend> reference_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace ochre
