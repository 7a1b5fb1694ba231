// Attention with sinks, and a window in every other layer; then experts with biases and a clamped gate.
#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"

namespace ochre {

Model describe_gpt_oss(Source& source) {
  Attend attend = read_heads(source);
  attend.rotation =
      read_rotation(source, {.pairing = Pairing::halves, .head_size = attend.head_size, .rounds_ramp = false});
  Decoder decoder(source);
  decoder.add_layers([&](int layer) {
    attend.window = has_window(source, layer, 2) ? source.count("attention.sliding_window") : 0;
    attend.sinks = source.vector(decoder.path("attn_sinks.weight"), attend.heads);
    add_attention(decoder, attend, false);
    Mixture mixture = read_mixture(decoder, decoder.norm("post_attention_norm"));
    mixture.experts.gating = {.slope = 1.702F, .limit = 7, .lift = 1};
    decoder.add(mixture.router);
    decoder.add(mixture.experts);
  });
  return decoder.finish();
}

}  // namespace ochre
