// Preparing activations for a decode product. A staged block is ten pieces: eight of codes, the scales, and the sums.
const int staged_pieces = 10;

struct Quantised {
  uint codes;  // this lane's four
  float scale;
  int sum;  // of the group's codes
};

// A team calls these two with the 32 columns of one group. Columns past the width pass zero.
Quantised quantise(vec4 values) {
  const float least_magnitude = 1e-30;  // keeps the inverse finite
  const float largest = uintBitsToFloat(max(team_max(largest_magnitude(values)), floatBitsToUint(least_magnitude)));
  precise vec4 steps = values * (127 / largest);
  precise float scale = largest * (1.0 / 127);
  const ivec4 codes = ivec4(roundEven(steps));
  const uvec4 bytes = (uvec4(codes) & 0xFFu) << uvec4(0, 8, 16, 24);
  return Quantised(bytes.x | bytes.y | bytes.z | bytes.w, scale, team_sum(codes.x + codes.y + codes.z + codes.w));
}

void stage(StagedRows staged, int slot, int column, vec4 values, vec4 weights) {
  precise vec4 weighted = values * weights;
  const float squares = team_sum(squares_of(values));
  const Quantised group = quantise(weighted);
  const int block = slot * divide_up(staged.norm.width, block_weights) + over(column, block_weights);
  const int quad = modulo(column, block_weights) >> 2;
  const int first_word = block * 4 * staged_pieces;
  Words(staged.blocks).at[first_word + quad] = group.codes;
  Fours(staged.values).at[32 * block + quad] = weighted;
  if ((quad & 7) != 0) return;
  Floats(staged.blocks).at[first_word + 32 + (quad >> 3)] = group.scale;
  Floats(staged.blocks).at[first_word + 36 + (quad >> 3)] = group.sum;
  Floats(staged.squares).at[4 * block + (quad >> 3)] = squares;
}

void stage_if_wanted(StagedRows staged, int slot, int column, vec4 values) {
  if (staged.blocks != 0 && (column & ~31) < staged.norm.width)
    stage(staged, slot, column, values, weights_of(staged.norm, column));
}

// One over the slot's root mean square, or 1 with no norm. A team calls it together.
float norm_factor(StagedRows staged, int slot) {
  if (staged.norm.weights == 0) return 1;
  const int blocks = divide_up(staged.norm.width, block_weights);
  precise float total = 0;
  for (int first = 0; first < blocks; first += 32) {
    [[unroll]] for (int i = 0; i < 4; ++i) {
      const int block = first + 8 * i + (thread_index() & 7);
      const float squares = sum_of(FoursIn(staged.squares).at[slot * blocks + min(block, blocks - 1)]);
      total += block < blocks ? squares : 0;
    }
  }
  return inverse_root(staged.norm, team_sum(total));
}
