#pragma once

#include <functional>
#include <string>
#include <vector>

#include "plan/comparison.h"

namespace ochre {

struct Check {
  std::string step;     // "project"
  std::string subject;  // "Q4_K"
  std::string rows;     // "16 decode rows"
  double error;         // relative to a row's length, or a count of differences
  double tolerance;
  std::string fault;  // the Error that stopped it, if one did

  bool passed() const { return error <= tolerance; }
  std::string describe() const;
};

struct HeadShape {
  int sharing;  // query heads for each key head
  int size;
  int rotated;
  Pairing pairing;
  bool norms;
  bool extras = false;  // a window, sinks, gates, sharpening, a norm of the values, and a second step that borrows
  int latent = 0;
  CacheType key_type = CacheType::f16;
  CacheType value_type = CacheType::f16;

  std::string describe() const;
};

// Holds a back end's kernels to the reference, on small random steps of awkward sizes.
class Checks {
 public:
  using Report = std::function<void(const Check&)>;

  // `thorough` adds longer rows, prompts and sequences.
  Checks(MakeBackend make, ThreadPool& pool, bool thorough, Report report)
      : comparison_(std::move(make), pool), thorough_(thorough), report_(std::move(report)) {}

  void embedding(std::string_view format);
  // Activations reach several million, far past the largest half.
  void projection(std::string_view format);
  void attention(const HeadShape& shape);
  // Products with stacks, and what joins them: experts under both kinds of routing, heads, and blends.
  void stacks(std::string_view format);
  // A GPU needs `Options::make_host_experts` for these.
  void host_experts(std::string_view format);
  void delta_net(int size, bool tiled);
  void hadamard(int block);
  void sampling(std::string_view format);
  // For kernels that round more than usual. Activations are whole numbers up to `largest`, which every 32 of them
  // reach.
  void coarse_projection(std::string_view format, Phase phase, int largest, double tolerance);
  // Those of the above that a plan's steps use.
  void kernels_of(const Plan& plan);
  static std::vector<std::string> subjects_of(const Plan& plan);

  // Runs `body`, which loads a plan and calls `record`. An Error becomes a failed check.
  void group(std::string step, std::string subject, const std::function<void(Comparison&)>& body);
  void record(std::string rows, double error, double tolerance);

 private:
  void experts(std::string_view format, bool elaborate, bool on_host = false, bool has_hadamard = false);
  void compare(int first, int count, Phase phase, double tolerance, float spread = 1);

  Comparison comparison_;
  bool thorough_;
  Report report_;
  std::string step_;
  std::string subject_;
};

}  // namespace ochre
