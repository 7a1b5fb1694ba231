#version 460
// One workgroup for each expert lists the picks that name it. Their order changes no result.
#define ARGUMENTS MemberArguments
#include "common.glsl"

shared int count;

void main() {
  const int expert = group_y();
  if (thread_index() == 0) count = 0;
  barrier();
  for (int i = thread_index(); i < arguments.slots * arguments.used; i += threads) {
    if (PicksIn(arguments.picks).at[i].expert == expert)
      Ints(arguments.members).at[expert * arguments.slots + atomicAdd(count, 1)] = i;
  }
  barrier();
  if (thread_index() == 0) Ints(arguments.counts).at[expert] = count;
}
