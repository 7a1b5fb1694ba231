#pragma once

// One value head of a delta net. Its state is the matrix [panel of values][key][value in the panel], so that nothing is
// summed across a vector, and then the last inputs [age][query, key and value].
#include "backends/cpu/kernels/activations.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

inline void convolve(const float* input, const float* taps, int size, float* last, float* into) {
  for (int at = 0; at < size; at += lanes) {
    Floats first, second, third, fourth;
    hn::LoadInterleaved4(f32, taps + at * DeltaNet::tap_count, first, second, third, fourth);
    const Floats seen[] = {hn::LoadU(f32, last + at), hn::LoadU(f32, last + 3 * size + at),
                           hn::LoadU(f32, last + 6 * size + at), hn::LoadU(f32, input + at)};
    for (int age = 0; age < 3; ++age) hn::StoreU(seen[age + 1], f32, last + age * 3 * size + at);
    const Floats sum =
        hn::MulAdd(fourth, seen[3], hn::MulAdd(third, seen[2], hn::MulAdd(second, seen[1], first * seen[0])));
    hn::Store(gated({}, sum, hn::Set(f32, 1)), f32, into + at);
  }
}

inline void scale_to_length(float* head, int size, float length) {
  Floats squares = hn::Zero(f32);
  for (int at = 0; at < size; at += lanes)
    squares = hn::MulAdd(hn::Load(f32, head + at), hn::Load(f32, head + at), squares);
  const Floats factor = hn::Set(f32, length / std::sqrt(hn::ReduceSum(f32, squares) + DeltaNet::length_epsilon));
  for (int at = 0; at < size; at += lanes) hn::Store(hn::Load(f32, head + at) * factor, f32, head + at);
}

inline void advance_head(const DeltaNet& net, int head, const float* input, float* state, float* output) {
  constexpr int vectors = 2;  // in a panel
  constexpr int ways = 4;     // running sums for each
  const int size = net.size;
  alignas(64) float mixed[3][DeltaNet::largest_size];
  const int heads[] = {net.key_head(head), net.key_heads + net.key_head(head), 2 * net.key_heads + head};
  for (int i = 0; i < 3; ++i) {
    convolve(input + heads[i] * size, &net.taps[heads[i] * size * DeltaNet::tap_count], size, state + (size + i) * size,
             mixed[i]);
  }
  auto& [query, key, value] = mixed;
  scale_to_length(query, size, 1 / std::sqrt(static_cast<float>(size)));
  scale_to_length(key, size, 1);
  const Floats strength = hn::Set(f32, logistic(input[net.first_strength() + head]));
  const Floats fade = hn::Set(f32, net.fade(head, input[net.first_strength() + net.value_heads + head]));

  for (int first = 0; first < size; first += vectors * lanes) {
    // Sums term(line, key index, vector) over the keys.
    const auto sum_over_keys = [&](Floats(&totals)[vectors], auto term) HWY_ATTR {
      Floats sums[ways][vectors];
      for (auto& way : sums) way[0] = way[1] = hn::Zero(f32);
      for (int at = 0; at < size; at += ways) {
#pragma GCC unroll 64
        for (int i = 0; i < ways * vectors; ++i) {
          Floats& sum = sums[i / vectors][i % vectors];
          sum = term(state + first * size + (at * vectors + i) * lanes, at + i / vectors, i % vectors, sum);
        }
      }
      for (int i = 0; i < vectors; ++i) totals[i] = (sums[0][i] + sums[1][i]) + (sums[2][i] + sums[3][i]);
    };
    Floats changes[vectors];
    sum_over_keys(changes, [&](const float* line, int at, int, Floats sum)
                               HWY_ATTR { return hn::MulAdd(hn::LoadU(f32, line), hn::Set(f32, key[at]), sum); });
    for (int i = 0; i < vectors; ++i)
      changes[i] = strength * (hn::Load(f32, value + first + i * lanes) - fade * changes[i]);
    Floats results[vectors];
    sum_over_keys(results, [&](float* line, int at, int vector, Floats sum) HWY_ATTR {
      const Floats updated = hn::MulAdd(changes[vector], hn::Set(f32, key[at]), hn::LoadU(f32, line) * fade);
      hn::StoreU(updated, f32, line);
      return hn::MulAdd(updated, hn::Set(f32, query[at]), sum);
    });
    for (int i = 0; i < vectors; ++i) hn::Store(results[i], f32, value + first + i * lanes);
  }
  const NormedRow normed(value, size, net.norm);
  const float* gates = input + net.channels() + head * size;
  for (int at = 0; at < size; at += lanes) {
    hn::StoreU(gated({}, hn::LoadU(f32, gates + at), normed.load(at)), f32, output + head * size + at);
  }
}

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
