// The architectures that differ from llama only in small ways. Biases and experts are used wherever the file has them.
#include "models/architectures.h"
#include "models/layers.h"
#include "models/rotary.h"

namespace ochre {
namespace {

struct Variant {
  Pairing pairing;
  bool head_norms = false;
  float sharpening = 0;
};

Model describe(Source& source, const Variant& variant) {
  const auto rotation = read_rotation(source, {variant.pairing, read_heads(source).head_size});
  Decoder decoder(source);
  decoder.add_layers([&](int layer) {
    Attend attend = read_heads(source, layer);
    attend.rotation = rotation;
    attend.sharpening = variant.sharpening;
    attend.sharpening_period = original_context(source);
    add_attention(decoder, attend, variant.head_norms);
    const Norm norm = decoder.norm("ffn_norm");
    if (!decoder.has("ffn_gate_inp")) return add_feed_forward(decoder, norm, source.count("feed_forward_length"));
    const Mixture mixture = read_mixture(decoder, norm);
    decoder.add(mixture.router);
    decoder.add(mixture.experts);
  });
  return decoder.finish();
}

}  // namespace

Model describe_llama(Source& source) {
  return describe(source, {Pairing::adjacent});
}

Model describe_mistral3(Source& source) {
  return describe(source, {.pairing = Pairing::adjacent,
                           .sharpening = static_cast<float>(source.real("attention.temperature_scale", 0))});
}

Model describe_qwen2(Source& source) {
  return describe(source, {Pairing::halves});
}

Model describe_qwen3(Source& source) {
  return describe(source, {.pairing = Pairing::halves, .head_norms = true});
}

}  // namespace ochre
