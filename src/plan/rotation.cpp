#include "plan/rotation.h"

#include <cmath>

namespace ochre {

void Rotation::factors(int position, std::span<float> into) const {
  for (int pair = 0; pair < pairs(); ++pair) {
    const double angle = position * frequencies[pair];
    into[2 * pair] = static_cast<float>(magnitude * std::cos(angle));
    into[2 * pair + 1] = static_cast<float>(magnitude * std::sin(angle));
  }
}

void Rotation::apply(std::span<const float> factors, std::span<float> head) const {
  const bool adjacent = pairing == Pairing::adjacent;
  for (int pair = 0; pair < pairs(); ++pair) {
    float& first = head[adjacent ? 2 * pair : pair];
    float& second = head[adjacent ? 2 * pair + 1 : pair + pairs()];
    const float cos = factors[2 * pair];
    const float sin = factors[2 * pair + 1];
    const float turned = first * cos - second * sin;
    second = first * sin + second * cos;
    first = turned;
  }
}

}  // namespace ochre
