#pragma once

#include <span>

namespace ochre {

// Running mean and spread of a sample.
class Moments {
 public:
  void add(double value);

  int count() const { return count_; }
  double mean() const { return mean_; }
  // These are zero for fewer than two values.
  double variance() const;
  double deviation() const;
  double error_of_mean() const;

 private:
  int count_ = 0;
  double mean_ = 0;
  double squared_distances_ = 0;
};

// Interpolates between neighbours. `sorted` is ascending and not empty; `fraction` lies from 0 to 1.
double percentile(std::span<const double> sorted, double fraction);

}  // namespace ochre
