#include "hub/tensors.h"

#include <cmath>

#include "hub/checkpoint.h"

namespace ochre::hub {
namespace {

using Shape = std::vector<int64_t>;
using Index = Recipe::Index;

// Picks `count` in a row from every run of `period`, from `first` on.
Index slice(int64_t period, int64_t first, int64_t count) {
  return [=](int64_t at) { return at / count * period + first + at % count; };
}

// Checkpoints rotate element j with j + h/2. GGUF's llama rotates neighbours, so its queries and keys are reordered.
Index interleaved_halves(int64_t head) {
  return [=](int64_t at) { return at - at % head + at % head / 2 + at % 2 * (head / 2); };
}

// Checkpoints keep the value heads of one key head together; GGUF's qwen35 deals them out in turn. Each head has `size`
// places, and the first `skipped` places are not value heads.
Index dealt_heads(const Configuration::DeltaNet& net, int64_t size, int64_t skipped = 0) {
  return [=](int64_t at) {
    if (at < skipped) return at;
    const int64_t head = (at - skipped) / size;
    const int64_t from = head % net.key_heads * (net.value_heads / net.key_heads) + head / net.key_heads;
    return at + (from - head) * size;
  };
}

class Matcher {
 public:
  Matcher(const Path& folder, Configuration& model)
      : checkpoint_(folder, model.multimodal), model_(model), width_(model.width) {}

  std::vector<Recipe> match() {
    matrix("model.embed_tokens", "token_embd", {width_, model_.vocabulary});
    if (const int64_t each = model_.gemma4.per_layer_width; each > 0) {
      matrix("model.embed_tokens_per_layer", "per_layer_token_embd", {each * model_.layers, model_.vocabulary});
      matrix("model.per_layer_model_projection", "per_layer_model_proj", {width_, each * model_.layers});
      norm("model.per_layer_projection_norm", "per_layer_proj_norm", each);
    }
    for (int64_t index = 0; index < model_.layers; ++index) {
      enter(std::format("model.layers.{}.", index), std::format("blk.{}.", index));
      layer(index, model_.full_attention.empty() || model_.full_attention[index]);
    }
    if (is(Family::hybrid) && checkpoint_.has("mtp.fc.weight")) draft_layer();
    enter("", "");
    norm("model.norm", "output_norm", width_);
    // A multimodal configuration says in two places whether the output is tied, and they often disagree.
    if (!model_.tied || (model_.multimodal && has("lm_head.weight")))
      matrix("lm_head", "output", {width_, model_.vocabulary});

    const std::string past_the_last = std::format("model.layers.{}.", model_.layers);
    const bool has_mtp = is(Family::latent) && has(past_the_last + "eh_proj.weight");  // DeepSeek's is not used
    checkpoint_.drop([&](const std::string& name) {
      const bool copy = name == "lm_head.weight" || name.ends_with("rotary_emb.inv_freq");
      return copy || (has_mtp && name.starts_with(past_the_last));
    });
    checkpoint_.expect_none_left(model_.architecture);
    return std::move(recipes_);
  }

 private:
  bool is(Family family) const { return model_.family == family; }
  bool has(const std::string& name) const { return checkpoint_.has(from_ + name); }
  gguf::Tensor take(const std::string& name, const Shape& shape) { return checkpoint_.take(from_ + name, shape); }
  void enter(std::string from, std::string to) { from_ = std::move(from), to_ = std::move(to); }

  // The reference lasts until the next recipe is added.
  Recipe& add(const std::string& to, const Shape& shape, const gguf::Tensor& source, Index row = {}) {
    return recipes_.emplace_back(Recipe{to_ + to, shape, {source}, std::move(row)});
  }
  Recipe& copy(const std::string& from, const std::string& to, const Shape& shape, Index row = {}) {
    return add(to, shape, take(from, shape), std::move(row));
  }

  void matrix(const std::string& from, const std::string& to, const Shape& shape, const Index& row = {}) {
    copy(from + ".weight", to + ".weight", shape, row);
    if ((is(Family::plain) || is(Family::gpt_oss)) && has(from + ".bias")) {
      copy(from + ".bias", to + ".bias", {shape[1]}, row);
    }
  }

  void norm(const std::string& from, const std::string& to, int64_t size, float gain = 1) {
    Recipe& recipe = copy(from + ".weight", to + ".weight", {size});
    // These families store how far each weight is from 1.
    if (is(Family::hybrid) || is(Family::gemma3)) recipe.value = [gain](float weight) { return (1 + weight) * gain; };
  }

  void layer(int64_t index, bool full) {
    norm("input_layernorm", "attn_norm", width_);
    if (is(Family::latent)) {
      latent_attention();
    } else if (is(Family::hybrid) && !full) {
      delta_net();
    } else {
      attention(index, full);
    }
    const bool usual_name = is(Family::plain) || is(Family::latent);
    norm("post_attention_layernorm", usual_name ? "ffn_norm" : "post_attention_norm", width_);
    if (is(Family::gemma3) || is(Family::gemma4)) {
      norm("pre_feedforward_layernorm", "ffn_norm", width_);
      norm("post_feedforward_layernorm", "post_ffw_norm", width_);
    }
    if (is(Family::gemma4)) return gemma4_feed_forward(index);
    if (is(Family::gpt_oss)) return gpt_oss_experts();
    if (model_.experts.count > 0 && index >= model_.experts.first_layer) return mixture();
    feed_forward("mlp", "", model_.feed_forward);
  }

  void draft_layer() {
    enter("mtp.layers.0.", std::format("blk.{}.", model_.layers));
    layer(model_.layers, true);
    enter("mtp.", to_ + "nextn.");
    matrix("fc", "eh_proj", {2 * width_, width_});
    norm("pre_fc_norm_embedding", "enorm", width_);
    norm("pre_fc_norm_hidden", "hnorm", width_);
    norm("norm", "shared_head_norm", width_);
    model_.set_count("block_count", model_.layers + model_.set_count("nextn_predict_layers", 1));
  }

  void attention(int64_t index, bool full) {
    const Configuration::Gemma4& gemma = model_.gemma4;
    const bool wide = is(Family::gemma4) && full;
    const int64_t head = wide ? gemma.full_head_size : model_.head_size;
    const int64_t queries = model_.heads * head;
    const int64_t keys = (wide ? gemma.full_kv_heads : model_.kv_heads) * head;
    const bool neighbours = model_.architecture == "llama" || model_.architecture == "mistral3";
    const Index order = neighbours ? interleaved_halves(head) : Index{};
    // A layer that shares another's cache needs no keys of its own, though some checkpoints carry them.
    const bool own_keys = !is(Family::gemma4) || index < gemma.first_shared_layer || has("self_attn.k_proj.weight");

    const int64_t gates = is(Family::hybrid) ? queries : 0;
    matrix("self_attn.q_proj", "attn_q", {width_, queries + gates}, order);
    if (own_keys) matrix("self_attn.k_proj", "attn_k", {width_, keys}, order);
    if (own_keys && !(wide && gemma.keys_as_values)) matrix("self_attn.v_proj", "attn_v", {width_, keys});
    if (model_.architecture.starts_with("qwen3") || model_.architecture.starts_with("gemma")) {
      norm("self_attn.q_norm", "attn_q_norm", head, model_.query_gain);
      if (own_keys) norm("self_attn.k_norm", "attn_k_norm", head);
    }
    matrix("self_attn.o_proj", "attn_output", {queries, width_});
    if (is(Family::gpt_oss)) copy("self_attn.sinks", "attn_sinks.weight", {model_.heads});
  }

  void latent_attention() {
    const auto [query_rank, rank, rotated, value] = model_.latent;
    const int64_t heads = model_.heads;
    if (query_rank > 0) {
      matrix("self_attn.q_a_proj", "attn_q_a", {width_, query_rank});
      norm("self_attn.q_a_layernorm", "attn_q_a_norm", query_rank);
      matrix("self_attn.q_b_proj", "attn_q_b", {query_rank, heads * model_.head_size});
    } else {
      matrix("self_attn.q_proj", "attn_q", {width_, heads * model_.head_size});
    }
    matrix("self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa", {width_, rank + rotated});
    norm("self_attn.kv_a_layernorm", "attn_kv_a_norm", rank);
    // The keys' half is transposed, since it is applied to the queries instead of to the cache.
    const int64_t key = model_.head_size - rotated;
    const gguf::Tensor both = take("self_attn.kv_b_proj.weight", {rank, heads * (key + value)});
    add("attn_k_b.weight", {key, rank, heads}, both, slice(key + value, 0, key)).transposed = true;
    add("attn_v_b.weight", {rank, value, heads}, both, slice(key + value, key, value));
    matrix("self_attn.o_proj", "attn_output", {heads * value, width_});
  }

  void delta_net() {
    const Configuration::DeltaNet& net = model_.delta;
    const int64_t size = net.head_size;
    const int64_t keys = net.key_heads * size;
    const int64_t values = net.value_heads * size;
    const int64_t channels = 2 * keys + values;
    const bool next = model_.architecture == "qwen3next";
    const auto order = [&](int64_t places, int64_t skip = 0) {
      return next ? Index{} : dealt_heads(net, places, skip);
    };
    if (next) {
      // One matrix holds, for each key head: its query, its key, its values, and their gates.
      const gguf::Tensor all = take("linear_attn.in_proj_qkvz.weight", {width_, channels + values});
      const int64_t own = values / net.key_heads;
      const int64_t period = 2 * size + 2 * own;
      add("attn_qkv.weight", {width_, channels}, all, [=](int64_t at) {
        return at < 2 * keys ? slice(period, at / keys * size, size)(at % keys)
                             : slice(period, 2 * size, own)(at - 2 * keys);
      });
      add("attn_gate.weight", {width_, values}, all, slice(period, 2 * size + own, own));
      matrix("linear_attn.in_proj_ba", "ssm_ba", {width_, 2 * net.value_heads});
    } else {
      matrix("linear_attn.in_proj_qkv", "attn_qkv", {width_, channels}, order(size, 2 * keys));
      matrix("linear_attn.in_proj_z", "attn_gate", {width_, values}, order(size));
      matrix("linear_attn.in_proj_a", "ssm_alpha", {width_, net.value_heads}, order(1));
      matrix("linear_attn.in_proj_b", "ssm_beta", {width_, net.value_heads}, order(1));
    }
    add("ssm_conv1d.weight", {net.taps, channels}, take("linear_attn.conv1d.weight", {net.taps, 1, channels}),
        order(size, 2 * keys));
    copy("linear_attn.A_log", "ssm_a", {net.value_heads}, order(1)).value = [](float x) { return -std::exp(x); };
    copy("linear_attn.dt_bias", "ssm_dt.bias", {net.value_heads}, order(1));
    copy("linear_attn.norm.weight", "ssm_norm.weight", {size});
    copy("linear_attn.out_proj.weight", "ssm_out.weight", {values, width_}).column = order(size);
  }

  void feed_forward(const std::string& from, const std::string& suffix, int64_t hidden) {
    matrix(from + ".gate_proj", "ffn_gate" + suffix, {width_, hidden});
    matrix(from + ".up_proj", "ffn_up" + suffix, {width_, hidden});
    matrix(from + ".down_proj", "ffn_down" + suffix, {hidden, width_});
  }

  // They come as three tensors each, or as two for them all.
  void experts(const std::string& from) {
    const int64_t count = model_.experts.count;
    const int64_t hidden = model_.experts.width;
    const std::string suffix = has(from + "gate_up_proj.weight") ? ".weight" : "";
    if (!has(from + "gate_up_proj" + suffix)) {
      for (const auto& [part, mixtral_name] :
           {std::pair<std::string, std::string>("gate", "w1"), {"up", "w3"}, {"down", "w2"}}) {
        const std::string name = has(std::format("{}0.{}.weight", from, mixtral_name)) ? mixtral_name : part + "_proj";
        const Shape each = part == "down" ? Shape{hidden, width_} : Shape{width_, hidden};
        Recipe stack{std::format("{}ffn_{}_exps.weight", to_, part), {each[0], each[1], count}};
        for (int64_t expert = 0; expert < count; ++expert) {
          stack.sources.push_back(take(std::format("{}{}.{}.weight", from, expert, name), each));
        }
        recipes_.push_back(std::move(stack));
      }
      return;
    }
    const gguf::Tensor both = take(from + "gate_up_proj" + suffix, {width_, 2 * hidden, count});
    if (is(Family::gemma4)) {
      add("ffn_gate_up_exps.weight", both.shape, both);
    } else {
      add("ffn_gate_exps.weight", {width_, hidden, count}, both, slice(2 * hidden, 0, hidden));
      add("ffn_up_exps.weight", {width_, hidden, count}, both, slice(2 * hidden, hidden, hidden));
    }
    copy(from + "down_proj" + suffix, "ffn_down_exps.weight", {hidden, width_, count});
  }

  void mixture() {
    const std::string module = has("block_sparse_moe.gate.weight") ? "block_sparse_moe" : "mlp";
    matrix(module + ".gate", "ffn_gate_inp", {width_, model_.experts.count});
    experts(module + ".experts.");
    if (is(Family::hybrid)) {
      feed_forward("mlp.shared_expert", "_shexp", model_.experts.shared_width);
      matrix("mlp.shared_expert_gate", "ffn_gate_inp_shexp", {width_, 1});
    } else if (is(Family::latent)) {
      feed_forward("mlp.shared_experts", "_shexp", model_.experts.shared_width);
      if (model_.experts.biased) copy("mlp.gate.e_score_correction_bias", "exp_probs_b.bias", {model_.experts.count});
    }
  }

  void gemma4_feed_forward(int64_t index) {
    const Configuration::Gemma4& gemma = model_.gemma4;
    feed_forward("mlp", "", index < gemma.first_shared_layer ? model_.feed_forward : gemma.shared_feed_forward);
    if (const int64_t count = model_.experts.count; count > 0) {
      matrix("router.proj", "ffn_gate_inp", {width_, count});
      copy("router.scale", "ffn_gate_inp.scale", {width_});
      copy("router.per_expert_scale", "ffn_down_exps.scale", {count});
      experts("experts.");
      norm("pre_feedforward_layernorm_2", "pre_ffw_norm_2", width_);
      norm("post_feedforward_layernorm_1", "post_ffw_norm_1", width_);
      norm("post_feedforward_layernorm_2", "post_ffw_norm_2", width_);
    }
    if (gemma.per_layer_width > 0) {
      matrix("per_layer_input_gate", "inp_gate", {width_, gemma.per_layer_width});
      matrix("per_layer_projection", "proj", {gemma.per_layer_width, width_});
      norm("post_per_layer_input_norm", "post_norm", width_);
    }
    copy("layer_scalar", "layer_output_scale.weight", {1});
  }

  void gpt_oss_experts() {
    matrix("mlp.router", "ffn_gate_inp", {width_, model_.experts.count});
    alternating("mlp.experts.gate_up_proj", {"ffn_gate_exps", "ffn_up_exps"}, width_, model_.experts.width);
    alternating("mlp.experts.down_proj", {"ffn_down_exps"}, model_.experts.width, width_);
  }

  // The outputs of these `parts` take turns in one tensor. It is MXFP4, or else floats with inputs for rows.
  void alternating(const std::string& from, const std::vector<std::string>& parts, int64_t inputs, int64_t outputs) {
    const int64_t count = model_.experts.count;
    const int64_t all = outputs * std::ssize(parts);
    const bool packed = has(from + "_blocks") && inputs % 32 == 0;
    const gguf::Tensor source = packed ? checkpoint_.take(from_ + from + "_blocks", {16, inputs / 32, all, count}, true)
                                       : take(from, {all, inputs, count});
    std::optional<gguf::Tensor> exponents;
    if (packed) exponents = checkpoint_.take(from_ + from + "_scales", {inputs / 32, all, count}, true);
    const gguf::Tensor bias = take(from + "_bias", {all, count});
    for (int64_t part = 0; part < std::ssize(parts); ++part) {
      const Index turn = slice(std::ssize(parts), part, 1);
      Recipe& recipe = add(parts[part] + ".weight", {inputs, outputs, count}, source);
      (packed ? recipe.row : recipe.column) = turn;
      recipe.transposed = !packed;
      recipe.exponents = exponents;
      add(parts[part] + ".bias", {outputs, count}, bias).column = turn;
    }
  }

  Checkpoint checkpoint_;
  Configuration& model_;
  int64_t width_;
  std::string from_, to_;  // the current layer's prefixes
  std::vector<Recipe> recipes_;
};

}  // namespace

std::vector<Recipe> match_tensors(const Path& folder, Configuration& model) {
  return Matcher(folder, model).match();
}

}  // namespace ochre::hub
