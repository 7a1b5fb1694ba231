#include "backends/gpu/launches.h"

#include <format>

#include "backends/device/pack.h"
#include "backends/device/partition.h"

namespace ochre::gpu {
namespace {

std::string head_module(const Attend& attend) {
  return is_wide(attend) ? "wide" : std::format("head{}", padded_head(attend));
}

}  // namespace

void Launches::load_modules() {
  stream_.load(common);
  if (is_experiment(stream_.route())) stream_.load(experiments);
  for (const Matrix& matrix : plan_.matrices()) stream_.load(layout_name(PackedShape(*matrix).layout));
  for (const Attend* attend : plan_.all<Attend>()) stream_.load(head_module(*attend));
}

void Launches::prompt(std::span<const Step> steps, std::span<const Slot> slots) {
  Pass pass{.slots = static_cast<int>(slots.size()), .decodes = false, .starts = {0}};
  while (pass.starts.back() < pass.slots) pass.starts.push_back(pass.starts.back() + slots[pass.starts.back()].run);
  for (const Step& step : steps) {
    if (!std::holds_alternative<Score>(step)) std::visit([&](const auto& each) { run(each, pass); }, step);
  }
}

void Launches::decode(std::span<const Step> steps, int slots, int pages, bool delivers) {
  for (const Step& step : steps) {
    const auto [before, after] = stagings_.at(&step);
    if (before != nullptr) stage(product_input(step).buffer, *before, nullptr, slots);
    const Pass pass{slots, true, after != nullptr ? staged_input(uses_of(step).output, *after) : Staged{}, pages,
                    delivers};
    std::visit([&](const auto& each) { run(each, pass); }, step);
  }
}

void Launches::score_sources(const Score& score, int slots, bool delivers) {
  stage(score.input, score.input_norm(), scratch_.sources.device, slots);
  run(score, {.slots = slots, .decodes = true, .delivers = delivers});
}

void Launches::sample(int slots, bool masks) {
  const SampleArguments arguments{scratch_.logits.device, scratch_.choices.device, scratch_.adjustments.device,
                                  scratch_.masks.device,  scratch_.candidates,     scratch_.tokens.device,
                                  scratch_.vocabulary};
  if (masks) launch_columns("mask", slots, scratch_.vocabulary, arguments);
  stream_.launch("sample", common, slots, sample_threads, arguments);
}

void Launches::copy_page(const Attend& keeper, int from, int to) {
  const int bytes = keeper.kv_heads * page_bytes(keeper);
  char* cache = resident_.cache(keeper);
  copy(cache + int64_t{from} * bytes, cache + int64_t{to} * bytes, bytes);
}

void Launches::copy(const void* from, void* to, int bytes) {
  launch_columns("copy", 1, bytes / copied_bytes,
                 CopyArguments{static_cast<const char*>(from), static_cast<char*>(to), bytes});
}

int Launches::group_slots(int groups, int slots) const {
  const bool leaves_half_idle = 2 * groups * divide_up(slots, prompt_tile) <= geometry_.processors();
  return leaves_half_idle ? prompt_tile / 2 : prompt_tile;
}

Staged Launches::staged_input(BufferId buffer, const Norm& norm) const {
  Staged staged = scratch_.staged[buffer];
  staged.norm = resident_.floats(norm.weights);
  staged.epsilon = norm.epsilon;
  return staged;
}

void Launches::stage(BufferId buffer, const Norm& norm, const int32_t* sources, int slots) {
  const int width = plan_.widths[buffer];
  launch_columns("stage", slots, width,
                 StageArguments{scratch_.buffers[buffer], {width}, sources, staged_input(buffer, norm)});
}

void Launches::run(const Embed& embed, const Pass& pass) {
  stream_.launch("embed", layout_name(PackedShape(*embed.table).layout), pass.slots, common_threads,
                 EmbedArguments{resident_.bands(embed.table), scratch_.slots.device, scratch_.buffers[embed.output],
                                plan_.widths[embed.output], embed.scale});
}

void Launches::run(const Blend& blend, const Pass& pass) {
  launch_columns("blend", pass.slots * blend.runs, blend.length,
                 BlendArguments{start_of(blend.from), start_of(blend.to), runs_of(blend.from, blend.runs),
                                runs_of(blend.to, blend.runs), weights_of(blend.norm), blend.length, blend.adds,
                                blend.scale, pass.next});
}

void Launches::launch_hadamard(const Hadamard& step, const float* input, float* output, int vector_count,
                               const Staged& next) {
  static_assert(hadamard_columns == Hadamard::largest_block);
  stream_.launch("hadamard", common, vector_count * divide_up(step.width(), hadamard_columns), common_threads,
                 HadamardArguments{input, output, resident_.floats(step.signs), weights_of(step.norm), step.width(),
                                   step.block, step.undoes, step.turns, step.head_size, next});
}

void Launches::run(const Hadamard& step, const Pass& pass) {
  launch_hadamard(step, scratch_.buffers[step.input], scratch_.buffers[step.output], pass.slots, pass.next);
}

Attention Launches::attention(const Attend& attend, int slots) const {
  return {.slots = scratch_.slots.device,
          .page_table = (attend.window > 0 ? scratch_.window_table : scratch_.page_table).device,
          .cache = resident_.cache(plan_.keeper_of(attend)),
          .heads_in = scratch_.buffers[attend.input] + attend.first_query(),
          .sinks = resident_.floats(attend.sinks),
          .input_width = plan_.widths[attend.input],
          .slot_count = slots,
          .heads = attend.heads,
          .kv_heads = attend.kv_heads,
          .head_size = attend.head_size,
          .value_size = attend.value_size(),
          .padded_size = padded_head(attend),
          .window = attend.window > 0 ? attend.window : no_window,
          .latent = attend.latent,
          .gated = attend.gated,
          .key_type = attend.key_type,
          .value_type = attend.value_type,
          .key_bytes = page_key_bytes(attend),
          .page_bytes = page_bytes(attend)};
}

Turning Launches::turning(const Attend& attend) const {
  return {.factors = resident_.factors(*attend.rotation),
          .query_norm = weights_of(attend.query_norm),
          .key_norm = weights_of(attend.key_norm),
          .value_norm = weights_of(attend.value_norm),
          .key_heads = attend.borrows > 0 ? 0 : attend.kv_heads,
          .pairs = attend.rotation->pairs(),
          .adjacent = attend.rotation->pairing == Pairing::adjacent,
          .scale = attend.scale,
          .sharpening = attend.sharpening,
          .sharpening_period = attend.sharpening_period};
}

void Launches::run(const Attend& attend, const Pass& pass) {
  const AttendArguments arguments{.kv_heads = attend.kv_heads,
                                  .slots = pass.slots,
                                  .sharing = attend.heads / attend.kv_heads,
                                  .attention = attention(attend, pass.slots),
                                  .turning = turning(attend),
                                  .value_size = attend.value_size(),
                                  .partial_values = scratch_.partial_values,
                                  .partial_scores = scratch_.partial_scores,
                                  .output = scratch_.buffers[attend.output],
                                  .next = pass.next};
  if (!pass.decodes || is_wide(attend)) {
    const int heads = pass.slots * (attend.heads + arguments.turning.key_heads);
    stream_.launch("rotate", head_module(attend), divide_up(heads, common_threads / 32), common_threads, arguments);
  }
  if (pass.decodes) return attend_decode(attend, arguments, pass);
  for (size_t i = 1; i < pass.starts.size(); ++i) {
    attend_run(attend, arguments, pass.starts[i - 1], pass.starts[i] - pass.starts[i - 1]);
  }
  if (attend.gated) launch_columns("gate", pass.slots, attend.heads * attend.value_size(), arguments);
}

// Short texts are not split. Their query heads are dealt to more workgroups instead, which changes no bit.
void Launches::attend_decode(const Attend& attend, AttendArguments arguments, const Pass& pass) {
  constexpr int wanted_groups = 256;
  const int slots = pass.slots;
  const int pages = attend.window > 0 ? std::min(pass.pages, window_pages(attend)) : pass.pages;
  arguments.splits = attention_splits(attend);
  arguments.whole_pages = whole_pages(attend);
  arguments.merges = pages > arguments.whole_pages;
  arguments.team_heads =
      arguments.merges != 0 ? group_heads : std::min(divide_up(slots * attend.heads, wanted_groups), group_heads);
  arguments.head_teams = divide_up(arguments.sharing, is_wide(attend) ? wide_queries : arguments.team_heads);
  const int splits = arguments.merges != 0 ? std::min(attention_splits(attend), pages) : 1;
  const int groups = attend.kv_heads * arguments.head_teams.value * splits;
  stream_.launch(is_wide(attend) ? "attend" : "attend_decode", head_module(attend), slots * groups, common_threads,
                 arguments);
  if (arguments.merges == 0) return;
  const int width = attend.heads * attend.value_size();
  if (slots >= few_slots) return launch_columns("merge_columns", slots, width, arguments);
  stream_.launch("merge", common, slots * divide_up(width, 32), common_threads, arguments);
}

void Launches::attend_run(const Attend& attend, AttendArguments arguments, int first, int slots) {
  Attention& own = arguments.attention;
  own.slots += first;
  own.slot_count = slots;
  own.heads_in += int64_t{first} * own.input_width;
  arguments.output += int64_t{first} * attend.heads * attend.value_size();
  const int padded = padded_head(attend);
  const int head_groups = attend.heads * padded / least_prompt_values(padded);
  arguments.group_slots = group_slots(head_groups, slots);
  const int groups = is_wide(attend) ? divide_up(slots * attend.heads / attend.kv_heads, wide_queries) * attend.kv_heads
                                     : divide_up(slots, arguments.group_slots) * head_groups;
  stream_.launch(is_wide(attend) ? "attend" : "attend_prompt", head_module(attend), groups, common_threads, arguments);
}

void Launches::run(const DeltaNet& net, const Pass& pass) {
  static_assert(delta_size == DeltaNet::largest_size && delta_state_floats == DeltaNet::largest_head_state);
  const int possible_starts = pass.decodes ? pass.slots : pass.starts.rbegin()[1] + 1;
  stream_.launch("delta", common, possible_starts * net.value_heads, delta_threads,
                 DeltaArguments{.slots = scratch_.slots.device,
                                .input = scratch_.buffers[net.input],
                                .taps = resident_.floats(net.taps),
                                .decay_rates = resident_.floats(net.decay_rates),
                                .decay_biases = resident_.floats(net.decay_biases),
                                .norm = weights_of(net.norm),
                                .states = resident_.states(net),
                                .output = scratch_.buffers[net.output],
                                .input_width = plan_.widths[net.input],
                                .key_heads = net.key_heads,
                                .value_heads = net.value_heads,
                                .size = net.size,
                                .tiled = net.tiled,
                                .length_epsilon = DeltaNet::length_epsilon,
                                .next = pass.next});
}

}  // namespace ochre::gpu
