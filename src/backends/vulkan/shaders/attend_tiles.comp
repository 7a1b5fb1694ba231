#version 460
// Prompt attention on cooperative matrices, for heads up to 256. The grid is key heads, each in shares of its values,
// by bundles of queries. A subgroup has a tile of queries and keeps their sums in registers, and the workgroup passes
// the cache through shared memory, 32 absolute positions at a time.
#define ARGUMENTS AttendArguments
#include "common.glsl"
#include "tiles.glsl"
#include "cache.glsl"

// Otherwise they are read again at each step. On RDNA3 a tile of halves takes 16 registers between loop turns.
layout(constant_id = 8) const bool holds_queries = true;

const int step_keys = 32;
const int key_octets = padded_size / 8;
const int value_size = padded_size < tile_values ? padded_size : tile_values;
// In words. Each line has four to spare, which spreads the lines over the banks.
const int key_line = padded_size / 2 + 4;  // one key
const int value_line = step_keys / 2 + 4;  // one dimension of every value, since a Radeon cannot load a tile transposed
const int score_line = step_keys + 4;      // one query's scores; later its factors, and from `weights_at` its weights
const int weights_at = 16;
// The values of the largest heads take the keys' place, to stay within 32 KiB.
const bool takes_turns = padded_size > tile_values;
const int values_at = takes_turns ? 0 : step_keys * key_line;
// Neighbouring lanes share a query.
const int query_lanes = subgroup_size / tile;
const int own_keys = step_keys / query_lanes;
const int own_key_octets = step_keys * key_octets / threads;
const int value_pairs = step_keys / 2 * value_size / 8;
const int own_value_pairs = (value_pairs + threads - 1) / threads;

shared uint lines[step_keys * key_line + (takes_turns ? 0 : value_size * value_line)];
shared uint scores[tile_subgroups * tile * score_line];

Left query_tiles[padded_size / tile];
Sums sums[value_size / tile];
uvec4 passing[own_key_octets + 1];

Address queries;
int first_line;  // of the subgroup, in `scores`
int own_line;
int own_part;
int kv_head;
int table;
int last_position;

Address plane_at(int position) {
  return key_plane(IntsIn(attention.page_table).at[table + over(position, page_keys)], kv_head);
}

// What lies past the last position is stale and may be a NaN, so the last entry stands in for it.
int entry_of(int position) { return modulo(min(position, last_position), page_keys); }

uvec4 as_halves(uvec4 octet, int bits) {
  return bits == 16 ? octet : nearest_halves(side_of(octet, bits, 0), side_of(octet, bits, 1));
}

void fetch_keys(Address plane, int first_key) {
  [[unroll]] for (int i = 0; i < rolled(own_key_octets); ++i)
    passing[i] =
        fetch_octet(plane, key_bits, i * threads + thread_index() >> 5, entry_of(first_key + (thread_index() & 31)));
}

void share_keys() {
  [[unroll]] for (int i = 0; i < rolled(own_key_octets); ++i) {
    const uvec4 halves = as_halves(passing[i], key_bits);
    const int at = (thread_index() & 31) * key_line + 4 * (i * threads + thread_index() >> 5);
    [[unroll]] for (int word = 0; word < 4; ++word) lines[at + word] = halves[word];
  }
}

// A thread has the same octets of two neighbouring values.
void fetch_values(Address plane, int first_key, int first_octet) {
  [[unroll]] for (int i = 0; i < rolled(2 * own_value_pairs); ++i) {
    const int pair = modulo(i / 2 * threads + thread_index(), value_pairs);
    passing[i] =
        fetch_octet(plane, value_bits, first_octet + (pair >> 4), entry_of(first_key + 2 * (pair & 15) + (i & 1)));
  }
}

void share_values() {
  [[unroll]] for (int i = 0; i < rolled(own_value_pairs); ++i) {
    const int pair = i * threads + thread_index();
    if (value_pairs < threads && pair >= value_pairs) break;
    const uvec4 first = as_halves(passing[2 * i], value_bits);
    const uvec4 second = as_halves(passing[2 * i + 1], value_bits);
    const int at = values_at + (pair >> 4) * 8 * value_line + (pair & 15);
    [[unroll]] for (int word = 0; word < 4; ++word) {
      lines[at + 2 * word * value_line] = first[word] & 0xFFFFu | second[word] << 16;
      lines[at + (2 * word + 1) * value_line] = first[word] >> 16 | second[word] & 0xFFFF0000u;
    }
  }
}

Left load_queries(int index) {
  Left loaded;
  coopMatLoad(loaded, Pieces(queries).at, index * tile_octets, key_octets, by_rows);
  return loaded;
}

void score_keys() {
  Sums found[step_keys / tile];
  [[unroll]] for (int j = 0; j < found.length(); ++j) found[j] = Sums(0);
  [[unroll]] for (int i = 0; i < rolled(padded_size / tile); ++i) {
    Left left;
    if (holds_queries) left = query_tiles[i];
    if (!holds_queries) left = load_queries(i);
    [[unroll]] for (int j = 0; j < found.length(); ++j) {
      Right keys;
      coopMatLoad(keys, lines, j * tile * key_line + i * (tile / 2), key_line, by_columns);
      found[j] = coopMatMulAdd(left, keys, found[j]);
    }
  }
  [[unroll]] for (int j = 0; j < found.length(); ++j)
    coopMatStore(found[j], scores, first_line * score_line + j * tile, score_line, by_rows);
  meet_lanes();
}

// Multiplies each query's sums by its factor. Only a whole tile of factors can reach lanes that the driver chose.
void scale_sums(float factor) {
  [[unroll]] for (int i = 0; i < tile / query_lanes; ++i)
    scores[own_line * score_line + own_part * (tile / query_lanes) + i] = floatBitsToUint(factor);
  meet_lanes();
  Sums factors;
  coopMatLoad(factors, scores, first_line * score_line, score_line, by_rows);
  [[unroll]] for (int i = 0; i < rolled(sums.length()); ++i) sums[i] = sums[i] * factors;
}

// `softmax` is the highest score, and this lane's share of the total weight.
void weigh_keys(int position, int first_key, inout vec2 softmax) {
  float own[own_keys];
  [[unroll]] for (int i = 0; i < own_keys; ++i)
    own[i] = uintBitsToFloat(scores[own_line * score_line + own_part * own_keys + i]);
  meet_lanes();
  if (!sees(position, first_key) || !sees(position, first_key + step_keys - 1)) {
    [[unroll]] for (int i = 0; i < own_keys; ++i)
      own[i] = sees(position, first_key + own_part * own_keys + i) ? own[i] : -INFINITY;
  }
  float highest = softmax.x;
  [[unroll]] for (int i = 0; i < own_keys; ++i) highest = max(highest, own[i]);
  [[unroll]] for (uint gap = 1; gap < query_lanes; gap *= 2) highest = max(highest, subgroupShuffleXor(highest, gap));
  const float fade = highest == softmax.x ? 1 : exp2(softmax.x - highest);
  precise float total = softmax.y * fade;
  [[unroll]] for (int i = 0; i < own_keys; i += 2) {
    const vec2 weights = exp2(vec2(own[i], own[i + 1]) - highest);
    total += weights.x + weights.y;
    scores[own_line * score_line + weights_at + own_part * (own_keys / 2) + i / 2] = nearest_halves(weights);
  }
  softmax = vec2(highest, total);
  if (subgroupAny(fade != 1)) scale_sums(fade);
}

void add_values() {
  [[unroll]] for (int key = 0; key < rolled(step_keys); key += tile) {
    Left shares;
    coopMatLoad(shares, scores, first_line * score_line + weights_at + (key >> 1), score_line, by_rows);
    [[unroll]] for (int i = 0; i < rolled(sums.length()); ++i) {
      Right values;
      coopMatLoad(values, lines, values_at + i * tile * value_line + (key >> 1), value_line, by_columns);
      sums[i] = coopMatMulAdd(shares, values, sums[i]);
    }
  }
}

void store_sums(int slot, int head, int first_dimension, float factor, bool is_wanted) {
  const int size = attention.value_size;
  [[dont_unroll]] for (int first = 0; first < value_size; first += step_keys) {
    meet_lanes();
    [[unroll]] for (int i = 0; i < rolled(sums.length()); ++i) {
      if ((i * tile & -step_keys) == first)
        coopMatStore(sums[i], scores, first_line * score_line + i * tile % step_keys, score_line, by_rows);
    }
    meet_lanes();
    float gates[own_keys];
    [[unroll]] for (int i = 0; i < own_keys; ++i) gates[i] = 1;
    if (attention.is_gated != 0) {
      [[unroll]] for (int i = 0; i < rolled(own_keys); ++i)
        gates[i] = gate_of(slot, head * size + min(first_dimension + first + i * query_lanes + own_part, size - 1));
    }
    [[unroll]] for (int i = 0; i < rolled(own_keys); ++i) {
      const int column = i * query_lanes + own_part;
      const int dimension = first_dimension + first + column;
      if (!is_wanted || dimension >= size) continue;
      Floats(arguments.to).at[(slot * attention.heads + head) * size + dimension] =
          uintBitsToFloat(scores[own_line * score_line + column]) * factor * gates[i];
    }
  }
}

void main() {
  const int bundle = tile_subgroups * tile;
  const int sharing = over(attention.heads, attention.kv_heads);
  const int end_query = attention.slot_count * sharing;
  // The last queries have the most to do, so they start first.
  const int first_query = (divide_up(end_query, bundle) - 1 - group_y()) * bundle;
  const int first_octet = over(group_x(), attention.kv_heads) * (value_size / 8);
  kv_head = modulo(group_x(), attention.kv_heads);
  first_line = int(gl_SubgroupID) * tile;
  own_line = over(thread_index(), query_lanes);
  own_part = modulo(thread_index(), query_lanes);
  table = SlotsIn(attention.slots).at[0].table;
  last_position = position_of(over(min(first_query + bundle, end_query) - 1, sharing));
  const int query = min(first_query + own_line, end_query - 1);
  const int slot = over(query, sharing);
  const int head = kv_head * sharing + modulo(query, sharing);
  const int position = position_of(slot);

  int first_key = first_seen(position_of(over(first_query, sharing))) & -step_keys;
  Address plane = plane_at(first_key);
  fetch_keys(plane, first_key);
  // A tile may reach past the last query. Those lines are never stored.
  const int first_own = min(first_query + first_line, end_query - 1);
  // RADV loads a tile half by half unless it can see that the address is a multiple of 16.
  queries = ((attention.halves >> 4) + uint((kv_head * attention.head_queries + first_own) * key_octets)) * 16;
  [[unroll]] for (int i = 0; i < rolled(holds_queries ? padded_size / tile : 0); ++i) query_tiles[i] = load_queries(i);
  [[unroll]] for (int i = 0; i < rolled(sums.length()); ++i) sums[i] = Sums(0);
  vec2 softmax = vec2(lowest, 0);
  [[dont_unroll]] for (; first_key <= last_position; first_key += step_keys) {
    share_keys();
    fetch_values(value_plane(plane), first_key, first_octet);
    const int next_key = min(first_key + step_keys, last_position & -step_keys);
    plane = plane_at(next_key);
    barrier();
    score_keys();
    if (takes_turns) barrier();
    weigh_keys(position, first_key, softmax);
    share_values();
    fetch_keys(plane, next_key);
    barrier();
    add_values();
    if (takes_turns) barrier();
  }
  precise float total = softmax.y;
  [[unroll]] for (uint gap = 1; gap < query_lanes; gap *= 2) total += subgroupShuffleXor(total, gap);
  store_sums(slot, head, 8 * first_octet, inverse_total(head, softmax.x, total), first_query + own_line < end_query);
}
