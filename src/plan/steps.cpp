#include "plan/steps.h"

namespace ochre {

void Norm::apply(std::span<float> x) const {
  if (weights.empty()) return;
  double squares = 0;
  for (const double value : x) squares += value * value;
  const auto scale = static_cast<float>(1 / std::sqrt(squares / x.size() + epsilon));
  for (size_t i = 0; i < x.size(); ++i) x[i] *= scale * weights[i];
}

int Attend::input_width() const {
  return first_query() + (heads + (borrows > 0 ? 0 : latent > 0 ? kv_heads : 2 * kv_heads)) * head_size;
}

int Attend::bytes_per_position() const {
  if (borrows > 0) return 0;
  return kv_heads * (cached_bytes(key_type, head_size) + (latent > 0 ? 0 : cached_bytes(value_type, head_size)));
}

float Attend::scale_at(int position) const {
  const int periods = position / sharpening_period;
  return sharpening == 0 ? scale : scale * (1 + sharpening * std::log1p(static_cast<float>(periods)));
}

float DeltaNet::fade(int value_head, float decay) const {
  const float x = decay + decay_biases[value_head];
  return std::exp(decay_rates[value_head] * (x > 20 ? x : std::log1p(std::exp(x))));
}

const Norm& Score::input_norm() const {
  static const Norm none;
  return input == hidden_buffer ? norm : none;
}

Uses uses_of(const Step& step) {
  const auto project = [](const Project& each) {
    Uses uses{{each.input}, each.output, {}, {&each.norm.weights}};
    const bool gates_output = each.combine == Combine::gate && each.parts.size() == 1;
    if (each.combine == Combine::residual || gates_output || each.first_output > 0) uses.inputs.push_back(each.output);
    for (const Project::Part& part : each.parts) {
      uses.matrices.push_back(part.matrix);
      uses.vectors.push_back(&part.bias);
    }
    return uses;
  };
  const auto experts = [](const Experts& each) {
    Uses uses{{each.input, each.scores},
              each.output,
              {each.gate.matrix, each.up.matrix, each.down.matrix},
              {&each.norm.weights, &each.routing.biases, &each.routing.scales, &each.gate.bias, &each.up.bias,
               &each.down.bias}};
    if (each.down_hadamard) uses.vectors.push_back(&each.down_hadamard->signs);
    if (each.adds) uses.inputs.push_back(each.output);
    if (each.shared != no_buffer) uses.inputs.push_back(each.shared);
    return uses;
  };
  return std::visit(
      Overloaded{
          [](const Embed& each) { return Uses{{}, each.output, {each.table}}; }, project,
          [](const ProjectHeads& each) {
            return Uses{{each.from.buffer, each.to.buffer}, each.to.buffer, {each.stack}};
          },
          [](const Blend& each) {
            return Uses{{each.from.buffer, each.to.buffer}, each.to.buffer, {}, {&each.norm.weights}};
          },
          [](const Hadamard& each) { return Uses{{each.input}, each.output, {}, {&each.norm.weights, &each.signs}}; },
          [](const Attend& each) {
            return Uses{{each.input},
                        each.output,
                        {},
                        {&each.query_norm.weights, &each.key_norm.weights, &each.value_norm.weights, &each.sinks}};
          },
          [](const DeltaNet& each) {
            return Uses{
                {each.input}, each.output, {}, {&each.taps, &each.decay_rates, &each.decay_biases, &each.norm.weights}};
          },
          experts,
          [](const Score& each) {
            return Uses{{hidden_buffer, each.input}, no_buffer, {each.matrix}, {&each.norm.weights, &each.bias}};
          }},
      step);
}

}  // namespace ochre
