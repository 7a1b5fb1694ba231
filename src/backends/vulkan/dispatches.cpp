#include "backends/vulkan/dispatches.h"

#include "backends/device/partition.h"
#include "weights/format.h"
#include "weights/lattice.h"

namespace ochre::vulkan {

Dispatches::Dispatches(const Context& context)
    : plan_(context.plan),
      resident_(context.resident),
      scratch_(context.scratch),
      stream_(context.stream),
      host_(context.host),
      pool_(context.pool),
      pages_(context.pages),
      features_(stream_.features()),
      stagings_(gpu::plan_staging(plan_)) {
  upload_points();
  if (host_ == nullptr) return;
  constexpr size_t ferry_bytes = 32 << 20;
  for (auto& ferry : ferries_)
    ferry = stream_.allocate_pinned<std::byte>(std::min(ferry_bytes, host_->memory().size()));
  member_counts_ = stream_.allocate_pinned<int32_t>(Routing::most_experts);
}

void Dispatches::upload_points() {
  const auto is_lattice = [](const Matrix& matrix) { return layout_of(format_of(*matrix).layout).is_lattice(); };
  if (std::ranges::none_of(plan_.matrices(), is_lattice)) return;
  const std::span<uint32_t> codes = stream_.allocate_pinned<uint32_t>(std::size(lattice_points));
  for (int set = 0, at = 0; at < std::ssize(codes); ++set) {
    for (int index = 0; index < point_count(static_cast<Points>(set)); ++index)
      codes[at++] = point_codes(static_cast<Points>(set), index);
  }
  points_ = stream_.allocate<uint32_t>(codes.size());
  stream_.upload(points_, codes);
}

void Dispatches::prompt(std::span<const Step> steps, std::span<const gpu::Slot> slots) {
  const Pass pass{static_cast<int>(slots.size()), slots};
  for (const Step& step : steps) {
    if (!std::holds_alternative<Score>(step)) std::visit([&](const auto& each) { run(each, pass); }, step);
  }
}

void Dispatches::decode(std::span<const Step> steps, int slots, int pages, bool delivers) {
  for (const Step& step : steps) {
    const auto [before, after] = stagings_.at(&step);
    if (before != nullptr) stage(gpu::product_input(step).buffer, *before, nullptr, slots);
    const Pass pass{.slots = slots,
                    .next = after != nullptr ? staged(scratch_.staged[uses_of(step).output], *after) : StagedRows{},
                    .pages = pages < gpu::most_splits ? pages : pages_};
    std::visit([&](const auto& each) { run(each, pass); }, step);
    if (delivers && std::holds_alternative<Score>(step)) deliver(slots);
  }
}

void Dispatches::score_sources(const Score& score, int slots, bool delivers) {
  stage(score.input, score.input_norm(), scratch_.sources.device, slots);
  run(score, {slots});
  if (delivers) deliver(slots);
}

void Dispatches::deliver(int slots) {
  constexpr int threads = 256;
  stream_.dispatch({"deliver", threads}, {divide_up(scratch_.vocabulary, threads), slots},
                   DeliverArguments{scratch_.logits.device, stream_.address_of(scratch_.logits.host.data()),
                                    stream_.address_of(scratch_.faults.data()), scratch_.vocabulary});
}

void Dispatches::sample(int slots, bool masks) {
  constexpr int mask_threads = 256;
  const SampleArguments arguments{scratch_.logits.device, scratch_.choices.device, scratch_.adjustments.device,
                                  scratch_.masks.device,  scratch_.candidates,     scratch_.tokens.device,
                                  scratch_.vocabulary};
  if (masks) stream_.dispatch({"mask", mask_threads}, {divide_up(scratch_.vocabulary, mask_threads), slots}, arguments);
  stream_.dispatch({"sample", 1024}, {1, slots, {100.0 * slots * scratch_.vocabulary}}, arguments);
}

void Dispatches::copy_page(const Attend& keeper, int from, int to) {
  const int64_t bytes = int64_t{keeper.kv_heads} * gpu::page_bytes(keeper);
  if (from != to) stream_.copy(resident_.cache(keeper) + to * bytes, resident_.cache(keeper) + from * bytes, bytes);
}

StagedRows Dispatches::staged(const gpu::Staged& room, const Norm& norm) const {
  return {room.blocks, room.values, room.squares, weights_of(norm, room.width)};
}

void Dispatches::stage(BufferId buffer, const Norm& norm, const int32_t* sources, int slots) {
  dispatch_columns(
      "stage", plan_.widths[buffer], slots,
      StageArguments{scratch_.buffers[buffer], sources, staged(scratch_.staged[buffer], norm), rows_of(buffer)});
}

void Dispatches::run(const Embed& embed, const Pass& pass) {
  constexpr int threads = 64;
  const int width = plan_.widths[embed.output];
  stream_.dispatch(layout_kernel("embed", threads, storage_of(embed.table)),
                   {divide_up(width, 16 * threads), pass.slots},
                   EmbedArguments{part_of({embed.table}, 1), points_, scratch_.slots.device,
                                  scratch_.buffers[embed.output], width, embed.scale});
}

void Dispatches::run(const Blend& blend, const Pass& pass) {
  dispatch_columns(
      "blend", blend.length, pass.slots * blend.runs,
      BlendArguments{start_of(blend.from), start_of(blend.to), weights_of(blend.norm, blend.length), pass.next,
                     runs_of(blend.from, blend.runs), runs_of(blend.to, blend.runs), blend.adds, blend.scale});
}

void Dispatches::dispatch_hadamard(const Hadamard& step, const float* input, float* output, int vector_count,
                                   const StagedRows& next) {
  stream_.dispatch(
      {"hadamard", Hadamard::largest_block / 4},
      {divide_up(step.width(), Hadamard::largest_block), vector_count, {8.0 * vector_count * step.width()}},
      HadamardArguments{input, output, resident_.floats(step.signs), weights_of(step.norm, step.width()), next,
                        step.block, step.undoes, step.turns, step.head_size});
}

void Dispatches::run(const Hadamard& step, const Pass& pass) {
  dispatch_hadamard(step, scratch_.buffers[step.input], scratch_.buffers[step.output], pass.slots, pass.next);
}

Attention Dispatches::attention(const Attend& attend, const Pass& pass, int first_slot, int slots) const {
  const int sharing = attend.heads / attend.kv_heads;
  const bool has_tiles = attend_kernel(features_, attend, pass.decodes()).has_tiles;
  const int width = plan_.widths[attend.input];
  return {.slots = scratch_.slots.device + first_slot,
          .page_table = (attend.window > 0 ? scratch_.window_table : scratch_.page_table).device,
          .cache = resident_.cache(plan_.keeper_of(attend)),
          .heads_in = scratch_.buffers[attend.input] + int64_t{first_slot} * width + attend.first_query(),
          .sinks = resident_.floats(attend.sinks),
          .halves = has_tiles ? scratch_.narrowed.halves + first_slot * sharing * gpu::padded_head(attend) : nullptr,
          .head_queries = pass.slots * sharing,
          .input_width = width,
          .slot_count = slots,
          .heads = attend.heads,
          .kv_heads = attend.kv_heads,
          .head_size = attend.head_size,
          .value_size = attend.value_size(),
          .window = attend.window,
          .is_latent = attend.latent > 0,
          .is_gated = attend.gated,
          .page_bytes = gpu::page_bytes(attend)};
}

// For every decode slot, or for one run of a prompt.
void Dispatches::attend(const Attend& attend, const Pass& pass, int first_slot, int slots) {
  const int sharing = attend.heads / attend.kv_heads;
  const int width = attend.heads * attend.value_size();
  const auto [kernel, queries, value_shares, has_tiles] = attend_kernel(features_, attend, pass.decodes());
  const AttendArguments arguments{.attention = attention(attend, pass, first_slot, slots),
                                  .partial_values = scratch_.partial_values,
                                  .partial_scores = scratch_.partial_scores,
                                  .to = scratch_.buffers[attend.output] + int64_t{first_slot} * width,
                                  .next = pass.next,
                                  .splits = pass.decodes() ? gpu::attention_splits(attend) : 0};
  int pages = pass.decodes() ? pass.pages : pass.prompt[first_slot + slots - 1].position / page_positions + 1;
  if (attend.window > 0) pages = std::min(pages, gpu::window_pages(attend));
  Grid grid{attend.kv_heads * value_shares, divide_up(slots * sharing, queries), {}, first_slot > 0};
  if (pass.decodes()) grid = {attend.kv_heads * divide_up(sharing, queries) * slots, std::min(arguments.splits, pages)};
  (has_tiles ? grid.work.tile_operations : grid.work.plain_operations) =
      4.0 * slots * attend.heads * pages * page_positions * gpu::padded_head(attend) * value_shares;
  grid.work.bytes = 1.0 * (pass.decodes() ? slots : 1) * attend.kv_heads * pages * gpu::page_bytes(attend);
  stream_.dispatch(kernel, grid, arguments);
  if (pass.decodes()) stream_.dispatch({"merge", 256}, {divide_up(width, 32), slots}, arguments);
}

void Dispatches::run(const Attend& attend, const Pass& pass) {
  const int cached_heads = attend.borrows > 0 ? 0 : attend.kv_heads * (attend.latent > 0 ? 1 : 2);
  stream_.dispatch(rotate_kernel(attend),
                   {attend.heads + cached_heads, pass.slots, {8.0 * pass.slots * attend.input_width()}},
                   RotateArguments{.attention = attention(attend, pass, 0, pass.slots),
                                   .factors = resident_.factors(*attend.rotation),
                                   .norms = {weights_of(attend.query_norm, attend.head_size),
                                             weights_of(attend.key_norm, attend.value_size()),
                                             weights_of(attend.value_norm, attend.head_size)},
                                   .pairs = attend.rotation->pairs(),
                                   .is_adjacent = attend.rotation->pairing == Pairing::adjacent,
                                   .scale = attend.scale,
                                   .sharpening = attend.sharpening,
                                   .sharpening_period = attend.sharpening_period});
  if (pass.decodes()) return this->attend(attend, pass, 0, pass.slots);
  for (int first = 0; first < pass.slots; first += pass.prompt[first].run)
    this->attend(attend, pass, first, pass.prompt[first].run);
}

void Dispatches::run(const DeltaNet& net, const Pass& pass) {
  int possible_starts = pass.slots;
  while (!pass.decodes() && pass.prompt[possible_starts - 1].run == 0) --possible_starts;
  const Work work{.plain_operations = 8.0 * pass.slots * net.value_heads * gpu::delta_state_floats};
  stream_.dispatch(delta_kernel(), {net.value_heads, possible_starts, work},
                   DeltaArguments{.slots = scratch_.slots.device,
                                  .from = scratch_.buffers[net.input],
                                  .taps = resident_.floats(net.taps),
                                  .decay_rates = resident_.floats(net.decay_rates),
                                  .decay_biases = resident_.floats(net.decay_biases),
                                  .states = resident_.states(net),
                                  .to = scratch_.buffers[net.output],
                                  .norm = weights_of(net.norm, net.size),
                                  .next = pass.next,
                                  .input_width = plan_.widths[net.input],
                                  .key_heads = net.key_heads,
                                  .value_heads = net.value_heads,
                                  .is_tiled = net.tiled,
                                  .length_epsilon = DeltaNet::length_epsilon});
}

}  // namespace ochre::vulkan
