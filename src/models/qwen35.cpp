// Gated delta nets with gated attention in every few layers, then a plain network or experts.
#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"
#include "models/views.h"

namespace ochre {
namespace {

bool is_recurrent(const Source& source, int layer) {
  if (source.is_list("attention.recurrent_layers")) return source.of_layer("attention.recurrent_layers", layer) != 0;
  // Ollama's files give such layers no key heads.
  if (source.is_list("attention.head_count_kv") && source.of_layer("attention.head_count_kv", layer) == 0) return true;
  return source.has(std::format("blk.{}.ssm_out.weight", layer)) ||
         (!source.is_list("attention.head_count_kv") && (layer + 1) % source.count("full_attention_interval", 4) != 0);
}

DeltaNet read_delta_net(const Source& source) {
  constexpr int most_heads = 1024;
  const DeltaNet net{.key_heads = source.count("ssm.group_count"),
                     .value_heads = source.count("ssm.time_step_rank"),
                     .size = source.count("ssm.state_size")};
  if (net.size % 32 != 0 || net.size > DeltaNet::largest_size || net.value_heads > most_heads ||
      net.value_heads % net.key_heads != 0 || source.count("ssm.inner_size") != net.value_heads * net.size ||
      source.count("ssm.conv_kernel") != DeltaNet::tap_count) {
    source.refuse(
        "its delta net must have {} taps, heads of one size that is a multiple of 32 up to {}, and up to {} value "
        "heads that share the key heads equally; use another model",
        DeltaNet::tap_count, DeltaNet::largest_size, most_heads);
  }
  return net;
}

// In the order of the step's input. Qwen3-Next's fused matrices hold all that belongs to one key head together.
std::vector<Project::Part> read_inputs(Decoder& decoder, const DeltaNet& net) {
  const int64_t size = net.size;
  const int64_t sharing = net.value_heads / net.key_heads;
  const auto matrix = [&](const std::string& name, int rows) {
    return decoder.source.matrix(decoder.path(name + ".weight"), decoder.width, rows);
  };
  std::vector<Project::Part> parts;
  // A file that has both forms uses the separate matrices.
  if (decoder.has("attn_qkv")) decoder.source.pass_over(decoder.path("ssm_in.weight"));
  if (decoder.has("ssm_in") && !decoder.has("attn_qkv")) {
    parts.push_back(
        {regrouped(matrix("ssm_in", net.first_strength()), net.key_heads,
                   {{0, size}, {size, size}, {2 * size, sharing * size}, {(2 + sharing) * size, sharing * size}})});
  } else if (decoder.has("attn_qkv_gate")) {
    parts.push_back({matrix("attn_qkv_gate", net.first_strength())});
  } else {
    parts.push_back({matrix("attn_qkv", net.channels())});
    parts.push_back({matrix("attn_gate", net.value_heads * net.size)});
  }
  if (decoder.has("ssm_ba")) {
    parts.push_back(
        {regrouped(matrix("ssm_ba", 2 * net.value_heads), net.key_heads, {{0, sharing}, {sharing, sharing}})});
    return parts;
  }
  if (decoder.has("ssm_beta_alpha")) {
    parts.push_back({matrix("ssm_beta_alpha", 2 * net.value_heads)});
    return parts;
  }
  const Matrix strengths = matrix("ssm_beta", net.value_heads);
  const Matrix decays = matrix("ssm_alpha", net.value_heads);
  // Three parts share a launch.
  if (strengths->type == decays->type) {
    parts.push_back({one_after_another(strengths, decays)});
  } else {
    parts.insert(parts.end(), {{strengths}, {decays}});
  }
  return parts;
}

void add_delta_net(Decoder& decoder) {
  Source& source = decoder.source;
  DeltaNet net = read_delta_net(source);
  const int inner = net.value_heads * net.size;
  net.input = decoder.buffer("heads", net.input_width());
  net.output = decoder.buffer("attended", inner);
  net.tiled = source.flag("ssm.v_head_reordered", !decoder.has("ssm_ba"));
  net.taps = source.numbers(decoder.path("ssm_conv1d.weight"), int64_t{DeltaNet::tap_count} * net.channels());
  net.decay_rates = source.vector(decoder.path("ssm_a"), net.value_heads);
  net.decay_biases = source.vector(decoder.path("ssm_dt.bias"), net.value_heads);
  net.norm = decoder.norm("ssm_norm", net.size);
  decoder.add(Project{hidden_buffer, decoder.norm("attn_norm"), read_inputs(decoder, net), Combine::join, net.input});
  decoder.add(net);
  decoder.add(
      Project{net.output, {}, {decoder.part("ssm_out", inner, decoder.width)}, Combine::residual, hidden_buffer});
}

void add_qwen_experts(Decoder& decoder, const Norm& norm) {
  Mixture mixture = read_mixture(decoder, norm);
  Experts& experts = mixture.experts;
  experts.routing.normalises = decoder.source.flag("norm_top_k_prob", true);
  experts.shared = decoder.buffer("result", decoder.width);
  experts.scores = mixture.router.output = decoder.buffer("scores", experts.routing.experts + 1);
  mixture.router.parts.push_back(decoder.part("ffn_gate_inp_shexp", decoder.width, 1));
  const int inner = decoder.source.rows(decoder.path("ffn_gate_shexp.weight"));
  const FeedForward shared = read_feed_forward(decoder, norm, inner, experts.shared, "_shexp");
  for (const Project& project : {mixture.router, shared.widen, shared.narrow}) decoder.add(project);
  decoder.add(experts);
}

}  // namespace

Model describe_qwen35(Source& source) {
  Decoder decoder(source);
  std::shared_ptr<const Rotation> rotation;
  const auto add_layer = [&](int layer) {
    if (layer < decoder.layers && is_recurrent(source, layer)) {
      add_delta_net(decoder);
    } else {
      Attend attend = read_heads(source, layer);
      if (!rotation) rotation = read_rotation(source, {Pairing::halves, attend.head_size});
      attend.rotation = rotation;
      attend.gated = true;
      add_attention(decoder, attend, true);
    }
    const Norm norm = decoder.norm("post_attention_norm");
    if (decoder.has("ffn_gate_inp")) return add_qwen_experts(decoder, norm);
    add_feed_forward(decoder, norm, source.count("feed_forward_length"));
  };
  decoder.add_layers(add_layer);
  decoder.add_draft(add_layer);
  return decoder.finish();
}

}  // namespace ochre
