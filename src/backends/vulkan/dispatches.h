#pragma once

#include "backends/device/passes.h"
#include "backends/device/staging.h"
#include "backends/vulkan/stream.h"

namespace ochre::vulkan {

// `dispatch_products.cpp` has the steps with matrices.
class Dispatches final : public gpu::Launcher {
 public:
  struct Context {
    const Plan& plan;
    const gpu::Resident& resident;
    const gpu::Scratch& scratch;
    Stream& stream;
    const HostExperts* host;
    ThreadPool& pool;
    int pages;  // the most that a sequence can have
  };
  explicit Dispatches(const Context& context);

  void prompt(std::span<const Step> steps, std::span<const gpu::Slot> slots) override;
  void decode(std::span<const Step> steps, int slots, int pages, bool delivers) override;
  void take_back(const Experts& experts, int slots) override;
  void score_sources(const Score& score, int slots, bool delivers) override;
  void sample(int slots, bool masks) override;
  void copy_page(const Attend& keeper, int from, int to) override;

 private:
  struct Pass {
    int slots;
    std::span<const gpu::Slot> prompt;  // empty when decoding
    StagedRows next;                    // how the step stages its output, if it does
    int pages = 0;

    bool decodes() const { return prompt.empty(); }
  };
  // Where a step's products go, and how its matrices are stacked.
  struct Target {
    float* to;
    Runs runs;
    int stacking = no_stack;
    int fan = 1;
    int matrices = 1;
  };
  // One dispatch's share of a step's products.
  struct Portion {
    Storage storage;
    Product product;
    int matrices;
    bool is_independent = false;  // of the portion before
  };

  void run(const Embed& embed, const Pass& pass);
  void run(const Project& project, const Pass& pass);
  void run(const ProjectHeads& project, const Pass& pass);
  void run(const Blend& blend, const Pass& pass);
  void run(const Hadamard& step, const Pass& pass);
  void run(const Attend& attend, const Pass& pass);
  void run(const DeltaNet& net, const Pass& pass);
  void run(const Experts& experts, const Pass& pass);
  void run(const Score& score, const Pass& pass);
  void deliver(int slots);

  // For the shaders that give each thread four columns.
  template <class Arguments>
  void dispatch_columns(std::string_view shader, int width, int vectors, const Arguments& arguments) {
    stream_.dispatch({shader, column_threads}, {divide_up(width, 4 * column_threads), vectors, {8.0 * width * vectors}},
                     arguments);
  }
  NormWeights weights_of(const Norm& norm, int width) const {
    return {resident_.floats(norm.weights), norm.epsilon, width};
  }
  Runs rows_of(BufferId buffer) const { return {plan_.widths[buffer], 1, 0}; }
  Runs runs_of(const Slice& slice, int count) const { return {plan_.widths[slice.buffer], count, slice.stride}; }
  float* start_of(const Slice& slice) const { return scratch_.buffers[slice.buffer] + slice.first; }
  StagedRows staged(const gpu::Staged& room, const Norm& norm = {}) const;
  void dispatch_hadamard(const Hadamard& step, const float* input, float* output, int vector_count,
                         const StagedRows& next);
  void stage(BufferId buffer, const Norm& norm, const int32_t* sources, int slots);
  Attention attention(const Attend& attend, const Pass& pass, int first_slot, int slots) const;
  void attend(const Attend& attend, const Pass& pass, int first_slot, int slots);

  void upload_points();
  Storage storage_of(const Matrix& matrix) const;
  Part part_of(const Project::Part& part, int matrices) const;
  Portion portion_of(const Project::Part& part, int finish, const Target& target, int slots) const;
  std::vector<Portion> joined_portions(const Project& project, Target target, int slots) const;
  std::vector<Portion> gate_portions(const Project::Part& gate, const Project::Part* value, const Gating& gating,
                                     const Target& target, const Pass& pass) const;
  // Unless `before`, which ran on the same input, has left what `portion` needs.
  void narrow(const Portion& portion, const Portion* before, const float* from, Runs runs, const NormWeights& norm);
  void multiply_prompt(const Portion& portion);
  void multiply_decode(Portion portion, const StagedRows& from, const StagedRows& next, float cap = 0);
  void route(const Experts& experts, int slots);
  void mix(const Experts& experts, int slots, const float* results, const void* sums = nullptr);
  void fetch(const Experts& experts, const Project::Part& part);

  const Plan& plan_;
  const gpu::Resident& resident_;
  const gpu::Scratch& scratch_;
  Stream& stream_;
  const HostExperts* host_;
  ThreadPool& pool_;
  int pages_;
  Features features_;
  std::map<const Step*, gpu::Staging> stagings_;
  // Pinned. The host's experts cross through each ferry in turn.
  std::span<std::byte> ferries_[2];
  int crossings_ = 0;
  uint32_t* points_ = nullptr;
  std::span<int32_t> member_counts_;
};

}  // namespace ochre::vulkan
