#version 460
// The first dispatch of attention: head norms, rotation, and the write to the cache. The grid is query, key and value
// heads by slots, and a thread has four dimensions.
#define ARGUMENTS RotateArguments
#include "common.glsl"
#include "cache.glsl"
#include "workgroup.glsl"

shared float weighted[4 * threads];

// Past the rotated pairs, an element stands still.
float turned(int at, int position) {
  const int pairs = arguments.pairs;
  if (at >= 2 * pairs) return weighted[at];
  const bool is_adjacent = arguments.is_adjacent != 0;
  const bool is_second = is_adjacent ? (at & 1) == 1 : at >= pairs;
  const int pair = is_adjacent ? at >> 1 : is_second ? at - pairs : at;
  const int partner = is_adjacent ? at ^ 1 : is_second ? pair : at + pairs;
  const vec2 turn = FloatPairsIn(arguments.factors).at[position * pairs + pair];
  return weighted[at] * turn.x + weighted[partner] * (is_second ? turn.y : -turn.y);
}

// The transform of plan/spreading.h.
vec4 spread(vec4 four) {
  four = four.xxzz + four.yyww * vec4(1, -1, 1, -1);
  four = four.xyxy + four.zwzw * vec4(1, 1, -1, -1);
  [[unroll]] for (uint gap = 1; gap < 8; gap *= 2)
    four = subgroupShuffleXor(four, gap) + ((thread_index() & gap) != 0 ? -four : four);
  return four * inversesqrt(32.0);
}

uvec2 held_halves(vec4 four) {
  four = within(four, 65504);
  return uvec2(pack_halves(four.xy), pack_halves(four.zw));
}

// The rounding is that of plan/cache_type.h.
void store(Address plane, int bits, int key, vec4 four) {
  const int quad = thread_index();
  const int at = 2 * ((quad >> 1) * page_keys + key) + (quad & 1);
  if (bits == 16) {
    WordPairs(plane).at[at] = held_halves(four);
    return;
  }
  const uvec4 ranks = floatBitsToUint(four) << 1 | floatBitsToUint(four) >> 31;
  const uint rank = team_max(max(max(ranks.x, ranks.y), max(ranks.z, ranks.w)));
  const float extreme = within(vec4(uintBitsToFloat(rank >> 1 | rank << 31)), 65000).x;
  const uint stored_scale = pack_halves(vec2(extreme * (bits == 8 ? 1.0 / 127 : -1.0 / 8), 0));
  const float scale = unpackHalf2x16(stored_scale).x;
  const vec4 steps = scale == 0 ? vec4(0) : roundEven(four / scale);
  const ivec4 codes = clamp(ivec4(clamp(steps, -128, 128)), bits == 8 ? -127 : -8, bits == 8 ? 127 : 7);
  const uvec4 fields = uvec4(codes + (1 << bits - 1)) << uvec4(0, 1, 2, 3) * bits;
  const uint word = fields.x | fields.y | fields.z | fields.w;
  if (bits == 8) Words(plane).at[at] = word;
  if (bits == 4) Shorts(plane).at[at] = uint16_t(word);
  if ((quad & 7) == 0) Shorts(plane + code_bytes(bits)).at[(quad >> 3) * page_keys + key] = uint16_t(stored_scale);
}

void main() {
  const int size = attention.head_size;
  const int kv_head = group_x() - attention.heads;
  const bool is_query = kv_head < 0;
  const bool is_value = kv_head >= attention.kv_heads;
  NormWeights norm = arguments.norms[1];
  if (is_query) norm = arguments.norms[0];
  if (is_value) norm = arguments.norms[2];
  const Slot slot = SlotsIn(attention.slots).at[group_y()];
  const int offset = head_offset(group_y(), group_x());
  const int column = 4 * thread_index();
  const int first_normed = size - norm.width;  // only the end of a latent key has the norm
  const bool is_normed = column >= first_normed;

  vec4 four = load_four(attention.heads_in, offset, column, size);
  const float squares = is_normed ? squares_of(four) : 0;
  if (is_normed) four *= weights_of(norm, column - first_normed);
  [[unroll]] for (int i = 0; i < 4; ++i) weighted[column + i] = four[i];
  const float factor = inverse_root(norm, workgroup_sum(squares));
  if (column >= padded_size) return;
  if (!is_value) {
    [[unroll]] for (int i = 0; i < 4; ++i) four[i] = turned(column + i, slot.position);
  }
  if (is_normed && column < size) four *= factor;
  if (key_bits != 16 && attention.is_latent == 0 && !is_value) four = spread(four);

  if (is_query) {
    const float periods = over(slot.position, arguments.sharpening_period);
    const float scale = (log2_e + arguments.sharpening * log2(1 + periods)) * arguments.scale;
    four *= scale;
    if (attention.halves == 0) {
      store_four(attention.heads_in, offset, column, size, four);
      return;
    }
    const int sharing = over(attention.heads, attention.kv_heads);
    const int query =
        over(group_x(), sharing) * attention.head_queries + group_y() * sharing + modulo(group_x(), sharing);
    four = mix(four, vec4(uintBitsToFloat(0x7FC00000u)), isinf(four));  // a fault is not clamped away
    WordPairs(attention.halves).at[query * (padded_size / 4) + thread_index()] = held_halves(four);
    return;
  }
  const Address keys = key_plane(attention.window > 0 ? slot.window_page : slot.page,
                                 is_value ? kv_head - attention.kv_heads : kv_head);
  store(is_value ? value_plane(keys) : keys, is_value ? value_bits : key_bits, modulo(slot.position, page_keys), four);
}
