#version 460
// Reads memory as fast as it comes. Each workgroup adds up its words.
#define ARGUMENTS SumArguments
#include "common.glsl"

void main() {
  PiecesIn pieces = PiecesIn(advanced(arguments.words, group_y(), summed_bytes));
  uvec4 sums = uvec4(0);
  [[unroll]] for (int i = 0; i < summed_bytes / 16 / threads; ++i) sums += pieces.at[i * threads + thread_index()];
  const uint sum = subgroupAdd(sums.x + sums.y + sums.z + sums.w);
  if (subgroupElect()) atomicAdd(Words(arguments.sums).at[group_y()], sum);
}
