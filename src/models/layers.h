#pragma once

// The halves of a layer that several architectures share. Each reads the hidden buffer under a norm. It adds its result
// to the hidden buffer, or writes it to any other `output`.
#include "models/decoder.h"

namespace ochre {

// The shape that the `attention.*` keys give a layer, with no rotation yet. `suffix` picks other head sizes.
Attend read_heads(const Source& source, int layer = 0, std::string_view suffix = "");
int read_head_count(const Source& source);

// Fills in `attend`'s buffers, and its head norms if `head_norms` is set.
void add_attention(Decoder& decoder, Attend attend, bool head_norms, BufferId output = hidden_buffer);

// The two steps of a gated network, whose matrices are ffn_gate, ffn_up and ffn_down with the suffix.
struct FeedForward {
  Project widen;
  Project narrow;
};
FeedForward read_feed_forward(Decoder& decoder, const Norm& norm, int inner, BufferId output = hidden_buffer,
                              const std::string& suffix = "");
void add_feed_forward(Decoder& decoder, const Norm& norm, int inner, BufferId output = hidden_buffer,
                      const Gating& gating = {});

// A router and its experts, with a normalised softmax and SiLU.
struct Mixture {
  Project router;
  Experts experts;
};
Mixture read_mixture(Decoder& decoder, const Norm& norm, BufferId output = hidden_buffer);

// Whether each layer but the last of every `attention.sliding_window_pattern` has a window, or what that array says.
bool has_window(const Source& source, int layer, int usual_period);

}  // namespace ochre
