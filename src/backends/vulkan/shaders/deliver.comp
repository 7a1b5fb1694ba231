#version 460
// Copies logits to the host, and marks the slots that have one that is not finite. The grid is tokens by slots.
#define ARGUMENTS DeliverArguments
#include "common.glsl"

void main() {
  const int token = group_x() * threads + thread_index();
  if (token >= arguments.vocabulary) return;
  const int at = group_y() * arguments.vocabulary + token;
  const float logit = Floats(arguments.from).at[at];
  Floats(arguments.to).at[at] = logit;
  if (!is_finite(logit)) Ints(arguments.faults).at[group_y()] = 1;
}
