// What every shader starts with. It first defines ARGUMENTS as its record in arguments.h.
//
// Lanes exchange values only within a team: eight neighbours, each of which has four of a group's 32 columns. So no
// sum's order depends on the size of a subgroup.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types_int64 : require
#extension GL_EXT_spirv_intrinsics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_vote : require

// SignedZeroInfNanPreserve for floats, so that a fault reaches the logits.
spirv_execution_mode(capabilities = [4466], 4461, 32);

#include "arguments.h"

layout(push_constant, scalar) uniform Pushed {
  ARGUMENTS arguments;
  layout(offset = argument_bytes) int first_group;
};

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int subgroup_size = 32;
layout(constant_id = 2) const bool has_integer_dot = false;
layout(constant_id = 3) const int tile = 16;  // the side of a cooperative matrix
layout(constant_id = 4) const bool is_lavapipe = false;
const int threads = int(gl_WorkGroupSize.x);

// These follow backends/device/records.h.
const int band_rows = 32;
const int block_weights = 128;
const int page_keys = 64;
const int most_strands = 16;

struct Slot {
  int token;
  int position;
  int table;
  int page;
  int window_page;
  int run;
  int state_before;
  int state_after;
};

struct Picked {
  int expert;
  float weight;
};

// NameIn is for what nothing writes during the dispatch. A Radeon reads that through its scalar unit where it can.
#define ARRAY(Name, Item, alignment)                                                                      \
  layout(buffer_reference, scalar, buffer_reference_align = alignment) buffer Name { Item at[]; };        \
  layout(buffer_reference, scalar, buffer_reference_align = alignment) restrict readonly buffer Name##In { \
    Item at[];                                                                                            \
  }
ARRAY(Shorts, uint16_t, 2);
ARRAY(Ints, int, 4);
ARRAY(Words, uint, 4);
ARRAY(Floats, float, 4);
ARRAY(WordPairs, uvec2, 8);
ARRAY(FloatPairs, vec2, 8);
ARRAY(Addresses, Address, 8);
ARRAY(Pieces, uvec4, 16);
ARRAY(Fours, vec4, 16);
ARRAY(Slots, Slot, 16);
ARRAY(Picks, Picked, 8);

// For inner loops. An index is signed, and would cost each lane a 64-bit addition. RADV would move a load of NameIn
// down to its use, so these are not marked.
#define ITEM(Name, start, index, bytes) Name((start) + uint(index) * (bytes)).at[0]

const float log2_e = 1.4426950408889634;
const float lowest = -1.7014118e38;  // as a highest score, it makes a softmax over nothing all zeros
#define INFINITY uintBitsToFloat(0x7F800000u)

int thread_index() { return int(gl_SubgroupID) * subgroup_size + int(gl_SubgroupInvocationID); }
// Workgroups form a grid. The host may cut it between any two values of `group_y`.
int group_x() { return int(gl_WorkGroupID.x); }
int group_y() { return int(gl_WorkGroupID.y) + first_group; }

// Orders a subgroup's use of shared memory. Lavapipe would count a subgroup's barrier among the workgroup's, and its
// lanes are always in step.
void meet_lanes() {
  if (is_lavapipe) {
    subgroupMemoryBarrierShared();
  } else {
    subgroupBarrier();
  }
}

// A loop's bound, hidden from lavapipe, which would take many seconds to compile the loop unrolled.
int rolled(int count) { return is_lavapipe ? count + (first_group >> 31) : count; }

// For numbers that are not negative, which the compiler cannot know.
int over(int value, int unit) { return int(uint(value) / uint(unit)); }
int modulo(int value, int unit) { return int(uint(value) % uint(unit)); }
int divide_up(int value, int unit) { return over(value + unit - 1, unit); }

Address advanced(Address start, int count, int bytes) { return start + uint64_t(uint(count)) * uint(bytes); }

// An item of a list that may be null. Lavapipe runs a lone load even in a branch that is not taken, so in that case
// this reads from `valid`.
int item_or(Address list, int index, int otherwise, Address valid) {
  const int item = IntsIn(list != 0 ? list : valid).at[list != 0 ? index : 0];
  return list != 0 ? item : otherwise;
}
float item_or(Address list, int index, float otherwise, Address valid) {
  return intBitsToFloat(item_or(list, index, floatBitsToInt(otherwise), valid));
}

int offset_of(Runs runs, int index) {
  if (runs.fan == 1) return index * runs.slot_stride;
  return over(index, runs.fan) * runs.slot_stride + modulo(index, runs.fan) * runs.run_stride;
}

#define TEAM_FOLD(Type, name, folded)                           \
  Type name(Type own) {                                         \
    [[unroll]] for (uint gap = 1; gap < 8; gap *= 2) {          \
      const Type other = subgroupShuffleXor(own, gap);          \
      precise Type both = folded;                               \
      own = both;                                               \
    }                                                           \
    return own;                                                 \
  }
TEAM_FOLD(float, team_sum, own + other)
TEAM_FOLD(int, team_sum, own + other)
TEAM_FOLD(float, team_max, max(own, other))
TEAM_FOLD(uint, team_max, max(own, other))

float sum_of(vec4 four) {
  precise float sum = (four.x + four.y) + (four.z + four.w);
  return sum;
}

float squares_of(vec4 four) {
  precise vec4 squares = four * four;
  return sum_of(squares);
}

// Magnitudes compare as integers in the same order, with NaN above all, so a fault is never rounded away.
uint largest_magnitude(vec4 four) {
  const uvec4 bits = floatBitsToUint(four) & 0x7FFFFFFFu;
  return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

// Integers in the floats' order.
uint ordered_bits(float value) {
  const uint bits = floatBitsToUint(value == 0 ? 0 : value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000u;
}
float from_ordered_bits(uint bits) { return uintBitsToFloat(bits >> 31 != 0 ? bits & 0x7FFFFFFFu : ~bits); }

bool is_finite(float value) { return (floatBitsToUint(value) & 0x7F800000u) != 0x7F800000u; }

float sigmoid(float x) {
  precise float result = 1 / (1 + exp2(min(-log2_e * x, 126)));
  return isnan(x) ? x : result;
}

// To the nearest half. On its own, packHalf2x16 may round toward zero, and on a Radeon it does.
uint pack_halves(vec2 pair) {
  const uvec2 bits = floatBitsToUint(pair);
  return packHalf2x16(mix(uintBitsToFloat((bits + 0xFFFu + (bits >> 13 & 1u)) & ~0x1FFFu), pair, isnan(pair)));
}

// NaN stays NaN.
vec4 within(vec4 four, float limit) { return mix(four, sign(four) * limit, greaterThan(abs(four), vec4(limit))); }

// Four columns of a vector that starts at any float. Those from `width` on repeat the last, which lets the loads stay
// on their way.
vec4 fetch_four(Address start, int offset, int column, int width) {
  vec4 four;
  [[unroll]] for (int i = 0; i < 4; ++i) four[i] = Floats(start).at[offset + min(column + i, width - 1)];
  return four;
}

// Here they are zero, and below they are not stored.
vec4 load_four(Address start, int offset, int column, int width) {
  return mix(vec4(0), fetch_four(start, offset, column, width), lessThan(column + ivec4(0, 1, 2, 3), ivec4(width)));
}

void store_four(Address start, int offset, int column, int width, vec4 four) {
  [[unroll]] for (int i = 0; i < 4; ++i) {
    if (column + i < width) Floats(start).at[offset + column + i] = four[i];
  }
}

vec4 weights_of(NormWeights norm, int column) {
  return norm.weights != 0 ? fetch_four(norm.weights, 0, column, norm.width) : vec4(1);
}

float inverse_root(NormWeights norm, float squares) {
  precise float mean = squares / norm.width + norm.epsilon;
  return norm.weights != 0 ? inversesqrt(mean) : 1;
}
