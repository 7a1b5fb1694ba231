#pragma once

#include "backends/device/passes.h"
#include "backends/device/staging.h"
#include "backends/gpu/geometry.h"
#include "backends/gpu/kernels/arguments.h"
#include "backends/gpu/stream.h"

namespace ochre::gpu {

// `launch_products.cpp` has the steps with matrices.
class Launches final : public Launcher {
 public:
  Launches(const Plan& plan, const Resident& resident, const Scratch& scratch, Geometry& geometry, Stream& stream,
           const HostExperts* host)
      : plan_(plan),
        resident_(resident),
        scratch_(scratch),
        geometry_(geometry),
        stream_(stream),
        stagings_(plan_staging(plan)),
        host_(host),
        host_weights_(host != nullptr ? stream.map(host->memory()) : nullptr) {}

  void load_modules();

  void prompt(std::span<const Step> steps, std::span<const Slot> slots) override;
  void decode(std::span<const Step> steps, int slots, int pages, bool delivers) override;
  void take_back(const Experts& experts, int slots) override;
  void score_sources(const Score& score, int slots, bool delivers) override;
  void sample(int slots, bool masks) override;
  void copy_page(const Attend& keeper, int from, int to) override;
  int revision() const override { return geometry_.revision(); }

 private:
  struct Pass {
    int slots;
    bool decodes;
    Staged next;  // how the step stages its output, if it does
    int pages = most_splits;
    bool delivers = false;
    std::vector<int> starts;  // of a prompt's runs, and then `slots`
  };
  // One launch's share of a step's products.
  struct Portion {
    LayoutId layout;
    Product product;
    Stack stack = {Stacking::none, 1};
    int matrices = 1;  // in the stack
    const Score* score = nullptr;
    bool delivers = false;
  };
  static constexpr std::string_view common = "common";
  static constexpr std::string_view experiments = "experiments";

  void run(const Embed& embed, const Pass& pass);
  void run(const Project& project, const Pass& pass);
  void run(const ProjectHeads& project, const Pass& pass);
  void run(const Blend& blend, const Pass& pass);
  void run(const Hadamard& step, const Pass& pass);
  void run(const Attend& attend, const Pass& pass);
  void run(const DeltaNet& net, const Pass& pass);
  void run(const Experts& experts, const Pass& pass);
  void run(const Score& score, const Pass& pass);

  // One thread for each column of each vector.
  template <class Arguments>
  void launch_columns(std::string_view kernel, int vectors, int width, const Arguments& arguments) {
    stream_.launch(kernel, common, vectors * divide_up(width, common_threads), common_threads, arguments);
  }
  NormWeights weights_of(const Norm& norm) const { return {resident_.floats(norm.weights), norm.epsilon}; }
  Runs runs_of(const Slice& slice, int count) const { return {plan_.widths[slice.buffer], count, slice.stride}; }
  float* start_of(const Slice& slice) const { return scratch_.buffers[slice.buffer] + slice.first; }
  // For a prompt kernel that has so many workgroups for each run of slots.
  int group_slots(int groups, int slots) const;
  Staged staged_input(BufferId buffer, const Norm& norm) const;
  void launch_hadamard(const Hadamard& step, const float* input, float* output, int vector_count, const Staged& next);
  void stage(BufferId buffer, const Norm& norm, const int32_t* sources, int slots);
  Attention attention(const Attend& attend, int slots) const;
  Turning turning(const Attend& attend) const;
  void attend_decode(const Attend& attend, AttendArguments arguments, const Pass& pass);
  void attend_run(const Attend& attend, AttendArguments arguments, int first, int slots);

  Portion portion_of(const Project::Part& part, Finish finish, int slots, float* output, Runs runs) const;
  std::vector<Portion> portions(const Project& project, const Pass& pass) const;
  std::vector<Portion> gate_portions(const Project::Part& gate, const Project::Part* value, const Gating& gating,
                                     const Pass& pass, float* output, Runs runs) const;
  static Portion stacked(Portion portion, const Stack& stack, int matrices);
  void narrow(const float* input, Runs runs, int width, const Norm& norm, int slots);
  std::string experiment_for(const Portion& portion, Phase phase) const;
  void multiply_prompt(const Portion& portion);
  void multiply_decode(Portion portion, const Staged& input, const Staged& next);
  void copy(const void* from, void* to, int bytes);
  void fetch(const Experts& experts, const Project::Part& part);
  void route(const Experts& experts, int slots);
  void mix(const Experts& experts, int slots, const float* results, const float* sums = nullptr);

  const Plan& plan_;
  const Resident& resident_;
  const Scratch& scratch_;
  Geometry& geometry_;
  Stream& stream_;
  std::map<const Step*, Staging> stagings_;
  const HostExperts* host_;
  const std::byte* host_weights_;  // as the card sees them
};

}  // namespace ochre::gpu
