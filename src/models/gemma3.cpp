// Most layers see only a window, and each half of a layer has a norm after it as well as before.
#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"

namespace ochre {

Model describe_gemma3(Source& source) {
  Decoder decoder(source, true);
  Attend whole = read_heads(source);
  // Files do not hold the scale. Only the 27B, with its 62 layers, takes it from the width and not from the head.
  if (decoder.layers == 62)
    whole.scale = std::sqrt(static_cast<float>(whole.heads) / static_cast<float>(decoder.width));
  Attend local = whole;
  whole.rotation = read_rotation(source, {Pairing::halves, whole.head_size});
  local.rotation = read_local_rotation(source, local.head_size);
  local.window = source.count_or_zero("attention.sliding_window");
  const BufferId result = decoder.buffer("result", decoder.width);
  const auto add_layer = [&](int layer) {
    add_attention(decoder, local.window > 0 && has_window(source, layer, 6) ? local : whole, true, result);
    decoder.blend(result, decoder.norm("post_attention_norm"), hidden_buffer, true);
    add_feed_forward(decoder, decoder.norm("ffn_norm"), source.count("feed_forward_length"), result, gelu_gating);
    decoder.blend(result, decoder.norm("post_ffw_norm"), hidden_buffer, true);
  };
  decoder.add_layers(add_layer, static_cast<float>(source.real("final_logit_softcapping", 0)));
  return decoder.finish();
}

}  // namespace ochre
