#include "plan/checks.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"

namespace ochre {
namespace {

std::vector<float> make_signs(Comparison& rig, int count) {
  std::vector<float> signs = rig.noise(count);
  for (float& sign : signs) sign = std::copysign(1.0F, sign);
  return signs;
}

// Rounding activations to int8 costs about 0.006 in each product. Halves cost about 0.0005.
constexpr double projection_tolerance = 0.03;
constexpr double attention_tolerance = 0.004;

// Where two sides round a value to different codes, they are a whole step apart.
constexpr double quantised_attention_tolerance = 0.03;
constexpr double stack_tolerance = 0.04;

// Hidden rows are what a back end returns, so narrow products bring the last step's result there.
Plan with_readout(Comparison& rig, Plan plan) {
  constexpr int narrow = 33;
  const BufferId result = uses_of(plan.steps.back()).output;
  const auto middle = static_cast<BufferId>(plan.widths.size());
  plan.steps.emplace_back(
      Project{result, {}, {{rig.matrix("F32", plan.widths[result], narrow)}}, Combine::join, middle});
  plan.steps.emplace_back(Project{middle, {}, {{rig.matrix("F32", narrow, plan.hidden_width())}}, Combine::join, 0});
  plan.widths.push_back(narrow);
  return plan;
}

HeadShape shape_of(const Attend& attend) {
  constexpr int most_sharing = 17;  // more would only repeat the same workgroups
  return {std::min(attend.heads / attend.kv_heads, most_sharing),
          attend.head_size,
          2 * attend.rotation->pairs(),
          attend.rotation->pairing,
          static_cast<bool>(attend.key_norm),
          attend.window > 0 || attend.gated || !attend.sinks.empty() || attend.sharpening > 0 || attend.value_norm,
          attend.latent,
          attend.key_type,
          attend.value_type};
}

// By a name that tells them apart.
std::map<std::string, std::function<void(Checks&)>> checks_for(const Plan& plan) {
  std::map<std::string, std::function<void(Checks&)>> found;
  const auto add = [&](std::string_view kind, const Matrix& matrix, void (Checks::*check)(std::string_view)) {
    found[std::format("{}{}", kind, matrix->type->name)] = [=](Checks& checks) { (checks.*check)(matrix->type->name); };
  };
  for (const Matrix& matrix : plan.matrices()) add("", matrix, &Checks::projection);
  for (const Embed* embed : plan.all<Embed>()) add("embed-", embed->table, &Checks::embedding);
  for (const Score* score : plan.all<Score>()) add("sample-", score->matrix, &Checks::sampling);
  for (const Step* step : plan.all_steps()) {
    if (std::holds_alternative<Blend>(*step)) found["stack-F32"] = [](Checks& checks) { checks.stacks("F32"); };
    if (!std::holds_alternative<Experts>(*step) && !std::holds_alternative<ProjectHeads>(*step)) continue;
    for (const Matrix& matrix : uses_of(*step).matrices) add("stack-", matrix, &Checks::stacks);
  }
  for (const Experts* experts : plan.all<Experts>()) {
    if (!experts->on_host) continue;
    for (const Matrix& matrix : uses_of(*experts).matrices) add("host-", matrix, &Checks::host_experts);
  }
  for (const Attend* attend : plan.all<Attend>()) {
    found["attend-" + shape_of(*attend).describe()] = [attend](Checks& checks) { checks.attention(shape_of(*attend)); };
  }
  for (const DeltaNet* net : plan.all<DeltaNet>()) {
    found[std::format("delta-{}", net->size)] = [net](Checks& checks) { checks.delta_net(net->size, net->tiled); };
  }
  std::vector<const Hadamard*> hadamards = plan.all<Hadamard>();
  for (const Experts* experts : plan.all<Experts>()) {
    if (experts->down_hadamard) hadamards.push_back(&*experts->down_hadamard);
  }
  for (const Hadamard* step : hadamards)
    found[std::format("hadamard-{}", step->block)] = [step](Checks& checks) { checks.hadamard(step->block); };
  return found;
}

}  // namespace

std::string HeadShape::describe() const {
  const bool is_quantised = key_type != CacheType::f16 || value_type != CacheType::f16;
  return std::format("{} x {}{}{}{}", sharing, size, latent > 0 ? " latent" : "", extras ? " extras" : "",
                     is_quantised ? std::format(" {}/{}", cache_type_name(key_type), cache_type_name(value_type)) : "");
}

std::string Check::describe() const {
  if (!fault.empty()) return std::format("{} {}: {}", step, subject, fault);
  return std::format("{} {}, {}: off by {:.3g}, where {:.3g} is allowed", step, subject, rows, error, tolerance);
}

void Checks::group(std::string step, std::string subject, const std::function<void(Comparison&)>& body) {
  step_ = std::move(step);
  subject_ = std::move(subject);
  try {
    body(comparison_);
  } catch (const Error& error) {
    report_({step_, subject_, "", INFINITY, 0, error.what()});
  }
}

void Checks::record(std::string rows, double error, double tolerance) {
  report_({step_, subject_, std::move(rows), error, tolerance});
}

void Checks::compare(int first, int count, Phase phase, double tolerance, float spread) {
  record(std::format("{} {} row{}", count, phase == Phase::prompt ? "prompt" : "decode", count == 1 ? "" : "s"),
         comparison_.error(Comparison::rows(first, count, phase), spread), tolerance);
}

void Checks::embedding(std::string_view format) {
  group("embed", std::string(format), [&](Comparison& rig) {
    const int width = awkward_width(format, 90);
    rig.load({.widths = {width}, .steps = {Embed{rig.matrix(format, width, Comparison::vocabulary)}}});
    compare(0, 3, Phase::prompt, 0);
  });
}

void Checks::projection(std::string_view format) {
  group("project", std::string(format), [&](Comparison& rig) {
    constexpr float huge = 1e6F;
    const int width = awkward_width(format, thorough_ ? 2100 : 260);
    const int inner = awkward_width(format, thorough_ ? 260 : 90);
    const auto part = [&](int columns, int rows) {
      return Project::Part{rig.matrix(format, columns, rows), rig.noise(rows, 0, 0.3F)};
    };
    rig.load({.widths = {width, inner, inner},
              .steps = {Project{0, {}, {part(width, inner)}, Combine::join, 1},
                        Project{1, rig.norm(inner), {part(inner, inner), part(inner, inner)}, Combine::gate, 2},
                        Project{2, {}, {part(inner, inner)}, Combine::join, 1},
                        Project{2, {}, {part(inner, inner)}, Combine::residual, 1},
                        Project{1, {}, {part(inner, width)}, Combine::join, 0}}});
    compare(0, thorough_ ? 149 : 19, Phase::prompt, projection_tolerance, huge);
    compare(0, 1, Phase::decode, projection_tolerance, huge);
    if (thorough_) compare(0, 15, Phase::decode, projection_tolerance, huge);

    // Floats have only the one-row kernel, so two rows say as much as many.
    const int crowd = gguf::find_type(format)->block_weights > 1 ? 13 : 2;
    const std::vector<float> hidden = rig.noise(static_cast<size_t>(crowd) * width, 0, huge);
    const std::vector<float> together = rig.run(Comparison::rows(0, crowd, Phase::decode), hidden).hidden;
    int differences = 0;
    for (const int count : {1, std::min(crowd, 3)}) {
      const std::vector<float> few =
          rig.run(Comparison::rows(0, count, Phase::decode), std::span(hidden).last(count * width)).hidden;
      differences += !std::ranges::equal(few, std::span(together).last(count * width));
    }
    record(std::format("same bits from 1 to {}", crowd), differences, 0);
  });
}

void Checks::attention(const HeadShape& shape) {
  group("attend", shape.describe(), [&](Comparison& rig) {
    const auto rotation = std::make_shared<Rotation>(shape.pairing, std::vector<double>(shape.rotated / 2));
    for (int pair = 0; pair < rotation->pairs(); ++pair) rotation->frequencies[pair] = std::pow(0.8, pair);
    const int kv_heads = thorough_ && shape.latent == 0 ? 2 : 1;
    Attend attend{0, kv_heads * shape.sharing, kv_heads, shape.size, {}, {}, rotation, 1};
    attend.latent = shape.latent;
    attend.key_type = shape.key_type;
    attend.value_type = shape.value_type;
    if (shape.norms) attend.key_norm = rig.norm(attend.value_size());
    if (shape.norms && shape.latent == 0) attend.query_norm = rig.norm(shape.size);
    Plan plan;
    if (shape.extras) {
      attend.window = thorough_ ? 333 : 21;
      attend.sinks = rig.noise(attend.heads, 2);
      attend.gated = shape.latent == 0;
      attend.sharpening = 0.1F;
      attend.sharpening_period = 30;
      if (shape.latent == 0) attend.value_norm = rig.norm(shape.size);
    }
    const int result_width = attend.heads * attend.value_size();
    plan.widths = {attend.input_width(), result_width};
    plan.steps = {attend};
    if (shape.extras) {
      // The borrower's gates and queries are copied first, since a step uses its input up.
      attend.borrows = 1;
      attend.input = 2;
      attend.output = 3;
      plan.widths.insert(plan.widths.end(), {attend.input_width(), result_width});
      plan.steps = {Blend{{0}, {2}, attend.input_width(), {}, false, -1}, plan.steps[0], attend,
                    Blend{{3}, {1}, result_width, {}, true}};
    }
    const bool is_usual = !shape.extras && shape.size <= 256;
    // A GPU splits a text of more than four pages.
    const int depth = thorough_ ? (is_usual ? 15 : 3) * 299 : is_usual && shape.latent == 0 ? 257 : 67;
    rig.load(with_readout(rig, plan), depth + 2);
    const bool is_exact = shape.key_type == CacheType::f16 && shape.value_type == CacheType::f16;
    const double tolerance = is_exact ? attention_tolerance : quantised_attention_tolerance;
    double worst = 0;
    for (int first = 0; first < depth; first += 299) {
      worst = std::max(worst, rig.error(Comparison::rows(first, std::min(299, depth), Phase::prompt)));
    }
    record(std::format("{} prompt rows", depth), worst, tolerance);
    compare(depth, 2, Phase::decode, tolerance);
    rig.copy_first_page(0, 1);
    std::vector<Row> two = Comparison::rows(0, 3, Phase::prompt, 2);
    std::ranges::copy(Comparison::rows(61, 4, Phase::prompt, 1), std::back_inserter(two));
    record("two prompts, one on a copied page", rig.error(two), tolerance);
    record("2 decode rows of a short text", rig.error(Comparison::rows(3, 2, Phase::decode, 2)), tolerance);
  });
}

// The scores are a copy of the hidden row's start, so both sides pick the same experts.
void Checks::experts(std::string_view format, bool elaborate, bool on_host, bool has_hadamard) {
  group(
      "experts",
      std::format("{}{}{}{}", format, elaborate ? " in groups" : "", on_host ? " on the host" : "",
                  has_hadamard ? " rotated" : ""),
      [&](Comparison& rig) {
        const int count = thorough_ ? 18 : 6;
        const int width = round_up(awkward_width(format, thorough_ ? 520 : 90), stacked_rows);
        const int inner = round_up(awkward_width(format, thorough_ ? 150 : 32), stacked_rows);
        const auto part = [&](int columns, int rows) {
          return Project::Part{rig.matrix(format, columns, rows * count),
                               rig.noise(elaborate ? rows * count : 0, 0, 0.3F)};
        };
        Experts step{0,
                     rig.norm(width),
                     1,
                     {count, thorough_ ? 5 : 3, rig.noise(count, 2, 0.2F)},
                     part(width, inner),
                     part(width, inner),
                     part(inner, width),
                     2};
        step.on_host = on_host;
        if (has_hadamard) step.down_hadamard = {no_buffer, {}, make_signs(rig, inner), stacked_rows, no_buffer};
        if (elaborate) {
          step.routing = {count, step.routing.used, step.routing.scales, false, true, rig.noise(count, 0, 0.2F), 3, 2};
          step.adds = false;
          step.gating = {.slope = 1.7F, .cubic = 0.1F, .limit = 1.5F, .lift = 1};
          step.shared = 3;
        }
        rig.load(
            {.widths = {width, count + 1, width, width},
             .steps = {Blend{{0}, {1}, count + 1}, Blend{{0}, {elaborate ? 3 : 2}, width, rig.norm(width), false, 0.3F},
                       step, Blend{{2}, {0}, width}}},
            310);
        compare(0, thorough_ ? 299 : 9, Phase::prompt, stack_tolerance);
        compare(0, thorough_ ? 5 : 2, Phase::decode, stack_tolerance);
      });
}

void Checks::host_experts(std::string_view format) {
  experts(format, true, true);
}

void Checks::stacks(std::string_view format) {
  experts(format, false);
  experts(format, true);
  group("heads", std::string(format), [&](Comparison& rig) {
    constexpr int heads = 3;
    const int rows = thorough_ ? 160 : 32;
    const int columns = awkward_width(format, 40);
    const Slice gaps{1, 0, rows + 2};
    rig.load(with_readout(
        rig,
        {.widths = {heads * (columns + 3), heads * gaps.stride},
         .steps = {Blend{{0, 0, 5}, gaps, 2, rig.norm(2), false, 1, heads},
                   ProjectHeads{
                       {0, 3, columns + 3}, rig.matrix(format, columns, heads * rows), heads, {1, 2, gaps.stride}}}}));
    compare(0, thorough_ ? 149 : 5, Phase::prompt, projection_tolerance);
    compare(0, 2, Phase::decode, projection_tolerance);
  });
}

void Checks::delta_net(int size, bool tiled) {
  group("delta", std::format("{} {}", size, tiled ? "tiled" : "grouped"), [&](Comparison& rig) {
    DeltaNet net{.key_heads = 2,
                 .value_heads = thorough_ ? 6 : 4,
                 .size = size,
                 .tiled = tiled,
                 .norm = rig.norm(size),
                 .output = 1};
    net.taps = rig.noise(net.channels() * DeltaNet::tap_count, 0, 0.5F);
    net.decay_biases = rig.noise(net.value_heads);
    for (int head = 0; head < net.value_heads; ++head)
      net.decay_rates.push_back(-std::pow(0.3F, static_cast<float>(head)));
    rig.load(with_readout(rig, {.widths = {net.input_width(), net.value_heads * size}, .steps = {net}}), 310);
    const int length = thorough_ ? 299 : 18;
    compare(0, 2, Phase::decode, attention_tolerance);
    compare(2, length, Phase::prompt, attention_tolerance);
    compare(2 + length, 3, Phase::decode, attention_tolerance);
    // From the state that the middle one of those rows left.
    compare(4 + length, 1, Phase::decode, attention_tolerance);
  });
}

void Checks::hadamard(int block) {
  group("rotate", std::format("blocks of {}", block), [&](Comparison& rig) {
    const int width = 3 * std::max(block, 2);
    const std::vector<float> signs = make_signs(rig, width);
    rig.load({.widths = {width, width, width},
              .steps = {Hadamard{0, {}, signs, block, 1, true},
                        Hadamard{1, rig.norm(width), signs, block, 2, false, 3, width / 6},
                        Score{{}, rig.matrix("F32", width, 37), 0, 2, rig.noise(37)}}});
    compare(0, 19, Phase::prompt, attention_tolerance);
    compare(0, 2, Phase::decode, attention_tolerance);
  });
  experts("F32", true, false, true);
}

void Checks::coarse_projection(std::string_view format, Phase phase, int largest, double tolerance) {
  group("coarse", std::string(format), [&](Comparison& rig) {
    const int width = awkward_width(format, 260);
    const int count = phase == Phase::prompt ? 131 : 2;
    const auto part = [&](int rows) { return Project::Part{rig.matrix(format, width, rows), rig.noise(rows)}; };
    rig.load({.widths = {width, width},
              .steps = {Project{0, {}, {part(131), part(width - 131)}, Combine::join, 1}, Blend{{1}, {0}, width}}});
    std::vector<float> hidden = rig.noise(static_cast<size_t>(count) * width, 0, largest / 2.0F);
    for (size_t i = 0; i < hidden.size(); ++i)
      hidden[i] = i % width % 32 == 0 ? largest : std::clamp<float>(std::round(hidden[i]), -largest, largest);
    record(std::format("{} rows of whole numbers", count), rig.error(Comparison::rows(0, count, phase), hidden),
           tolerance);
  });
}

void Checks::sampling(std::string_view format) {
  group("sample", std::string(format), [&](Comparison& rig) {
    const int width = awkward_width(format, 32);
    const int vocabulary = thorough_ ? 20011 : 211;
    rig.load({.widths = {width},
              .steps = {Score{{std::vector<float>(width, 2), 0}, rig.matrix(format, width, vocabulary)}}});
    compare(0, 2, Phase::prompt, projection_tolerance);
    const std::vector<float> hidden = rig.noise(width);
    const std::vector<float> logits = rig.run(Comparison::rows(0, 1, Phase::decode), hidden).logits;
    const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    int differences = 0;
    for (uint32_t seed = 0; seed < (thorough_ ? 24 : 2); ++seed) {
      const SamplerSettings settings{
          .temperature = seed % 2 * 3.0F, .top_k = seed % 3 == 2 ? 0 : 40, .repeat_penalty = 2, .seed = seed};
      Sampling sampling{settings, {{.token = best, .count = 1}, {.token = 5, .bias = 3, .cost = 1}}};
      const std::vector<uint32_t> mask(vocabulary / 32, 0x10204081U << seed % 3);
      if (seed % 4 == 1 || seed % 4 == 2) sampling.allowed = [&] { return std::span(mask); };
      const Row row{.phase = Phase::decode, .want = Want::token, .sampling = &sampling};
      differences += rig.run({&row, 1}, hidden).tokens != std::vector{sample(logits, sampling, 0)};
    }
    record("tokens that differ", differences, 0);
  });
}

void Checks::kernels_of(const Plan& plan) {
  for (const auto& [name, check] : checks_for(plan)) check(*this);
}

std::vector<std::string> Checks::subjects_of(const Plan& plan) {
  std::vector<std::string> names;
  for (const auto& [name, check] : checks_for(plan)) names.push_back(name);
  return names;
}

}  // namespace ochre
