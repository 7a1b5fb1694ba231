#include "plan/reference.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "plan/spreading.h"
#include "weights/format.h"

namespace ochre {
namespace {

using Vector = std::vector<float>;
using Rows = std::vector<Vector>;

// Sixteen running sums: long rows lose less to rounding than with one, and the compiler can use vectors.
float dot(const float* a, const float* b, size_t count) {
  constexpr size_t ways = 16;
  float sums[ways] = {};
  size_t i = 0;
  for (; i + ways <= count; i += ways) {
    for (size_t way = 0; way < ways; ++way) sums[way] += a[i + way] * b[i + way];
  }
  double total = 0;
  for (const float sum : sums) total += sum;
  for (; i < count; ++i) total += a[i] * b[i];
  return static_cast<float>(total);
}

float gated(const Gating& gating, float gate, float value) {
  return gating.held(gate) * logistic(gating.argument(gating.held(gate))) * gating.lifted(value);
}

void round_as_cached(CacheType type, std::span<float> head) {
  for (size_t first = 0; type != CacheType::f16 && first < head.size(); first += cache_group) {
    const std::span<float> group = head.subspan(first, cache_group);
    const float scale = group_scale(type, magnitude_rank(std::ranges::max(group, {}, magnitude_rank)));
    for (float& x : group) x = scale * group_code(type, x, scale);
  }
  for (float& x : head) x = from_half(to_half(std::clamp(x, -largest_half, largest_half)));
}

std::span<float> run_of(Vector& row, const Slice& slice, int run, int64_t length) {
  return std::span(row).subspan(slice.first + run * slice.stride, length);
}

// Takes one value head over one token. Its state is the matrix [value][key], then the last inputs [channel][age].
void advance(const DeltaNet& net, int head, const Vector& input, float* state, std::span<float> output) {
  constexpr int kept = DeltaNet::tap_count - 1;
  const int size = net.size;
  const int heads[] = {net.key_head(head), net.key_heads + net.key_head(head), 2 * net.key_heads + head};
  Vector mixed(3 * size);
  for (int i = 0; i < 3 * size; ++i) {
    const int channel = heads[i / size] * size + i % size;
    const float* taps = &net.taps[channel * DeltaNet::tap_count];
    float* last = state + size * size + i * kept;
    mixed[i] = gated({}, dot(taps, last, kept) + taps[kept] * input[channel], 1);
    std::shift_left(last, last + kept, 1);
    last[kept - 1] = input[channel];
  }
  float* query = &mixed[0];
  float* key = &mixed[size];
  for (float* each : {query, key}) {
    const float length = std::sqrt(dot(each, each, size) + DeltaNet::length_epsilon);
    for (int i = 0; i < size; ++i) each[i] /= length;
  }
  const float strength = logistic(input[net.first_strength() + head]);
  const float fade = net.fade(head, input[net.first_strength() + net.value_heads + head]);
  for (int i = 0; i < size; ++i) {
    float* line = state + i * size;
    for (int j = 0; j < size; ++j) line[j] *= fade;
    const float change = strength * (mixed[2 * size + i] - dot(line, key, size));
    for (int j = 0; j < size; ++j) line[j] += change * key[j];
    output[i] = dot(line, query, size) / std::sqrt(static_cast<float>(size));
  }
  net.norm.apply(output);
  for (int i = 0; i < size; ++i) output[i] = gated({}, input[net.channels() + head * size + i], output[i]);
}

class Reference final : public Backend {
 public:
  Reference(const Plan& plan, const Capacity& capacity, ThreadPool& pool)
      : plan_(plan), pool_(pool), buffers_(plan.widths.size()) {
    for (const Matrix& matrix : plan.matrices()) {
      std::vector<std::byte>& blocks = blocks_[matrix];
      blocks.resize(matrix->bytes());
      matrix->read_rows(0, blocks);
      footprint_.weights += blocks.size();
    }
    for (const Attend* attend : plan.all<Attend>()) {
      const size_t positions = size_t{page_positions} * capacity.pages_of(*attend);
      memories_[attend].resize(positions);
      footprint_.cache += positions * sizeof(float) *
                          (attend->input_width() - attend->first_query() - attend->heads * attend->head_size);
    }
    for (const DeltaNet* net : plan.all<DeltaNet>()) memories_[net].resize(capacity.states);
    footprint_.cache += plan.state_bytes() * capacity.states;
  }

  void run(const Batch& batch, Output& output) override {
    output = {};
    for (size_t id = 0; id < buffers_.size(); ++id) buffers_[id].assign(batch.rows.size(), Vector(plan_.widths[id]));
    Rows& hidden = buffers_[hidden_buffer];
    for (size_t row = 0; row < hidden.size() && batch.gives_hidden(plan_); ++row) {
      std::ranges::copy(batch.hidden.subspan(row * hidden[row].size(), hidden[row].size()), hidden[row].begin());
    }
    for (const Step& step : batch.steps(plan_)) {
      std::visit(Overloaded{[&](const Score& score) { run(score, batch, output); },
                            [&](const auto& each) { run(each, batch); }},
                 step);
    }
    if (!plan_.returns_hidden()) return;
    for (const Vector& row : hidden) output.hidden.insert(output.hidden.end(), row.begin(), row.end());
  }

  void copy_page(int from, int to, bool in_window) override {
    for (const Attend* attend : plan_.keepers(in_window)) {
      const auto cache = memories_.at(attend).begin();
      std::copy_n(cache + from * page_positions, page_positions, cache + to * page_positions);
    }
  }

  std::string target() const override { return "plain"; }
  Footprint footprint() const override { return footprint_; }

 private:
  void decode_row(const Matrix& matrix, int64_t row, std::span<float> weights) const {
    const uint64_t bytes = matrix->row_bytes();
    format_of(*matrix).decode(std::span(blocks_.at(matrix)).subspan(row * bytes, bytes), weights, matrix->factor(row));
  }

  // By matrix `index` of a stack of `count`.
  Rows multiply(const Project::Part& part, const Rows& inputs, int index = 0, int count = 1) const {
    constexpr int64_t band = 16;  // rows decoded together, so that each input is fetched once for all of them
    const int64_t rows = part.matrix->rows() / count;
    const int64_t columns = part.matrix->columns();
    Rows outputs(inputs.size(), Vector(rows));
    if (inputs.empty()) return outputs;
    pool_.for_each(divide_up(rows, band), [&](int task, int) {
      const int64_t first = task * band;
      const int64_t stacked = index * rows + first;
      Rows weights(std::min(band, rows - first), Vector(columns));
      for (size_t row = 0; row < weights.size(); ++row) decode_row(part.matrix, stacked + row, weights[row]);
      for (size_t input = 0; input < inputs.size(); ++input) {
        for (size_t row = 0; row < weights.size(); ++row) {
          const float bias = part.bias.empty() ? 0 : part.bias[stacked + row];
          outputs[input][first + row] = dot(weights[row].data(), inputs[input].data(), columns) + bias;
        }
      }
    });
    return outputs;
  }

  Rows normed(BufferId buffer, const Norm& norm) const {
    Rows rows = buffers_[buffer];
    for (Vector& row : rows) norm.apply(row);
    return rows;
  }

  void run(const Embed& embed, const Batch& batch) {
    for (size_t row = 0; row < batch.rows.size(); ++row) {
      decode_row(embed.table, batch.rows[row].token, buffers_[embed.output][row]);
      for (float& x : buffers_[embed.output][row]) x *= embed.scale;
    }
  }

  void run(const Project& project, const Batch& /*batch*/) {
    const Rows inputs = normed(project.input, project.norm);
    std::vector<Rows> products;
    products.reserve(project.parts.size());
    for (const Project::Part& part : project.parts) products.push_back(multiply(part, inputs));
    for (size_t row = 0; row < inputs.size(); ++row) {
      Vector& y = buffers_[project.output][row];
      if (project.combine == Combine::join) {
        auto next = y.begin() + project.first_output;
        for (const Rows& product : products) next = std::ranges::copy(product[row], next).out;
        continue;
      }
      for (size_t i = 0; i < y.size(); ++i) {
        const float first = products[0][row][i];
        const float other = products.size() > 1 ? products[1][row][i] : y[i];
        y[i] = project.combine == Combine::gate ? gated(project.gating, first, other) : first + other;
      }
    }
  }

  void run(const ProjectHeads& project, const Batch& /*batch*/) {
    for (int head = 0; head < project.heads; ++head) {
      Rows inputs;
      for (Vector& row : buffers_[project.from.buffer]) {
        const std::span<float> input = run_of(row, project.from, head, project.stack->columns());
        inputs.emplace_back(input.begin(), input.end());
      }
      for (size_t row = 0; const Vector& y : multiply({project.stack}, inputs, head, project.heads)) {
        std::ranges::copy(y, run_of(buffers_[project.to.buffer][row++], project.to, head, y.size()).begin());
      }
    }
  }

  void run(const Blend& blend, const Batch& batch) {
    for (size_t row = 0; row < batch.rows.size(); ++row) {
      Vector from = buffers_[blend.from.buffer][row];
      for (int run = 0; run < blend.runs; ++run) {
        const std::span<float> x = run_of(from, blend.from, run, blend.length);
        const std::span<float> y = run_of(buffers_[blend.to.buffer][row], blend.to, run, blend.length);
        blend.norm.apply(x);
        for (int i = 0; i < blend.length; ++i) y[i] = blend.scale * (blend.adds ? x[i] + y[i] : x[i]);
      }
    }
  }

  static Vector apply_hadamard(const Hadamard& step, Vector x) {
    step.norm.apply(x);
    Vector output(x.size());
    for (int i = 0; i < step.width(); ++i) {
      double sum = 0;
      for (int j = i / step.block * step.block, end = j + step.block; j < end; ++j) {
        const float value = x[step.source_of(j)] * (step.undoes ? 1 : step.signs[j]);
        sum += __builtin_parity(i & j & (step.block - 1)) != 0 ? -value : value;
      }
      output[i] = static_cast<float>(sum / std::sqrt(step.block)) * (step.undoes ? step.signs[i] : 1);
    }
    return output;
  }

  void run(const Hadamard& step, const Batch& batch) {
    for (size_t row = 0; row < batch.rows.size(); ++row)
      buffers_[step.output][row] = apply_hadamard(step, buffers_[step.input][row]);
  }

  // Norms and rotates one row's heads in place, and rounds its keys and values.
  static void prepare_heads(const Attend& attend, int position, std::span<float> heads) {
    Vector factors(2 * attend.rotation->pairs());
    attend.rotation->factors(position, factors);
    for (int index = 0; index < std::ssize(heads) / attend.head_size; ++index) {
      const std::span<float> head = heads.subspan(index * attend.head_size, attend.head_size);
      const bool is_query = index < attend.heads;
      const bool is_value = index >= attend.heads + attend.kv_heads;
      const Norm& norm = is_query ? attend.query_norm : is_value ? attend.value_norm : attend.key_norm;
      norm.apply(head.last(norm.weights.size()));
      if (!is_value) attend.rotation->apply(factors, head);
      if (!is_value) spread_for_cache(attend, head);
      if (!is_query) round_as_cached(is_value ? attend.value_type : attend.key_type, head);
    }
  }

  void run(const Attend& attend, const Batch& batch) {
    const int size = attend.head_size;
    const int value_size = attend.value_size();
    Rows inputs = buffers_[attend.input];
    Rows& cache = memories_.at(&plan_.keeper_of(attend));
    // One position's key heads, then its value heads.
    const auto slot = [&](int sequence, int position) -> Vector& {
      const int page = batch.pages_of(attend)[sequence][position / page_positions];
      return cache.at(page * page_positions + position % page_positions);
    };
    for (size_t index = 0; index < inputs.size(); ++index) {
      const Row& row = batch.rows[index];
      const std::span<float> heads = std::span(inputs[index]).subspan(attend.first_query());
      prepare_heads(attend, row.position, heads);
      if (attend.borrows == 0)
        slot(row.sequence, row.position).assign(heads.begin() + attend.heads * size, heads.end());
    }

    Rows& outputs = buffers_[attend.output];
    outputs.assign(inputs.size(), Vector(attend.heads * value_size));
    pool_.for_each(static_cast<int>(inputs.size()) * attend.heads, [&](int task, int) {
      const int index = task % static_cast<int>(inputs.size());
      const int head = task / static_cast<int>(inputs.size());
      const Row& row = batch.rows[index];
      const float* query = &inputs[index][attend.first_query() + head * size];
      const int key_at = head / (attend.heads / attend.kv_heads) * size;
      const int value_at = key_at + (attend.latent > 0 ? size - value_size : attend.kv_heads * size);
      const int first = attend.first_seen(row.position);
      const float scale = attend.scale_at(row.position);
      Vector scores;
      for (int past = first; past <= row.position; ++past) {
        scores.push_back(scale * dot(query, &slot(row.sequence, past)[key_at], size));
      }
      if (!attend.sinks.empty()) scores.push_back(attend.sinks[head]);
      const float highest = std::ranges::max(scores);
      double total = 0;
      for (float& score : scores) total += score = std::exp(score - highest);
      float* output = &outputs[index][head * value_size];
      for (int past = first; past <= row.position; ++past) {
        const auto share = static_cast<float>(scores[past - first] / total);
        const float* value = &slot(row.sequence, past)[value_at];
        for (int i = 0; i < value_size; ++i) output[i] += share * value[i];
      }
      for (int i = 0; attend.gated && i < size; ++i) output[i] *= logistic(inputs[index][head * size + i]);
    });
  }

  void run(const DeltaNet& net, const Batch& batch) {
    Rows& states = memories_.at(&net);
    Vector state;
    for (size_t index = 0; index < batch.rows.size(); ++index) {
      const Row& row = batch.rows[index];
      if (starts_run(batch.rows, index)) {
        state = row.position == 0 ? Vector(net.value_heads * net.head_state_floats()) : states.at(row.state_before);
      }
      pool_.for_each(net.value_heads, [&](int head, int) {
        advance(net, head, buffers_[net.input][index], &state.at(head * net.head_state_floats()),
                std::span(buffers_[net.output][index]).subspan(head * net.size, net.size));
      });
      if (row.state_after != no_state) states.at(row.state_after) = state;
    }
  }

  void run(const Experts& step, const Batch& batch) {
    const int count = step.routing.experts;
    const Rows inputs = normed(step.input, step.norm);
    Rows& outputs = buffers_[step.output];
    std::vector<std::vector<std::pair<size_t, float>>> members(count);  // rows, and their weights
    for (size_t row = 0; row < batch.rows.size(); ++row) {
      const Vector& scores = buffers_[step.scores][row];
      for (const Pick& pick : step.routing.pick(scores)) members[pick.expert].emplace_back(row, pick.weight);
      if (!step.adds) std::ranges::fill(outputs[row], 0);
      for (size_t i = 0; step.shared != no_buffer && i < outputs[row].size(); ++i) {
        outputs[row][i] += logistic(scores[count]) * buffers_[step.shared][row][i];
      }
    }
    for (int expert = 0; expert < count; ++expert) {
      Rows own;
      for (const auto& [row, weight] : members[expert]) own.push_back(inputs[row]);
      Rows inner = multiply(step.gate, own, expert, count);
      for (size_t at = 0; const Vector& up : multiply(step.up, own, expert, count)) {
        for (size_t i = 0; i < up.size(); ++i) inner[at][i] = gated(step.gating, inner[at][i], up[i]);
        if (step.down_hadamard) inner[at] = apply_hadamard(*step.down_hadamard, inner[at]);
        ++at;
      }
      for (size_t at = 0; const Vector& result : multiply(step.down, inner, expert, count)) {
        const auto [row, weight] = members[expert][at++];
        for (size_t i = 0; i < result.size(); ++i) outputs[row][i] += weight * result[i];
      }
    }
  }

  void run(const Score& score, const Batch& batch, Output& output) {
    Rows inputs;
    for (size_t row = 0; row < batch.rows.size(); ++row) {
      const Vector& hidden = buffers_[hidden_buffer][row];
      if (batch.rows[row].want == Want::embedding) deliver_embedding(batch.rows[row], score, hidden, output);
      if (batch.rows[row].want != Want::nothing)
        score.input_norm().apply(inputs.emplace_back(buffers_[score.input][row]));
    }
    Rows logits = multiply({score.matrix, score.bias}, inputs);
    auto next = logits.begin();
    for (const Row& row : batch.rows) {
      if (row.want == Want::nothing) continue;
      cap_logits(score.cap, *next);
      deliver(row, *next++, output);
    }
  }

  const Plan& plan_;
  ThreadPool& pool_;
  std::map<Matrix, std::vector<std::byte>> blocks_;
  std::map<const void*, Rows> memories_;  // by step: a vector for each place in the cache, or for each state
  std::vector<Rows> buffers_;
  Footprint footprint_;
};

}  // namespace

std::unique_ptr<Backend> make_reference_backend(const Plan& plan, const Capacity& capacity, ThreadPool& pool) {
  return std::make_unique<Reference>(plan, capacity, pool);
}

}  // namespace ochre
