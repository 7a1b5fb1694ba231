#include "backends/device/scratch.h"

#include <algorithm>
#include <set>

#include "backends/device/partition.h"
#include "backends/device/staging.h"

namespace ochre::gpu {

namespace {

// Where each buffer but the hidden one starts, in floats for each row. Buffers that are never live together overlap.
std::vector<size_t> overlapped_offsets(const Plan& plan) {
  const size_t count = plan.widths.size();
  std::vector<std::vector<bool>> clashes(count, std::vector<bool>(count));
  for (const std::vector<Step>* steps : {&plan.steps, &plan.draft_steps}) {
    std::set<BufferId> live;
    for (auto step = steps->rbegin(); step != steps->rend(); ++step) {
      const Uses uses = uses_of(*step);
      live.insert(uses.inputs.begin(), uses.inputs.end());
      if (uses.output != no_buffer) live.insert(uses.output);
      for (const BufferId one : live) {
        for (const BufferId other : live) clashes[one][other] = true;
      }
      if (std::ranges::count(uses.inputs, uses.output) == 0) live.erase(uses.output);
    }
  }
  std::vector<size_t> offsets(count);
  for (size_t id = 1; id < count; ++id) {
    for (size_t earlier = 1; earlier < id; ++earlier) {
      if (clashes[id][earlier])
        offsets[id] = std::max(offsets[id], offsets[earlier] + round_up(plan.widths[earlier], 4));
    }
  }
  return offsets;
}

// The most that any step needs, for each row of the batch.
struct Needs {
  size_t halves = 0;  // narrowed
  size_t vectors = 1;
  size_t partials = 0;
  size_t partial_values = 0;
  size_t experts = 0;
  size_t picks = 0;
  size_t inner = 0;
  size_t results = 0;
  std::set<std::pair<int, int>> runs;  // width and count

  explicit Needs(const Plan& plan) {
    const auto raise = [](size_t& most, size_t count, size_t each = 1) { most = std::max(most, count * each); };
    const auto add_runs = [&](int64_t width, int count) {
      runs.emplace(width, count);
      raise(halves, round_up(width, block_weights), count);
      raise(vectors, count);
    };
    for (const Step* step : plan.all_steps()) {
      if (const BufferId input = product_input(*step).buffer; input != no_buffer) {
        raise(halves, round_up(plan.widths[input], block_weights));
      }
    }
    for (const ProjectHeads* each : plan.all<ProjectHeads>()) add_runs(each->stack->columns(), each->heads);
    for (const Attend* each : plan.all<Attend>()) {
      if (!is_wide(*each)) raise(halves, each->heads, padded_head(*each));
      raise(partials, each->heads, attention_splits(*each));
      raise(partial_values, each->heads * attention_splits(*each), padded_head(*each));
    }
    for (const Experts* each : plan.all<Experts>()) {
      add_runs(each->inner_width(), each->routing.used);
      raise(experts, each->routing.experts);
      raise(picks, each->routing.used);
      raise(inner, each->routing.used, each->inner_width());
      raise(results, each->routing.used, plan.widths[each->output]);
    }
  }
};

}  // namespace

Scratch::Scratch(const Plan& plan, const Capacity& capacity, Queue* stream) {
  const auto reserve = [&]<class T>(T*& address, size_t count, uint8_t fill = 0xFF) {
    bytes += count * sizeof(T);
    address = stream != nullptr ? stream->allocate<T>(count, fill) : nullptr;
  };
  const auto mirror = [&]<class T>(Mirrored<T>& array, size_t count) {
    reserve(array.device, count);
    if (stream != nullptr) array.host = stream->allocate_pinned<T>(count);
  };
  const size_t rows = capacity.rows;
  const size_t few_rows = std::min(capacity.rows, decode_slots);

  mirror(slots, rows);
  for (Mirrored<int32_t>* table : {&page_table, &window_table}) {
    mirror(*table, static_cast<size_t>(capacity.sequences) * capacity.pages);
    std::ranges::fill(table->host, -1);
  }
  if (plan.embeds() && !plan.returns_hidden()) {
    reserve(hidden.device, rows * plan.hidden_width());
  } else {
    mirror(hidden, rows * plan.hidden_width());
  }
  const auto reserve_staged = [&](int width, int runs) {
    Staged made{.width = width};
    const size_t blocks = few_rows * runs * divide_up(width, block_weights);
    reserve(made.blocks, blocks, 0);
    reserve(made.values, blocks * block_weights, 0);
    reserve(made.squares, blocks * block_groups, 0);
    return made;
  };
  const Needs needs(plan);
  for (const int width : plan.widths) staged.push_back(reserve_staged(width, 1));
  for (const auto& runs : needs.runs) staged_runs[runs] = reserve_staged(runs.first, runs.second);

  reserve(picks, rows * needs.picks);
  reserve(members, rows * needs.experts);
  reserve(member_counts, needs.experts);
  reserve(expert_inner, rows * needs.inner);
  reserve(expert_results, rows * needs.results);
  reserve(narrowed.scales, rows * needs.vectors);
  reserve(partial_scores, few_rows * needs.partials * 2);
  // Only prompts narrow, and only decoding has partial values. A tile of narrowed queries may reach past the last.
  constexpr size_t tile_halves = 16 * 256;
  reserve(partial_values, std::max(few_rows * needs.partial_values, (rows * needs.halves + tile_halves) / 2));
  narrowed.halves = reinterpret_cast<uint16_t*>(partial_values);

  // Only the hidden buffer and its own input are live at Score, so logits and candidates lie over the others.
  const BufferId scored = plan.scores() ? std::get<Score>(plan.steps.back()).input : hidden_buffer;
  float* scored_rows = nullptr;
  if (scored != hidden_buffer) reserve(scored_rows, rows * plan.widths[scored]);
  if (plan.scores()) vocabulary = static_cast<int>(std::get<Score>(plan.steps.back()).matrix->rows());
  const size_t logit_count = few_rows * vocabulary;
  const std::vector<size_t> offsets = overlapped_offsets(plan);
  size_t floats = 2 * logit_count;
  for (size_t id = 1; id < offsets.size(); ++id) floats = std::max(floats, rows * (offsets[id] + plan.widths[id]));
  float* overlapped = nullptr;
  reserve(overlapped, floats);
  if (plan.scores()) {
    mirror(sources, few_rows);
    mirror(choices, few_rows);
    // End tokens may be banned as well, which the second allowance covers.
    mirror(adjustments, few_rows * std::min(vocabulary, capacity.pages * page_keys + 2 * most_biases));
    mirror(masks, few_rows * divide_up(vocabulary, 32));
    mirror(tokens, few_rows);
  }
  if (stream == nullptr) return;
  buffers = {hidden.device};
  for (size_t id = 1; id < offsets.size(); ++id) buffers.push_back(overlapped + rows * offsets[id]);
  if (scored != hidden_buffer) buffers[scored] = scored_rows;
  logits = {overlapped, stream->allocate_pinned<float>(logit_count)};
  faults = stream->allocate_pinned<int32_t>(few_rows);
  embedding = stream->allocate_pinned<float>(plan.hidden_width());
  size_t widest = 0;
  for (const Experts* each : plan.all<Experts>()) {
    for (const BufferId id : {each->input, each->scores, each->output}) {
      if (each->on_host) widest = std::max<size_t>(widest, plan.widths[id]);
    }
  }
  for (float** array : {&handed.inputs, &handed.scores, &handed.sums}) {
    *array = stream->allocate_pinned<float>(few_rows * widest).data();
  }
  candidates = reinterpret_cast<Token*>(overlapped + logit_count);
}

}  // namespace ochre::gpu
