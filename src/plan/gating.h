#pragma once

// Freestanding: GPU kernels include this too.
namespace ochre {

// How a gate g acts on a value u. With g held below `limit`, and u within it on both sides, the result is
//   g * sigmoid(slope * g + cubic * g^3) * (u + lift)
// The default is SiLU.
struct Gating {
  float slope = 1;
  float cubic = 0;
  float limit = __builtin_inff();
  float lift = 0;

  // A NaN passes through both.
  constexpr float held(float gate) const { return gate > limit ? limit : gate; }
  constexpr float lifted(float value) const { return (value < -limit ? -limit : held(value)) + lift; }
  constexpr float argument(float held_gate) const { return held_gate * (slope + cubic * held_gate * held_gate); }
};

// GELU in its tanh form.
constexpr Gating gelu_gating{.slope = 1.5957691216F, .cubic = 0.0713548163F};

}  // namespace ochre
