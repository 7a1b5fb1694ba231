#pragma once

#include <span>

#include "plan/steps.h"

namespace ochre {

// Keys often have a few large channels, which would leave the rest of their group few codes. So before keys are
// quantised, they and the queries get a Walsh-Hadamard transform in each group, which changes no score. Back ends may
// order a group's results differently. Latent keys are also values, and are left alone.
inline void spread_for_cache(const Attend& attend, std::span<float> head) {
  if (attend.key_type == CacheType::f16 || attend.latent > 0) return;
  for (size_t distance = 1; distance < cache_group; distance *= 2) {
    for (size_t first = 0; first < head.size(); first += 2 * distance) {
      for (size_t at = first; at < first + distance; ++at) {
        const float other = head[at + distance];
        head[at + distance] = head[at] - other;
        head[at] += other;
      }
    }
  }
  for (float& x : head) x *= 1 / std::sqrt(float{cache_group});
}

}  // namespace ochre
