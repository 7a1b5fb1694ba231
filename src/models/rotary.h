#pragma once

#include "models/source.h"
#include "plan/rotation.h"

namespace ochre {

struct RotaryStyle {
  Pairing pairing;
  int head_size;
  bool grows = true;        // YaRN lengthens the pairs
  bool rounds_ramp = true;  // YaRN's ramp starts and ends at whole pairs
};

// The `rope.*` keys and the `rope_freqs` tensor, with linear or YaRN scaling folded into the frequencies.
std::shared_ptr<const Rotation> read_rotation(Source& source, const RotaryStyle& style);
// For Gemma's layers with a window, which have a base of their own and no scaling.
std::shared_ptr<const Rotation> read_local_rotation(const Source& source, int head_size);

double scaling_factor(const Source& source);
int original_context(const Source& source);

}  // namespace ochre
