#include "models/layers.h"

#include "models/views.h"

namespace ochre {
namespace {

Project result(BufferId input, Project::Part part, BufferId output) {
  return {input, {}, {std::move(part)}, output == hidden_buffer ? Combine::residual : Combine::join, output};
}

// The query, key and value matrices, or the query's alone if the layer reads another's cache.
std::vector<Project::Part> read_qkv(Decoder& decoder, const Attend& attend) {
  const int query_rows = attend.first_query() + attend.heads * attend.head_size;
  const int kv_rows = attend.kv_heads * attend.head_size;
  const std::pair<std::string, RowRange> projections[] = {
      {"attn_q", {0, query_rows}}, {"attn_k", {query_rows, kv_rows}}, {"attn_v", {query_rows + kv_rows, kv_rows}}};
  const Project::Part fused =
      decoder.has("attn_qkv") ? decoder.part("attn_qkv", decoder.width, query_rows + 2 * kv_rows) : Project::Part{};
  std::vector<Project::Part> parts;
  for (const auto& [name, rows] : std::span(projections).first(attend.borrows > 0 ? 1 : 3)) {
    if (fused.matrix != nullptr) {
      parts.push_back(regrouped(fused, 1, {rows}));
      if (fused.bias.empty()) parts.back().bias = decoder.read_bias(name, rows.count);
    } else if (name == "attn_v" && attend.value_norm && !decoder.has(name)) {
      // Where values have a norm of their own, they may come from the keys' matrix.
      parts.push_back(parts.back());
    } else {
      parts.push_back(decoder.part(name, decoder.width, rows.count));
    }
  }
  return parts;
}

}  // namespace

int read_head_count(const Source& source) {
  constexpr int most_heads = 1024;
  const int heads = source.count("attention.head_count");
  if (heads > most_heads) source.refuse("has {} heads, over the limit of {}; use another model", heads, most_heads);
  return heads;
}

Attend read_heads(const Source& source, int layer, std::string_view suffix) {
  const int heads = read_head_count(source);
  const int kv_heads = source.count_of_layer("attention.head_count_kv", layer, heads);
  const int size =
      source.count(std::format("attention.key_length{}", suffix), source.count("embedding_length") / heads);
  if (heads % kv_heads != 0) {
    source.refuse("{} heads cannot share {} key heads; convert the model again", heads, kv_heads);
  }
  if (size % 2 != 0 || size > largest_value ||
      source.count(std::format("attention.value_length{}", suffix), size) != size) {
    source.refuse("its key and value heads must have one even size of at most {}; use another model", largest_value);
  }
  return {.heads = heads, .kv_heads = kv_heads, .head_size = size};
}

void add_attention(Decoder& decoder, Attend attend, bool head_norms, BufferId output) {
  const int size = attend.head_size;
  const int query_width = attend.heads * size;
  std::vector<Project::Part> parts = read_qkv(decoder, attend);
  // The file has each head's query and then its gate.
  if (attend.gated) parts[0] = regrouped(parts[0], attend.heads, {{size, size}, {0, size}});
  if (head_norms && attend.borrows == 0) attend.key_norm = decoder.norm("attn_k_norm", size);
  if (head_norms) attend.query_norm = decoder.norm("attn_q_norm", size);
  attend.input = decoder.buffer("heads", attend.input_width());
  attend.output = decoder.buffer("attended", query_width);
  decoder.add(Project{hidden_buffer, decoder.norm("attn_norm"), std::move(parts), Combine::join, attend.input});
  decoder.add(attend);
  decoder.add(result(attend.output, decoder.part("attn_output", query_width, decoder.width), output));
}

FeedForward read_feed_forward(Decoder& decoder, const Norm& norm, int inner, BufferId output,
                              const std::string& suffix) {
  const auto widening = [&](const std::string& name) { return decoder.part(name + suffix, decoder.width, inner); };
  const BufferId gated = decoder.buffer("gated", inner);
  return {{hidden_buffer, norm, {widening("ffn_gate"), widening("ffn_up")}, Combine::gate, gated},
          result(gated, decoder.part("ffn_down" + suffix, inner, decoder.width), output)};
}

void add_feed_forward(Decoder& decoder, const Norm& norm, int inner, BufferId output, const Gating& gating) {
  FeedForward network = read_feed_forward(decoder, norm, inner, output);
  network.widen.gating = gating;
  decoder.add(network.widen);
  decoder.add(network.narrow);
}

Mixture read_mixture(Decoder& decoder, const Norm& norm, BufferId output) {
  const Source& source = decoder.source;
  const int count = source.count("expert_count");
  const int used = source.count("expert_used_count");
  if (count > Routing::most_experts || used > std::min(count, Routing::most_used)) {
    source.refuse("uses {} of {} experts, and the limits are {} of {}; use another model", used, count,
                  Routing::most_used, Routing::most_experts);
  }
  const int width = decoder.width;
  const int inner = source.get_column_count(decoder.path("ffn_down_exps.weight"));
  if (width % stacked_rows != 0 || inner % stacked_rows != 0) {
    source.refuse("its experts are {} by {}, and both must be multiples of {}; use another model", width, inner,
                  stacked_rows);
  }
  const auto scale = static_cast<float>(source.real("expert_weights_scale", 0));
  const int64_t stacked = int64_t{inner} * count;
  Experts experts{.input = hidden_buffer,
                  .norm = norm,
                  .scores = decoder.buffer("scores", count),
                  .routing = {count, used, std::vector<float>(count, scale == 0 ? 1 : scale)},
                  .down = decoder.part("ffn_down_exps", inner, int64_t{width} * count),
                  .output = output,
                  .adds = output == hidden_buffer};
  if (decoder.has("ffn_gate_up_exps")) {
    const Project::Part both = decoder.part("ffn_gate_up_exps", width, 2 * stacked);
    experts.gate = regrouped(both, count, {{0, inner}});
    experts.up = regrouped(both, count, {{inner, inner}});
  } else {
    experts.gate = decoder.part("ffn_gate_exps", width, stacked);
    experts.up = decoder.part("ffn_up_exps", width, stacked);
  }
  return {{hidden_buffer, norm, {decoder.part("ffn_gate_inp", width, count)}, Combine::join, experts.scores}, experts};
}

bool has_window(const Source& source, int layer, int usual_period) {
  constexpr std::string_view key = "attention.sliding_window_pattern";
  const int stated = source.of_layer(key, layer, usual_period);
  if (source.is_list(key)) return stated != 0;
  return stated == 0 || layer % stated < stated - 1;
}

}  // namespace ochre
