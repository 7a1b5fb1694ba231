// The part of `Launches` for steps that multiply by matrices.
#include "backends/device/pack.h"
#include "backends/device/partition.h"
#include "backends/gpu/experiments.h"
#include "backends/gpu/launches.h"

namespace ochre::gpu {
namespace {

int row_runs(const Product& product, int run_rows) {
  int runs = 0;
  for (const MatrixPart& part : product.parts) runs += divide_up(part.rows, run_rows);
  return product.finish == Finish::gate_pair ? runs / 2 : runs;
}

}  // namespace

Launches::Portion Launches::portion_of(const Project::Part& part, Finish finish, int slots, float* output,
                                       Runs runs) const {
  const PackedShape shape(*part.matrix);
  return {
      shape.layout,
      {.parts = {{resident_.bands(part.matrix), resident_.floats(part.bias), static_cast<int>(part.matrix->rows())}},
       .blocks = shape.blocks,
       .slots = slots,
       .finish = finish,
       .output_runs = runs,
       .output = output}};
}

// A gate that cannot be a pair stores its value first. With no value, the output holds that already.
std::vector<Launches::Portion> Launches::gate_portions(const Project::Part& gate, const Project::Part* value,
                                                       const Gating& gating, const Pass& pass, float* output,
                                                       Runs runs) const {
  Portion last = portion_of(gate, Finish::gate_stored, pass.slots, output, runs);
  last.product.gating = gating;
  if (value == nullptr) return {last};
  const Portion first = portion_of(*value, Finish::store, pass.slots, output, runs);
  if (!pass.decodes || first.layout != last.layout) return {first, last};
  last.product.parts[1] = first.product.parts[0];
  last.product.finish = Finish::gate_pair;
  return {last};
}

// Neighbouring parts of one layout share a launch.
std::vector<Launches::Portion> Launches::portions(const Project& project, const Pass& pass) const {
  float* output = scratch_.buffers[project.output] + project.first_output;
  const Runs runs{plan_.widths[project.output]};
  if (project.combine == Combine::gate) {
    return gate_portions(project.parts[0], project.parts.size() > 1 ? &project.parts[1] : nullptr, project.gating, pass,
                         output, runs);
  }
  std::vector<Portion> found;
  int first_output = 0;
  size_t filled = 0;
  for (const Project::Part& part : project.parts) {
    const Portion own =
        portion_of(part, project.combine == Combine::residual ? Finish::add : Finish::store, pass.slots, output, runs);
    if (found.empty() || found.back().layout != own.layout || filled == std::size(own.product.parts)) {
      found.push_back(own);
      filled = 0;
    }
    MatrixPart& placed = found.back().product.parts[filled++] = own.product.parts[0];
    placed.first_output = first_output;
    first_output += placed.rows;
  }
  return found;
}

Launches::Portion Launches::stacked(Portion portion, const Stack& stack, int matrices) {
  static_assert(stacked_rows % band_rows == 0);
  for (MatrixPart& part : portion.product.parts) part.rows /= matrices;
  return {portion.layout, portion.product, stack, matrices};
}

void Launches::narrow(const float* input, Runs runs, int width, const Norm& norm, int slots) {
  stream_.launch("narrow", common, slots * runs.fan, common_threads,
                 NarrowArguments{input, runs, resident_.floats(norm.weights), width, norm.epsilon, scratch_.narrowed});
}

std::string Launches::experiment_for(const Portion& portion, Phase phase) const {
  const bool is_plain = portion.stack.stacking == Stacking::none && portion.score == nullptr;
  return is_plain ? experimental_kernel(stream_.route(), portion.layout, phase) : "";
}

// The launch allows for every slot picking the same expert. Workgroups with no members end at once.
void Launches::multiply_prompt(const Portion& portion) {
  const Product& product = portion.product;
  const bool has_picks = portion.stack.picks != nullptr;
  const int runs = portion.matrices * row_runs(product, prompt_tile);
  const std::string experiment = experiment_for(portion, Phase::prompt);
  const int slots = experiment.empty() ? group_slots(runs, product.slots) : prompt_tile;
  stream_.launch(experiment.empty() ? "project_prompt" : experiment,
                 experiment.empty() ? layout_name(portion.layout) : experiments, runs * divide_up(product.slots, slots),
                 common_threads,
                 PromptArguments{product, scratch_.narrowed, portion.stack, has_picks ? scratch_.members : nullptr,
                                 has_picks ? scratch_.member_counts : nullptr, slots});
}

void Launches::multiply_decode(Portion portion, const Staged& input, const Staged& next) {
  Product& product = portion.product;
  const int fan = portion.stack.fan;
  const int summed = portion.stack.stacking == Stacking::of_picks ? fan : 1;
  const int rows = (product.parts[0].rows + product.parts[1].rows + product.parts[2].rows) * fan;
  const int sides = product.finish == Finish::gate_pair ? 2 : 1;
  product.slots *= fan / summed;
  DecodeArguments arguments{.product = product,
                            .stack = portion.stack,
                            .fan = fan,
                            .delivered = portion.delivers ? scratch_.logits.host.data() : nullptr,
                            .faults = scratch_.faults.data(),
                            .cap = portion.score != nullptr ? portion.score->cap : 0,
                            .input = input,
                            .next = next};
  arguments.slice_blocks = slice_blocks(rows, product.blocks, sides * summed);
  arguments.matrix_slices = divide_up(product.blocks, arguments.slice_blocks);
  arguments.slices = arguments.matrix_slices.value * summed;
  const int strands = arguments.strands = arguments.slices * sides;
  const int bands = row_runs(product, band_rows);
  const std::string experiment = experiment_for(portion, Phase::decode);
  const std::string_view module = experiment.empty() ? layout_name(portion.layout) : experiments;
  if (experiment.empty() && is_thin(portion.layout, rows) && portion.stack.stacking == Stacking::none &&
      product.finish == Finish::store && next.blocks == nullptr && portion.score == nullptr) {
    arguments.teams = product.slots;
    return stream_.launch("project_thin", module, row_runs(product, thin_rows) * product.slots, common_threads,
                          arguments);
  }
  const ProductGeometry& geometry = geometry_.of({portion.layout, rows, input.width});
  const bool has_tiles = layout_of(portion.layout).is_integer() && portion.stack.stacking == Stacking::none;
  if (!has_tiles || product.slots < geometry.least_tile_slots) {
    arguments.teams = product.slots;
    arguments.strand_runs = divide_up(strands, geometry.dot_rounds);
    const bool has_spare = geometry_.has_room(bands * product.slots, arguments.strand_runs + 1);
    arguments.threads = (arguments.strand_runs + has_spare) * band_rows;
    stream_.launch(experiment.empty() ? "project_dot" : experiment, module, bands * product.slots, arguments.threads,
                   arguments);
  } else if (product.slots <= geometry_.most_few_slots()) {
    arguments.teams = divide_up(product.slots, few_slots);
    arguments.threads = round_up(strands * band_rows, 64);
    stream_.launch("project_few", module, bands * arguments.teams.value, arguments.threads, arguments);
  } else {
    arguments.teams = product.slots;
    arguments.band_strands = strands;
    arguments.bands = bands;
    arguments.group_bands = most_strands / strands;
    arguments.threads = std::min(arguments.group_bands * strands * 64, geometry.tile_threads);
    stream_.launch("project_tile", module, divide_up(bands, arguments.group_bands), arguments.threads, arguments);
  }
}

void Launches::run(const Project& project, const Pass& pass) {
  const int width = plan_.widths[project.input];
  if (!pass.decodes) narrow(scratch_.buffers[project.input], {width}, width, project.norm, pass.slots);
  const std::vector<Portion> all = portions(project, pass);
  for (const Portion& portion : all) {
    pass.decodes ? multiply_decode(portion, staged_input(project.input, project.norm),
                                   &portion == &all.back() ? pass.next : Staged{})
                 : multiply_prompt(portion);
  }
}

void Launches::run(const ProjectHeads& project, const Pass& pass) {
  const auto width = static_cast<int>(project.stack->columns());
  const Runs from = runs_of(project.from, project.heads);
  const Portion portion = stacked(
      portion_of({project.stack}, Finish::store, pass.slots, start_of(project.to), runs_of(project.to, project.heads)),
      {Stacking::by_run, project.heads}, project.heads);
  if (!pass.decodes) {
    narrow(start_of(project.from), from, width, {}, pass.slots);
    return multiply_prompt(portion);
  }
  const Staged& staged = scratch_.staged_runs.at({width, project.heads});
  launch_columns("stage", pass.slots * project.heads, width,
                 StageArguments{start_of(project.from), from, nullptr, staged});
  multiply_decode(portion, staged, {});
}

void Launches::route(const Experts& experts, int slots) {
  static_assert(most_experts == Routing::most_experts && most_expert_groups == Routing::most_groups &&
                most_strands >= Routing::most_used);
  const Routing& routing = experts.routing;
  stream_.launch(
      "route", common, slots, common_threads,
      RouteArguments{scratch_.buffers[experts.scores], resident_.floats(routing.biases),
                     resident_.floats(routing.scales), scratch_.picks, plan_.widths[experts.scores], routing.experts,
                     routing.used, routing.groups, routing.used_groups, routing.sigmoid, routing.normalises});
}

void Launches::mix(const Experts& experts, int slots, const float* results, const float* sums) {
  const int width = plan_.widths[experts.output];
  const MixArguments arguments{.sums = sums,
                               .results = results,
                               .biases = resident_.floats(experts.down.bias),
                               .shared = experts.shared != no_buffer ? scratch_.buffers[experts.shared] : nullptr,
                               .shared_scores = scratch_.buffers[experts.scores] + experts.routing.experts,
                               .picks = scratch_.picks,
                               .output = scratch_.buffers[experts.output],
                               .score_width = plan_.widths[experts.scores],
                               .used = sums != nullptr ? 0 : experts.routing.used,
                               .width = width,
                               .adds = experts.adds};
  const bool has_results = results != nullptr || sums != nullptr;
  if (!has_results && arguments.biases == nullptr && arguments.shared == nullptr && experts.adds) return;
  launch_columns("mix", slots, width, arguments);
}

void Launches::take_back(const Experts& experts, int slots) {
  mix(experts, slots, nullptr, scratch_.handed.sums);
}

void Launches::fetch(const Experts& experts, const Project::Part& part) {
  if (!experts.on_host) return;
  const TiledMatrix& tiles = host_->tiles(part.matrix);
  const PackedShape shape(*part.matrix);
  const std::byte* start = host_weights_ + (reinterpret_cast<const std::byte*>(tiles.data) - host_->memory().data());
  stream_.launch(
      "fetch", layout_name(shape.layout), shape.bands * divide_up(tiles.columns, fetched_columns), common_threads,
      FetchArguments{reinterpret_cast<const char*>(start), resident_.bands(part.matrix), scratch_.member_counts,
                     shape.bands / experts.routing.experts, tiles.columns, tiles.tile_rows});
}

void Launches::run(const Experts& experts, const Pass& pass) {
  const int count = experts.routing.experts;
  const int used = experts.routing.used;
  const int width = plan_.widths[experts.input];
  const int inner = experts.inner_width();
  const int slots = pass.slots;
  if (pass.decodes && experts.on_host) {
    copy(scratch_.buffers[experts.input], scratch_.handed.inputs, sizeof(float) * slots * width);
    return copy(scratch_.buffers[experts.scores], scratch_.handed.scores,
                sizeof(float) * slots * plan_.widths[experts.scores]);
  }
  const Runs inner_runs{used * inner, used, inner};
  const auto picked = [&](const Portion& portion, Stacking stacking) {
    return stacked(portion, {stacking, used, scratch_.picks}, count);
  };
  const std::vector<Portion> widening =
      gate_portions(experts.gate, &experts.up, experts.gating, pass, scratch_.expert_inner, inner_runs);
  const std::optional<Hadamard>& hadamard = experts.down_hadamard;
  route(experts, slots);
  if (pass.decodes) {
    const Staged& staged = scratch_.staged_runs.at({inner, used});
    for (const Portion& portion : widening) {
      multiply_decode(picked(portion, Stacking::by_pick), staged_input(experts.input, experts.norm),
                      &portion == &widening.back() && !hadamard ? staged : Staged{});
    }
    if (hadamard) launch_hadamard(*hadamard, scratch_.expert_inner, scratch_.expert_inner, slots * used, staged);
    mix(experts, slots, nullptr);
    const Portion down =
        portion_of({experts.down.matrix}, Finish::add, slots, scratch_.buffers[experts.output], {width});
    return multiply_decode(picked(down, Stacking::of_picks), staged, pass.next);
  }
  stream_.launch("members", common, count, common_threads,
                 MemberArguments{scratch_.picks, scratch_.members, scratch_.member_counts, slots, used});
  narrow(scratch_.buffers[experts.input], {width}, width, experts.norm, slots);
  for (const Portion& portion : widening) {
    fetch(experts, portion.product.finish == Finish::store ? experts.up : experts.gate);
    multiply_prompt(picked(portion, Stacking::by_pick));
  }
  if (hadamard) launch_hadamard(*hadamard, scratch_.expert_inner, scratch_.expert_inner, slots * used, {});
  fetch(experts, experts.down);
  narrow(scratch_.expert_inner, inner_runs, inner, {}, slots);
  multiply_prompt(picked(portion_of({experts.down.matrix}, Finish::store, slots, scratch_.expert_results, {width}),
                         Stacking::of_picks));
  mix(experts, slots, scratch_.expert_results);
}

void Launches::run(const Score& score, const Pass& pass) {
  Portion portion =
      portion_of({score.matrix}, Finish::store, pass.slots, scratch_.logits.device, {scratch_.vocabulary});
  portion.product.parts[0].bias = resident_.floats(score.bias);
  portion.score = &score;
  portion.delivers = pass.delivers;
  multiply_decode(portion, staged_input(score.input, score.input_norm()), {});
}

}  // namespace ochre::gpu
