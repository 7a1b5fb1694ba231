#include "backends/cpu/backend.h"

#include <algorithm>
#include <map>

#include "backends/cpu/attention.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/mixture.h"
#include "backends/cpu/projection.h"
#include "backends/cpu/tiles.h"
#include "base/error.h"
#include "base/pages.h"

namespace ochre::cpu {
namespace {

// Logits are made for this many rows at a time.
constexpr int scored_rows = 48;

// Each test names what Highway enables for that set.
std::vector<const Kernels*> usable_kernels() {
  const bool avx2 = __builtin_cpu_supports("x86-64-v3");
  const bool avx512 = __builtin_cpu_supports("x86-64-v4");
  const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512vbmi") &&
                    __builtin_cpu_supports("avx512vbmi2") && __builtin_cpu_supports("avx512bitalg") &&
                    __builtin_cpu_supports("avx512vpopcntdq") && __builtin_cpu_supports("gfni") &&
                    __builtin_cpu_supports("vaes") && __builtin_cpu_supports("vpclmulqdq");
  std::vector<const Kernels*> usable;
  if (vnni) usable.push_back(&avx512_vnni_kernels);
  if (avx512) usable.push_back(&avx512_kernels);
  if (avx2) usable.push_back(&avx2_kernels);
  usable.push_back(&baseline_kernels);
  return usable;
}

const Norm no_norm;

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Plan& plan, const Capacity& capacity, ThreadPool& pool, const Kernels& kernels)
      : plan_(plan),
        pool_(pool),
        kernels_(kernels),
        attention_(kernels, pool, plan, capacity),
        states_(plan.state_bytes() * capacity.states, "recurrent state") {
    load_weights();
    plan_steps(capacity);
    reserve_scratch(capacity.rows);
  }

  void run(const Batch& batch, Output& output) override {
    output.clear();
    const Buffer& hidden = buffers_[hidden_buffer];
    const size_t width = plan_.hidden_width();
    rows_.assign(batch.rows.begin(), batch.rows.end());
    for (size_t row = 0; row < rows_.size() && batch.gives_hidden(plan_); ++row) {
      std::copy_n(&batch.hidden[row * width], width, hidden.row(row));
    }
    attention_.begin(batch);
    const std::vector<Step>& steps = batch.steps(plan_);
    for (const Step& step : steps) {
      if (&step == first_optional_step_) drop_unwanted_rows();
      if (rows_.empty()) return;
      timed(batch, step,
            [&] { std::visit(Overloaded{[](const Score&) {}, [&](const auto& each) { run(each, batch); }}, step); });
    }
    for (size_t row = 0; row < rows_.size() && plan_.returns_hidden(); ++row) {
      output.hidden.insert(output.hidden.end(), hidden.row(row), hidden.row(row) + width);
    }
    if (plan_.scores()) timed(batch, steps.back(), [&] { score(std::get<Score>(steps.back()), output); });
  }

  void copy_page(int from, int to, bool in_window) override {
    for (const Attend* attend : plan_.keepers(in_window)) attention_.copy_page(*attend, from, to);
  }

  std::string target() const override { return kernels_.name; }

  Footprint footprint() const override {
    return {weights_->size(), attention_.cache_bytes() + states_.size(), scratch_->size() + attention_.scratch_bytes()};
  }

 private:
  void load_weights() {
    const std::vector<Matrix> tensors = plan_.matrices();
    uint64_t bytes = 0;
    for (const Matrix& tensor : tensors) {
      bytes += round_up((matrices_[tensor] = tiled_shape(*tensor, kernels_.tile_rows)).bytes(), cache_line);
    }
    weights_ = std::make_unique<Pages>(bytes, "the weights");
    auto* next = weights_->as<uint8_t>();
    for (const Matrix& tensor : tensors) {
      TiledMatrix& matrix = matrices_[tensor];
      matrix.data = next;
      next += round_up(matrix.bytes(), cache_line);
      load_tiles(*tensor, matrix, pool_);
    }
  }

  void plan_steps(const Capacity& capacity) {
    const auto add = [&](const void* step, int products, auto&&... arguments) {
      const auto entry = projections_.try_emplace(step, kernels_, pool_, arguments...).first;
      work_bytes_per_row_ = std::max(work_bytes_per_row_, entry->second.scratch_bytes_per_row() * products);
    };
    using Parts = std::vector<Projection::Part>;
    for (const Project* project : plan_.all<Project>()) {
      Parts parts;
      for (const Project::Part& part : project->parts) parts.push_back({matrices_.at(part.matrix), part.bias});
      add(project, 1, project->norm, parts, project->combine, project->gating);
    }
    for (const ProjectHeads* each : plan_.all<ProjectHeads>()) {
      add(each, each->heads, no_norm, Parts{{matrices_.at(each->stack)}}, Combine::join, Gating{}, each->heads);
    }
    for (const Score* score : plan_.all<Score>()) {
      add(score, 1, score->input_norm(), Parts{{matrices_.at(score->matrix), score->bias}}, Combine::join);
      vocabulary_ = score->matrix->rows();
    }
    for (const Experts* experts : plan_.all<Experts>()) {
      const Mixture& mixture = mixtures_.try_emplace(experts, kernels_, pool_, *experts, matrices_).first->second;
      work_bytes_per_row_ = std::max(work_bytes_per_row_, mixture.scratch_bytes_per_row());
    }
    for (auto* next = states_.as<float>(); const DeltaNet* net : plan_.all<DeltaNet>()) {
      state_places_[net] = next;
      next += int64_t{capacity.states} * net->value_heads * net->head_state_floats();
    }
    if (plan_.returns_hidden()) return;
    for (const Step& step : plan_.steps) {
      if (std::holds_alternative<Attend>(step) || std::holds_alternative<DeltaNet>(step))
        first_optional_step_ = &step + 1;
    }
  }

  void reserve_scratch(int rows) {
    uint64_t floats = padded_stride(vocabulary_) * std::min(rows, scored_rows);
    for (const int width : plan_.widths) floats += padded_stride(width) * rows;
    scratch_ = std::make_unique<Pages>(floats * sizeof(float) + work_bytes_per_row_ * rows, "a batch");
    auto* next = scratch_->as<float>();
    for (const int width : plan_.widths) next = buffers_.emplace_back(next, padded_stride(width)).row(rows);
    logits_ = {next, padded_stride(vocabulary_)};
    work_ = scratch_->as<std::byte>() + floats * sizeof(float);
  }

  void drop_unwanted_rows() {
    size_t kept = 0;
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (rows_[row].want == Want::nothing) continue;
      if (kept != row) {
        for (const Buffer& buffer : buffers_) std::copy_n(buffer.row(row), buffer.stride, buffer.row(kept));
      }
      rows_[kept++] = rows_[row];
    }
    rows_.resize(kept);
  }

  int rows() const { return static_cast<int>(rows_.size()); }
  Buffer run_of(const Slice& slice, int run) const {
    return buffers_[slice.buffer].from(0, slice.first + run * slice.stride);
  }

  void run(const Embed& step, const Batch& /*batch*/) {
    const TiledMatrix& table = matrices_.at(step.table);
    pool_.for_each(rows(), [&](int row, int) {
      const std::span<float> into(buffers_[step.output].row(row), table.columns);
      decode_row(table, rows_[row].token, into);
      for (float& x : into) x *= step.scale;
    });
  }

  void run(const Project& step, const Batch& /*batch*/) {
    projections_.at(&step).run({buffers_[step.input], buffers_[step.output].from(0, step.first_output), rows()}, work_);
  }

  void run(const ProjectHeads& step, const Batch& /*batch*/) {
    std::vector<Projection::Group> groups(step.heads);
    for (int head = 0; head < step.heads; ++head)
      groups[head] = {run_of(step.from, head), run_of(step.to, head), rows(), head};
    projections_.at(&step).run(groups, work_);
  }

  void run(const Blend& step, const Batch& /*batch*/) {
    pool_.for_each(rows(), [&](int row, int) {
      for (int run = 0; run < step.runs; ++run) {
        kernels_.blend(step, run_of(step.from, run).row(row), run_of(step.to, run).row(row));
      }
    });
  }

  void run(const Hadamard& step, const Batch& /*batch*/) {
    pool_.for_each(rows(), [&](int row, int) {
      kernels_.hadamard(step, buffers_[step.input].row(row), buffers_[step.output].row(row));
    });
  }

  void run(const Attend& step, const Batch& batch) {
    attention_.run(step, batch, buffers_[step.input], buffers_[step.output]);
  }

  // A head's state stays in the core's cache for a whole run.
  void run(const DeltaNet& step, const Batch& /*batch*/) {
    const int floats = step.head_state_floats();
    pool_.for_each(step.value_heads, [&](int head, int) {
      const auto place = [&](int64_t index) {
        return state_places_.at(&step) + (index * step.value_heads + head) * floats;
      };
      alignas(cache_line) float state[DeltaNet::largest_head_state];
      for (int index = 0; index < rows(); ++index) {
        const Row& row = rows_[index];
        if (row.position == 0) {
          std::fill_n(state, floats, 0);
        } else if (starts_run(rows_, index)) {
          std::copy_n(place(row.state_before), floats, state);
        }
        kernels_.advance_head(step, head, buffers_[step.input].row(index), state, buffers_[step.output].row(index));
        if (row.state_after != no_state) std::copy_n(state, floats, place(row.state_after));
      }
    });
  }

  void run(const Experts& step, const Batch& /*batch*/) {
    const Buffer* shared = step.shared != no_buffer ? &buffers_[step.shared] : nullptr;
    mixtures_.at(&step).run(
        {rows(), buffers_[step.input], buffers_[step.scores], buffers_[step.output], step.adds, shared}, work_);
  }

  void score(const Score& step, Output& output) {
    for (int index = 0; index < rows(); ++index) {
      Row& row = rows_[index];
      if (row.want != Want::embedding) continue;
      deliver_embedding(row, step, std::span(buffers_[hidden_buffer].row(index), plan_.hidden_width()), output);
      row.want = Want::nothing;
    }
    drop_unwanted_rows();
    for (int first = 0; first < rows(); first += scored_rows) {
      const int count = std::min(scored_rows, rows() - first);
      projections_.at(&step).run({buffers_[step.input].from(first), logits_, count}, work_);
      for (int row = 0; row < count; ++row) {
        cap_logits(step.cap, {logits_.row(row), vocabulary_});
        deliver(rows_[first + row], {logits_.row(row), vocabulary_}, output);
      }
    }
  }

  const Plan& plan_;
  ThreadPool& pool_;
  const Kernels& kernels_;
  Attention attention_;
  Pages states_;
  std::map<const DeltaNet*, float*> state_places_;  // [place][head]
  std::unique_ptr<Pages> weights_;
  std::unique_ptr<Pages> scratch_;
  TiledMatrices matrices_;
  std::map<const void*, Projection> projections_;  // by step
  std::map<const Experts*, Mixture> mixtures_;
  // From here on no step writes to the cache, so only the rows that want something go on.
  const Step* first_optional_step_ = nullptr;
  size_t vocabulary_ = 0;
  std::vector<Buffer> buffers_;
  Buffer logits_{};
  uint64_t work_bytes_per_row_ = 0;
  std::byte* work_ = nullptr;  // for the step that is running
  std::vector<Row> rows_;      // those that the buffers hold
};

}  // namespace

std::vector<std::string> targets() {
  std::vector<std::string> names;
  for (const Kernels* kernels : usable_kernels()) names.emplace_back(kernels->name);
  return names;
}

std::unique_ptr<Backend> make_backend(const Plan& plan, const Capacity& capacity, ThreadPool& pool,
                                      std::string_view target) {
  return std::make_unique<CpuBackend>(plan, capacity, pool, kernels_for(target));
}

const Kernels& kernels_for(std::string_view target) {
  std::string names;
  for (const Kernels* kernels : usable_kernels()) {
    if (target.empty() || target == kernels->name) return *kernels;
    names += std::format(" {}", kernels->name);
  }
  throw Error("this processor has no \"{}\" kernels; choose one of:{}", target, names);
}

}  // namespace ochre::cpu
