#pragma once

#include <string>

#include "models/random_outline.h"

// The parts that random models' layers are made of. Each adds its tensors.
namespace ochre::random_parts {

struct Attention {
  bool biases = false;
  bool head_norms = false;
  bool gated = false;
};

void attention(Outline& model, Attention features);
void latent_attention(Outline& model);
// Qwen3-Next joins the projections for beta and alpha.
void delta_net(Outline& model, bool joined);
void feed_forward(Outline& model, int width, const std::string& suffix = "");
// The router and the routed experts. `joined` puts their gate and up matrices in one tensor.
void experts(Outline& model, bool joined);

// Keys that a file needs even if it is too short to have such a layer.
void delta_keys(Outline& model);
void expert_keys(Outline& model);
void yarn(Outline& model);

}  // namespace ochre::random_parts
