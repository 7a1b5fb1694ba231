// The part of `Dispatches` for steps that multiply by matrices.
#include <cstring>
#include <utility>

#include "backends/device/pack.h"
#include "backends/device/partition.h"
#include "backends/vulkan/dispatches.h"

namespace ochre::vulkan {
namespace {

int row_runs(const Product& product, int run_rows) {
  int runs = 0;
  for (const Part& part : product.parts) runs += divide_up(part.rows, run_rows);
  return runs;
}

// `vectors` meet each of the product's rows, which are read `readings` times.
Work work_of(LayoutId layout, const Product& product, int vectors, int readings, bool has_tiles) {
  const double weights = 1.0 * row_runs(product, 1) * product.blocks * gpu::block_weights;
  Work work{weights * readings * layout_of(layout).bits / 8};
  (has_tiles ? work.tile_operations : work.plain_operations) = 2 * weights * vectors;
  return work;
}

}  // namespace

Storage Dispatches::storage_of(const Matrix& matrix) const {
  return {gpu::PackedShape(*matrix).layout, resident_.pieces(matrix).bands > 0};
}

Part Dispatches::part_of(const Project::Part& part, int matrices) const {
  const gpu::Resident::Pieces pieces = resident_.pieces(part.matrix);
  return {pieces.bands > 0 ? pieces.addresses : resident_.bands(part.matrix), resident_.floats(part.bias),
          static_cast<int>(part.matrix->rows() / matrices), pieces.bands};
}

Dispatches::Portion Dispatches::portion_of(const Project::Part& part, int finish, const Target& target,
                                           int slots) const {
  const gpu::PackedShape shape(*part.matrix);
  return {storage_of(part.matrix),
          {.parts = {part_of(part, target.matrices)},
           .to = target.to,
           .picks = scratch_.picks,
           .points = points_,
           .to_runs = target.runs,
           .blocks = shape.blocks,
           .slots = slots,
           .finish = finish,
           .stacking = target.stacking,
           .fan = target.fan},
          target.matrices};
}

// Neighbouring parts of one layout share a dispatch.
std::vector<Dispatches::Portion> Dispatches::joined_portions(const Project& project, Target target, int slots) const {
  std::vector<Portion> found;
  for (size_t filled = 0; const Project::Part& part : project.parts) {
    const Portion own =
        portion_of(part, project.combine == Combine::residual ? finish_add : finish_store, target, slots);
    if (found.empty() || found.back().storage != own.storage || filled == std::size(own.product.parts)) {
      found.push_back(own);
      // One that needs other activations waits for them.
      found.back().is_independent = found.size() > 1 && takes_bytes(features_, own.storage.layout) ==
                                                            takes_bytes(features_, found.rbegin()[1].storage.layout);
      filled = 0;
    }
    found.back().product.parts[filled++] = own.product.parts[0];
    target.to += part.matrix->rows();
  }
  return found;
}

// A gate that cannot be a pair stores its value first. With no value, the output holds that already.
std::vector<Dispatches::Portion> Dispatches::gate_portions(const Project::Part& gate, const Project::Part* value,
                                                           const Gating& gating, const Target& target,
                                                           const Pass& pass) const {
  Portion last = portion_of(gate, finish_gate_stored, target, pass.slots);
  last.product.gate_slope = gating.slope;
  last.product.gate_cubic = gating.cubic;
  last.product.gate_limit = gating.limit;
  last.product.gate_lift = gating.lift;
  if (value == nullptr) return {last};
  const Portion first = portion_of(*value, finish_store, target, pass.slots);
  if (!pass.decodes() || first.storage != last.storage) return {first, last};
  last.product.parts[1] = first.product.parts[0];
  last.product.finish = finish_gate_pair;
  return {last};
}

void Dispatches::narrow(const Portion& portion, const Portion* before, const float* from, Runs runs,
                        const NormWeights& norm) {
  const bool gives_bytes = takes_bytes(features_, portion.storage.layout);
  if (before != nullptr && takes_bytes(features_, before->storage.layout) == gives_bytes) return;
  const int vectors = portion.product.slots * runs.fan;
  stream_.dispatch({"narrow", 256, {gives_bytes}}, {1, vectors, {10.0 * vectors * norm.width}},
                   NarrowArguments{from, scratch_.narrowed.halves, scratch_.narrowed.scales, norm, runs});
}

// The grid allows for every slot picking the same expert. Workgroups with no members end at once.
void Dispatches::multiply_prompt(const Portion& portion) {
  const Product& product = portion.product;
  const bool has_picks = product.stacking >= stack_by_pick;
  const int vectors = product.slots * product.fan;
  const int run = prompt_run(vectors / portion.matrices);
  stream_.dispatch(
      prompt_kernel(features_, portion.storage, run),
      {divide_up(product.slots, run), portion.matrices * row_runs(product, prompt_rows),
       work_of(portion.storage.layout, product, vectors + run * portion.matrices, portion.matrices, features_.tile > 0),
       portion.is_independent},
      PromptArguments{product, scratch_.narrowed.halves, scratch_.narrowed.scales,
                      has_picks ? scratch_.members : nullptr, has_picks ? scratch_.member_counts : nullptr});
}

void Dispatches::multiply_decode(Portion portion, const StagedRows& from, const StagedRows& next, float cap) {
  Product& product = portion.product;
  const bool is_stacked = product.stacking != no_stack;
  const int summed = product.stacking == stack_of_picks ? product.fan : 1;
  const int sides = product.finish == finish_gate_pair ? 2 : 1;
  const int batch = is_stacked ? 1 : decode_batch(product.slots);
  product.slots *= product.fan / summed;
  const int batches = divide_up(product.slots, batch);
  const int slice_blocks =
      gpu::slice_blocks(int64_t{row_runs(product, 1)} * product.fan, product.blocks, sides * summed);
  const int slices = divide_up(product.blocks, slice_blocks);
  stream_.dispatch(decode_kernel(features_, portion.storage, batch, is_stacked, slices * summed * sides),
                   {batches, row_runs(product, gpu::band_rows) / sides,
                    work_of(portion.storage.layout, product, product.slots * summed, batches * summed, false),
                    portion.is_independent},
                   DecodeArguments{product, from, next, slice_blocks, slices, cap});
}

void Dispatches::run(const Project& project, const Pass& pass) {
  const Target target{scratch_.buffers[project.output] + project.first_output, rows_of(project.output)};
  const Project::Part* value = project.parts.size() > 1 ? &project.parts[1] : nullptr;
  const std::vector<Portion> portions = project.combine == Combine::gate
                                            ? gate_portions(project.parts[0], value, project.gating, target, pass)
                                            : joined_portions(project, target, pass.slots);
  const StagedRows from = staged(scratch_.staged[project.input], project.norm);
  for (const Portion* before = nullptr; const Portion& portion : portions) {
    if (pass.decodes()) {
      multiply_decode(portion, from, &portion == &portions.back() ? pass.next : StagedRows{});
      continue;
    }
    narrow(portion, std::exchange(before, &portion), scratch_.buffers[project.input], rows_of(project.input),
           from.norm);
    multiply_prompt(portion);
  }
}

void Dispatches::run(const ProjectHeads& project, const Pass& pass) {
  const int heads = project.heads;
  const Runs runs = runs_of(project.from, heads);
  const StagedRows from = staged(scratch_.staged_runs.at({static_cast<int>(project.stack->columns()), heads}));
  const Portion portion =
      portion_of({project.stack}, finish_store,
                 {start_of(project.to), runs_of(project.to, heads), stack_by_run, heads, heads}, pass.slots);
  if (!pass.decodes()) {
    narrow(portion, nullptr, start_of(project.from), runs, from.norm);
    return multiply_prompt(portion);
  }
  dispatch_columns("stage", from.norm.width, pass.slots * heads,
                   StageArguments{start_of(project.from), nullptr, from, runs});
  multiply_decode(portion, from, {});
}

void Dispatches::route(const Experts& experts, int slots) {
  const Routing& routing = experts.routing;
  stream_.dispatch(
      {"route", 256}, {1, slots, {.plain_operations = 4.0 * slots * routing.experts * routing.experts}},
      RouteArguments{scratch_.buffers[experts.scores], resident_.floats(routing.biases),
                     resident_.floats(routing.scales), scratch_.picks, plan_.widths[experts.scores], routing.experts,
                     routing.used, routing.groups, routing.used_groups, routing.sigmoid, routing.normalises});
}

void Dispatches::mix(const Experts& experts, int slots, const float* results, const void* sums) {
  const bool has_shared = experts.shared != no_buffer;
  if (results == nullptr && sums == nullptr && experts.down.bias.empty() && !has_shared && experts.adds) return;
  const int width = plan_.widths[experts.output];
  dispatch_columns("mix", width, slots,
                   MixArguments{.sums = sums,
                                .results = results,
                                .biases = resident_.floats(experts.down.bias),
                                .shared_result = has_shared ? scratch_.buffers[experts.shared] : nullptr,
                                .shared_scores = scratch_.buffers[experts.scores] + experts.routing.experts,
                                .picks = scratch_.picks,
                                .to = scratch_.buffers[experts.output],
                                .score_width = plan_.widths[experts.scores],
                                .used = sums != nullptr ? 0 : experts.routing.used,
                                .width = width,
                                .adds = experts.adds});
}

void Dispatches::take_back(const Experts& experts, int slots) {
  mix(experts, slots, nullptr, stream_.address_of(scratch_.handed.sums));
}

// The host's memory is not imported, since amdgpu would walk all of its pages at every submission. The picked experts
// are copied to one ferry while the card empties the other.
void Dispatches::fetch(const Experts& experts, const Project::Part& part) {
  if (!experts.on_host) return;
  const TiledMatrix& tiles = host_->tiles(part.matrix);
  const gpu::PackedShape shape(*part.matrix);
  const int matrix_bands = shape.bands / experts.routing.experts;
  const size_t band_bytes = tiles.bytes() / shape.bands;
  std::vector<int> picked;
  for (int band = 0; band < shape.bands; ++band) {
    if (member_counts_[band / matrix_bands] > 0) picked.push_back(band);
  }
  for (std::span<const int> rest = picked; !rest.empty();) {
    const std::span<std::byte> ferry = ferries_[crossings_++ % 2];
    const std::span<const int> bands = rest.first(std::min(rest.size(), ferry.size() / band_bytes));
    rest = rest.subspan(bands.size());
    pool_.for_each(static_cast<int>(bands.size()), [&](int i, int) {
      std::memcpy(&ferry[i * band_bytes], tiles.data + bands[i] * band_bytes, band_bytes);
    });
    stream_.wait();
    for (int first = 0, end = 1; first < std::ssize(bands); first = end++) {
      while (end < std::ssize(bands) && bands[end] == bands[end - 1] + 1) ++end;
      stream_.dispatch(
          layout_kernel("fetch", 256, {shape.layout}),
          {divide_up(tiles.columns, fetched_columns), end - first, {4.0 * (end - first) * band_bytes}, first > 0},
          FetchArguments{stream_.address_of(&ferry[first * band_bytes]),
                         resident_.bands(part.matrix) + bands[first] * shape.band_bytes(), tiles.columns,
                         tiles.tile_rows});
    }
    stream_.flush();
  }
}

void Dispatches::run(const Experts& experts, const Pass& pass) {
  const int count = experts.routing.experts;
  const int used = experts.routing.used;
  const int inner = experts.inner_width();
  const int slots = pass.slots;
  if (pass.decodes() && experts.on_host) {
    stream_.download(std::span(scratch_.handed.inputs, slots * plan_.widths[experts.input]),
                     scratch_.buffers[experts.input]);
    return stream_.download(std::span(scratch_.handed.scores, slots * plan_.widths[experts.scores]),
                            scratch_.buffers[experts.scores]);
  }
  const Target widened{scratch_.expert_inner, {used * inner, used, inner}, stack_by_pick, used, count};
  const std::vector<Portion> widening = gate_portions(experts.gate, &experts.up, experts.gating, widened, pass);
  const Target narrowed{pass.decodes() ? scratch_.buffers[experts.output] : scratch_.expert_results,
                        rows_of(experts.output), stack_of_picks, used, count};
  const Portion down = portion_of({experts.down.matrix}, pass.decodes() ? finish_add : finish_store, narrowed, slots);
  const StagedRows from = staged(scratch_.staged[experts.input], experts.norm);
  const StagedRows between = staged(scratch_.staged_runs.at({inner, used}));
  const std::optional<Hadamard>& hadamard = experts.down_hadamard;
  route(experts, slots);
  if (pass.decodes()) {
    for (const Portion& portion : widening)
      multiply_decode(portion, from, &portion == &widening.back() && !hadamard ? between : StagedRows{});
    if (hadamard) dispatch_hadamard(*hadamard, scratch_.expert_inner, scratch_.expert_inner, slots * used, between);
    mix(experts, slots, nullptr);
    return multiply_decode(down, between, pass.next);
  }
  stream_.dispatch({"members", 256}, {1, count},
                   MemberArguments{scratch_.picks, scratch_.members, scratch_.member_counts, slots, used});
  if (experts.on_host) {
    stream_.download(member_counts_.first(count), scratch_.member_counts);
    stream_.wait();
  }
  for (const Portion* before = nullptr; const Portion& portion : widening) {
    narrow(portion, std::exchange(before, &portion), scratch_.buffers[experts.input], rows_of(experts.input),
           from.norm);
    fetch(experts, portion.product.finish == finish_store ? experts.up : experts.gate);
    multiply_prompt(portion);
  }
  if (hadamard) dispatch_hadamard(*hadamard, scratch_.expert_inner, scratch_.expert_inner, slots * used, {});
  fetch(experts, experts.down);
  narrow(down, nullptr, scratch_.expert_inner, widened.runs, between.norm);
  multiply_prompt(down);
  mix(experts, slots, scratch_.expert_results);
}

void Dispatches::run(const Score& score, const Pass& pass) {
  Portion portion =
      portion_of({score.matrix}, finish_store, {scratch_.logits.device, {scratch_.vocabulary, 1, 0}}, pass.slots);
  portion.product.parts[0].bias = resident_.floats(score.bias);
  multiply_decode(portion, staged(scratch_.staged[score.input], score.input_norm()), {}, score.cap);
}

}  // namespace ochre::vulkan
