// Latent attention, then experts. The keys' widening is applied to the queries, and the values' to the results, so that
// the cache holds one short vector for all the heads.
#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"
#include "models/views.h"

namespace ochre {
namespace {

// A query in the file is `plain` values and then `rotated` ones. For Attend, the rotated ones come first.
struct Shape {
  int heads;
  int latent;
  int rotated;
  int plain;
  int value;
};

Shape read_shape(const Source& source) {
  const auto size = [&](const std::string& key) {
    return source.has_key(key + "_mla") ? source.count(key + "_mla") : source.count(key);
  };
  const int rotated = source.count("rope.dimension_count");
  const Shape shape{read_head_count(source), source.count("attention.kv_lora_rank"), rotated,
                    size("attention.key_length") - rotated, size("attention.value_length")};
  if (rotated % 8 != 0 || shape.latent % stacked_rows != 0 || shape.value % stacked_rows != 0 || shape.plain < 1 ||
      std::max({shape.latent, shape.plain, shape.value}) > largest_value || shape.latent + rotated > largest_head) {
    source.refuse(
        "its latent and value heads must be multiples of {} up to {}, and its rotated width a multiple of 8 that makes "
        "a key of at most {}; use another model",
        stacked_rows, largest_value, largest_head);
  }
  return shape;
}

void add_queries(Decoder& decoder, const Norm& norm, BufferId queries, int width) {
  if (!decoder.has("attn_q_a")) {
    return decoder.add(
        Project{hidden_buffer, norm, {decoder.part("attn_q", decoder.width, width)}, Combine::join, queries});
  }
  const int rank = decoder.source.count("attention.q_lora_rank");
  const BufferId narrow = decoder.buffer("narrow queries", rank);
  decoder.add(Project{hidden_buffer, norm, {decoder.part("attn_q_a", decoder.width, rank)}, Combine::join, narrow});
  decoder.add(Project{
      narrow, decoder.norm("attn_q_a_norm", rank), {decoder.part("attn_q_b", rank, width)}, Combine::join, queries});
}

void add_latent_attention(Decoder& decoder, const Shape& shape, Attend attend) {
  const auto [heads, latent, rotated, plain, value] = shape;
  const auto matrix = [&](const std::string& name, int columns, int rows) {
    return decoder.source.matrix(decoder.path(name + ".weight"), columns, rows);
  };
  Matrix key_stack, value_stack;
  if (decoder.has("attn_k_b")) {
    key_stack = matrix("attn_k_b", plain, heads * latent);
    value_stack = matrix("attn_v_b", latent, heads * value);
    // Some files have both forms.
    if (decoder.has("attn_kv_b")) matrix("attn_kv_b", latent, heads * (plain + value));
  } else {
    const Matrix both = matrix("attn_kv_b", latent, heads * (plain + value));
    key_stack = transposed(regrouped(both, heads, {{0, plain}}), heads);
    value_stack = regrouped(both, heads, {{plain, value}});
  }

  const int size = attend.head_size;
  const Norm norm = decoder.norm("attn_norm");
  const BufferId queries = decoder.buffer("queries", heads * (plain + rotated));
  const BufferId values = decoder.buffer("values", heads * value);
  attend.input = decoder.buffer("heads", attend.input_width());
  attend.output = decoder.buffer("attended", heads * latent);
  attend.key_norm = decoder.norm("attn_kv_a_norm", latent);
  add_queries(decoder, norm, queries, heads * (plain + rotated));
  decoder.add(
      Project{.input = hidden_buffer,
              .norm = norm,
              .parts = {{regrouped(matrix("attn_kv_a_mqa", decoder.width, size), 1, {{latent, rotated}, {0, latent}})}},
              .combine = Combine::join,
              .output = attend.input,
              .first_output = heads * size});
  decoder.add(Blend{
      .from = {queries, plain, plain + rotated}, .to = {attend.input, 0, size}, .length = rotated, .runs = heads});
  decoder.add(ProjectHeads{{queries, 0, plain + rotated}, key_stack, heads, {attend.input, rotated, size}});
  decoder.add(attend);
  decoder.add(ProjectHeads{{attend.output, 0, latent}, value_stack, heads, {values, 0, value}});
  decoder.add(Project{
      values, {}, {decoder.part("attn_output", heads * value, decoder.width)}, Combine::residual, hidden_buffer});
}

void read_routing(Decoder& decoder, Routing& routing) {
  Source& source = decoder.source;
  const int function = source.count_or_zero("expert_gating_func");
  if (function > 2)
    source.refuse("its 'expert_gating_func' is {}, and ochre knows 1 and 2; use another model", function);
  if (const std::string name = decoder.path("exp_probs_b.bias"); source.has(name)) {
    routing.biases = source.vector(name, routing.experts);
  }
  // Every model that biases its choice uses sigmoids, and some of their files do not say so.
  routing.sigmoid = function == 2 || (function == 0 && !routing.biases.empty());
  routing.normalises = source.flag("expert_weights_norm", false);
  routing.groups = std::max(1, source.count_or_zero("expert_group_count"));
  if (routing.groups == 1) return;
  routing.used_groups = source.count("expert_group_used_count");
  const int members = routing.experts / routing.groups;
  if (routing.groups > Routing::most_groups || routing.experts % routing.groups != 0 || members < 2 ||
      routing.used_groups > routing.groups || routing.used_groups * members < routing.used) {
    source.refuse("cannot pick {} of {} experts from {} of {} groups; convert the model again", routing.used,
                  routing.experts, routing.used_groups, routing.groups);
  }
}

void add_experts(Decoder& decoder, const Norm& norm) {
  Mixture mixture = read_mixture(decoder, norm);
  read_routing(decoder, mixture.experts.routing);
  decoder.add(mixture.router);
  if (!decoder.has("ffn_gate_shexp")) return decoder.add(mixture.experts);
  const int inner = decoder.source.rows(decoder.path("ffn_gate_shexp.weight"));
  const FeedForward shared = read_feed_forward(decoder, norm, inner, hidden_buffer, "_shexp");
  // Both read the hidden buffer before either adds to it.
  decoder.add(shared.widen);
  decoder.add(mixture.experts);
  decoder.add(shared.narrow);
}

}  // namespace

Model describe_deepseek2(Source& source) {
  const Shape shape = read_shape(source);
  const double growth = source.real("rope.scaling.yarn_log_multiplier", 0);
  const double boost = 1 + growth * std::log(scaling_factor(source));
  const int temperature_length = source.count_or_zero("attention.temperature_length");
  const Attend attend{.heads = shape.heads,
                      .kv_heads = 1,
                      .head_size = shape.rotated + shape.latent,
                      .rotation = read_rotation(
                          source, {.pairing = Pairing::adjacent, .head_size = shape.rotated, .grows = growth == 0}),
                      .scale = static_cast<float>(boost * boost / std::sqrt(shape.plain + shape.rotated)),
                      .sharpening = static_cast<float>(source.real("attention.temperature_scale", 0)),
                      .sharpening_period = temperature_length > 0 ? temperature_length : original_context(source),
                      .latent = shape.latent};
  Decoder decoder(source);
  decoder.add_layers([&](int layer) {
    add_latent_attention(decoder, shape, attend);
    const Norm norm = decoder.norm("ffn_norm");
    if (layer >= source.count_or_zero("leading_dense_block_count")) return add_experts(decoder, norm);
    add_feed_forward(decoder, norm, source.count("feed_forward_length"));
  });
  return decoder.finish();
}

}  // namespace ochre
