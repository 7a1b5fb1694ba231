#pragma once

// What all matrix products share: finding a workgroup's matrix, and the last step.
#include "backends/gpu/arch/arch.h"
#include "backends/gpu/kernels/arguments.h"

namespace ochre::gpu {

constexpr float log2_e = 1.4426950408889634F;

// Field by field: indexing the argument at run time would copy it to scratch memory.
DEVICE MatrixPart either(bool second, const MatrixPart& a, const MatrixPart& b) {
  const MatrixPart x = a;
  const MatrixPart y = b;
  return {second ? y.bands : x.bands, second ? y.bias : x.bias, second ? y.rows : x.rows,
          second ? y.first_output : x.first_output};
}

// Counts runs of `run_rows` rows through the parts. `run` comes back counted within its part.
DEVICE MatrixPart find_part(const Product& product, unsigned run_rows, int& run) {
  const int first_runs = divide_up<unsigned>(product.parts[0].rows, run_rows);
  const int two_runs = first_runs + divide_up<unsigned>(product.parts[1].rows, run_rows);
  const bool past_first = run >= first_runs;
  const bool past_second = run >= two_runs;
  run -= past_second ? two_runs : past_first ? first_runs : 0;
  return either(past_second, either(past_first, product.parts[0], product.parts[1]), product.parts[2]);
}

DEVICE float bias_of(const MatrixPart& part, int row, int matrix) {
  return part.bias != nullptr && row < part.rows ? part.bias[matrix * part.rows + row] : 0.0F;
}

DEVICE bool reads_output(Finish finish) {
  return finish == Finish::add || finish == Finish::gate_stored;
}

DEVICE float sigmoid(float x) {
  return reciprocal(1 + exp2(-log2_e * x));
}

// `other` is the old output, or the second of a gate pair.
DEVICE float finished(const Product& product, float value, float other) {
  if (product.finish == Finish::store) return value;
  if (product.finish == Finish::add) return value + other;
  const Gating gating = product.gating;
  const float held = gating.held(value);
  return held * sigmoid(gating.argument(held)) * gating.lifted(other);
}

}  // namespace ochre::gpu
