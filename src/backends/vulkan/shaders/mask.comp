#version 460
// The grid is tokens by slots. A logit that is not finite stays, for the sampler to find.
#define ARGUMENTS SampleArguments
#include "common.glsl"
#include "choice.glsl"

void main() {
  const int token = group_x() * threads + thread_index();
  if (ChoicesIn(arguments.choices).at[group_y()].is_masked == 0 || token >= arguments.vocabulary) return;
  const uint word = WordsIn(arguments.masks).at[group_y() * divide_up(arguments.vocabulary, 32) + (token >> 5)];
  const int at = group_y() * arguments.vocabulary + token;
  if ((word >> (token & 31) & 1) == 0 && is_finite(Floats(arguments.logits).at[at]))
    Floats(arguments.logits).at[at] = MASKED_LOGIT;
}
