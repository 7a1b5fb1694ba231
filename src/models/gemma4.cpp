// Like gemma3, with wider heads in the layers that see everything. Some sizes add experts beside the plain network, an
// embedding for each layer, and last layers that read earlier ones' caches.
#include <numbers>

#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"

namespace ochre {
namespace {

class Gemma4 {
 public:
  explicit Gemma4(Source& source)
      : source_(source),
        decoder_(source, true),
        result_(decoder_.buffer("result", decoder_.width)),
        own_width_(source.count_or_zero("embedding_length_per_layer_input")),
        keeping_layers_(decoder_.layers - source.count_or_zero("attention.shared_kv_layers")) {}

  Model build() {
    if (own_width_ > 0) add_layer_embeddings();
    for (int layer = keeping_layers_; layer < decoder_.layers; ++layer) decoder_.tie_from(lender_of(layer));
    decoder_.add_layers([&](int layer) { add_layer(layer); },
                        static_cast<float>(source_.real("final_logit_softcapping", 0)));
    return decoder_.finish();
  }

 private:
  bool is_local(int layer) const { return has_window(source_, layer, 6); }

  // The last layer of the same kind that has a cache.
  int lender_of(int layer) const {
    for (int lender = keeping_layers_ - 1; lender >= 0; --lender) {
      if (is_local(lender) == is_local(layer)) return lender;
    }
    source_.refuse("its layer {} has no earlier layer whose cache it could share; convert the model again", layer);
  }

  void add_layer_embeddings() {
    const int64_t all = int64_t{own_width_} * decoder_.layers;
    Project::Part projection = decoder_.part("per_layer_model_proj", decoder_.width, all);
    own_inputs_ = decoder_.buffer("layer inputs", static_cast<int>(all));
    const BufferId projected = decoder_.buffer("projected", static_cast<int>(all));
    // The projection is divided by the root of the width before its norm, which comes to a larger epsilon.
    Norm norm = decoder_.norm("per_layer_proj_norm", own_width_);
    norm.epsilon *= static_cast<float>(decoder_.width);
    decoder_.add(Embed{source_.matrix("per_layer_token_embd.weight", all, decoder_.vocabulary()),
                       std::sqrt(static_cast<float>(own_width_)), own_inputs_});
    decoder_.add(Project{hidden_buffer, {}, {std::move(projection)}, Combine::join, projected});
    decoder_.add(Blend{{projected, 0, own_width_},
                       {own_inputs_, 0, own_width_},
                       own_width_,
                       norm,
                       true,
                       1 / std::numbers::sqrt2_v<float>,
                       decoder_.layers});
    decoder_.tie_from(-1);
  }

  Attend read_attend(int layer) {
    const bool local = is_local(layer);
    // A borrower has its lender's shape.
    const int keeper = layer < keeping_layers_ ? layer : lender_of(layer);
    Attend attend = read_heads(source_, keeper, local ? "_swa" : "");
    std::shared_ptr<const Rotation>& rotation = rotations_[local];
    if (!rotation) {
      rotation = local ? read_local_rotation(source_, attend.head_size)
                       : read_rotation(source_, {Pairing::halves, attend.head_size});
    }
    attend.rotation = rotation;
    attend.scale = 1;
    attend.value_norm = {std::vector<float>(attend.head_size, 1), decoder_.epsilon};
    attend.window = local ? source_.count("attention.sliding_window") : 0;
    attend.borrows = layer - keeper;
    for (const char* unused : {"attn_k.weight", "attn_v.weight", "attn_k_norm.weight"}) {
      if (attend.borrows > 0) source_.pass_over(decoder_.path(unused));
    }
    return attend;
  }

  // Returns the sum of the plain network's result and the experts', each under a norm.
  BufferId add_experts() {
    const int width = decoder_.width;
    const BufferId mixed = decoder_.buffer("mixed", width);
    const BufferId both = decoder_.buffer("both", width);
    std::vector<float> router_scale = source_.own_scale(decoder_.path("ffn_gate_inp.scale"), width);
    for (float& weight : router_scale) weight /= std::sqrt(static_cast<float>(width));
    std::vector<float> expert_scales;
    if (const std::string name = decoder_.path("ffn_down_exps.scale"); source_.has(name)) {
      expert_scales = source_.own_scale(name, source_.count("expert_count"));
    }
    Mixture mixture = read_mixture(decoder_, decoder_.norm("pre_ffw_norm_2"), mixed);
    mixture.router.norm.weights = router_scale;
    mixture.experts.gating = gelu_gating;
    if (!expert_scales.empty()) mixture.experts.routing.scales = expert_scales;
    decoder_.blend(result_, decoder_.norm("post_ffw_norm_1"), both, false);
    decoder_.add(mixture.router);
    decoder_.add(mixture.experts);
    decoder_.blend(mixed, decoder_.norm("post_ffw_norm_2"), both, true);
    return both;
  }

  void add_own_input(int layer) {
    const BufferId own = decoder_.buffer("layer input", own_width_);
    decoder_.add(Blend{{own_inputs_, layer * own_width_}, {own}, own_width_});
    decoder_.add(Project{
        hidden_buffer, {}, {decoder_.part("inp_gate", decoder_.width, own_width_)}, Combine::gate, own, gelu_gating});
    decoder_.add(Project{own, {}, {decoder_.part("proj", own_width_, decoder_.width)}, Combine::join, result_});
  }

  void add_layer(int layer) {
    add_attention(decoder_, read_attend(layer), true, result_);
    decoder_.blend(result_, decoder_.norm("post_attention_norm"), hidden_buffer, true);
    const int inner = source_.count_of_layer("feed_forward_length", layer);
    add_feed_forward(decoder_, decoder_.norm("ffn_norm"), inner, result_, gelu_gating);
    BufferId last = decoder_.has("ffn_gate_inp") ? add_experts() : result_;
    if (own_width_ > 0) {
      decoder_.blend(last, decoder_.norm("post_ffw_norm"), hidden_buffer, true);
      add_own_input(layer);
      last = result_;
    }
    const float scale =
        decoder_.has("layer_output_scale") ? source_.vector(decoder_.path("layer_output_scale.weight"), 1)[0] : 1;
    decoder_.blend(last, decoder_.norm(own_width_ > 0 ? "post_norm" : "post_ffw_norm"), hidden_buffer, true, scale);
  }

  Source& source_;
  Decoder decoder_;
  BufferId result_;
  int own_width_;  // of each layer's own input; zero if there is none
  int keeping_layers_;
  BufferId own_inputs_ = no_buffer;
  std::shared_ptr<const Rotation> rotations_[2];  // by whether the layer is local
};

}  // namespace

Model describe_gemma4(Source& source) {
  return Gemma4(source).build();
}

}  // namespace ochre
