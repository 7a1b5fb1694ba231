#version 460
// Attention in plain arithmetic, for heads of any size. A workgroup serves a few queries of one key head from a single
// reading of the cache. In decoding they belong to one slot, and the grid is those bundles by splits, which `merge`
// joins. In a prompt the grid is key heads by bundles.
//
// For each page, a thread first scores a part of one key, and then weighs eight dimensions of every eighth value.
// Between the two, a team for each query keeps its softmax. There is a thread for each dimension of a value.
#define ARGUMENTS AttendArguments
#include "common.glsl"
#include "cache.glsl"

layout(constant_id = 8) const int queries = 8;

const int key_parts = threads / page_keys;
const int key_octets = padded_size / 8;
const int own_octets = (key_octets + key_parts - 1) / key_parts;

shared vec4 query_quads[queries][2 * key_octets];
shared float part_scores[queries][threads];
shared vec4 weights[queries][16];  // [lane][8]: keys lane, lane + 8, and so on
shared float fades[queries];
shared vec2 softmaxes[queries];

// Queries are numbered slot * sharing + head within the key head. Those from `end_query` on repeat the last.
int sharing;
int kv_head;
int first_query;
int end_query;
int last_position;
int table;

int slot_of(int query) { return over(min(first_query + query, end_query - 1), sharing); }
int head_of(int query) { return kv_head * sharing + modulo(min(first_query + query, end_query - 1), sharing); }
Address plane_at(int index) { return key_plane(IntsIn(attention.page_table).at[table + index], kv_head); }

uvec4 keys[own_octets];
uvec4 values[8];
vec4 sums[queries][2];

int key_octet(int i) { return over(thread_index(), page_keys) * own_octets + i; }

void fetch_keys(Address plane) {
  [[unroll]] for (int i = 0; i < own_octets; ++i)
    keys[i] = fetch_octet(plane, key_bits, min(key_octet(i), key_octets - 1), thread_index() & 63);
}

// What lies past the last position is stale and may be a NaN, so the last value stands in for it.
void fetch_values(Address plane, int index) {
  const int octet = min(((attention.head_size - attention.value_size) + thread_index()) >> 3, key_octets - 1);
  [[unroll]] for (int i = 0; i < 8; ++i) {
    const int key = min(8 * i + (thread_index() & 7), last_position - index * page_keys);
    values[i] = fetch_octet(value_plane(plane), value_bits, octet, key);
  }
}

void score_keys() {
  precise vec2 scores[queries];
  [[unroll]] for (int query = 0; query < queries; ++query) scores[query] = vec2(0);
  [[unroll]] for (int i = 0; i < 2 * own_octets; ++i) {
    if (key_octets % key_parts != 0 && key_octet(i / 2) >= key_octets) continue;
    const vec4 key = side_of(keys[i / 2], key_bits, i & 1);
    [[unroll]] for (int query = 0; query < queries; ++query) {
      const vec4 quad = query_quads[query][2 * key_octet(0) + i];
      scores[query] = fma(key.zw, quad.zw, fma(key.xy, quad.xy, scores[query]));
    }
  }
  [[unroll]] for (int query = 0; query < queries; ++query)
    part_scores[query][thread_index()] = scores[query].x + scores[query].y;
}

// `softmax` is the highest score, and this lane's share of the total weight.
void weigh_keys(int query, int position, int index, inout vec2 softmax) {
  const int lane = thread_index() & 7;
  vec4 scores[2];
  float highest = softmax.x;
  [[unroll]] for (int i = 0; i < 8; ++i) {
    precise float score = part_scores[query][8 * i + lane];
    [[unroll]] for (int part = 1; part < key_parts; ++part)
      score += part_scores[query][part * page_keys + 8 * i + lane];
    scores[i / 4][i & 3] = sees(position, index * page_keys + 8 * i + lane) ? score : -INFINITY;
    highest = max(highest, scores[i / 4][i & 3]);
  }
  highest = team_max(highest);
  const float fade = highest == softmax.x ? 1 : exp2(softmax.x - highest);
  precise float total = softmax.y * fade;
  [[unroll]] for (int i = 0; i < 2; ++i) {
    const vec4 shares = exp2(scores[i] - highest);
    weights[query][2 * lane + i] = shares;
    total += sum_of(shares);
  }
  if (lane == 0) fades[query] = fade;
  softmax = vec2(highest, total);
}

void add_values() {
  [[unroll]] for (int query = 0; query < queries; ++query) {
    [[unroll]] for (int side = 0; side < 2; ++side) {
      precise vec4 sum = sums[query][side] * fades[query];
      [[unroll]] for (int i = 0; i < 8; ++i) {
        const float weight = weights[query][2 * (thread_index() & 7) + i / 4][i & 3];
        sum = fma(side_of(values[i], value_bits, side), vec4(weight), sum);
      }
      sums[query][side] = sum;
    }
  }
}

// Lane i of a team gets the team's sum of dimension i.
float deal_sums(vec4 low, vec4 high) {
  const bvec3 odd = notEqual(ivec3(thread_index()) & ivec3(4, 2, 1), ivec3(0));
  precise vec4 four = (odd.x ? high : low) + subgroupShuffleXor(odd.x ? low : high, 4);
  precise vec2 two = (odd.y ? four.zw : four.xy) + subgroupShuffleXor(odd.y ? four.xy : four.zw, 2);
  precise float one = (odd.z ? two.y : two.x) + subgroupShuffleXor(odd.z ? two.x : two.y, 1);
  return one;
}

void store_result(int query, float sum) {
  const int head = slot_of(query) * attention.heads + head_of(query);
  const int size = attention.value_size;
  const int dimension = thread_index();
  const vec2 softmax = softmaxes[query];
  if (arguments.splits > 0) {
    const int entry = head * arguments.splits + group_y();
    Floats(arguments.partial_values).at[entry * size + dimension] = sum;
    if (dimension == 0) FloatPairs(arguments.partial_scores).at[entry] = softmax;
    return;
  }
  Floats(arguments.to).at[head * size + dimension] = sum * inverse_total(head_of(query), softmax.x, softmax.y) *
                                                     output_gate(slot_of(query), head_of(query) * size + dimension);
}

void main() {
  const int thread = thread_index();
  const bool decodes = arguments.splits > 0;
  sharing = over(attention.heads, attention.kv_heads);
  kv_head = modulo(group_x(), attention.kv_heads);
  first_query = group_y() * queries;
  end_query = attention.slot_count * sharing;
  if (decodes) {
    const int bundle = over(group_x(), attention.kv_heads);
    const int bundles = divide_up(sharing, queries);
    end_query = (over(bundle, bundles) + 1) * sharing;
    first_query = end_query - sharing + modulo(bundle, bundles) * queries;
  }
  table = SlotsIn(attention.slots).at[slot_of(0)].table;
  last_position = position_of(slot_of(queries - 1));
  int first_page = over(first_seen(position_of(slot_of(0))), page_keys);
  int end_page = over(last_position, page_keys) + 1;
  if (decodes) {
    const int pages = split_pages(last_position, arguments.splits);
    first_page += group_y() * pages;
    end_page = min(end_page, first_page + pages);
    if (first_page >= end_page) return;
  }

  Address plane = plane_at(first_page);
  fetch_keys(plane);
  for (int at = thread; at < queries * 2 * key_octets; at += threads) {
    const int query = over(at, 2 * key_octets);
    const int quad = modulo(at, 2 * key_octets);
    query_quads[query][quad] =
        load_four(attention.heads_in, head_offset(slot_of(query), head_of(query)), 4 * quad, attention.head_size);
  }
  const int own_query = thread >> 3;
  const int own_position = position_of(slot_of(own_query));
  vec2 softmax = vec2(lowest, 0);
  [[unroll]] for (int i = 0; i < 2 * queries; ++i) sums[i / 2][i & 1] = vec4(0);

  [[dont_unroll]] for (int index = first_page; index < end_page; ++index) {
    fetch_values(plane, index);
    plane = plane_at(min(index + 1, end_page - 1));
    if (index == first_page) barrier();
    score_keys();
    if (index + 1 < end_page) fetch_keys(plane);
    barrier();
    if (own_query < queries) weigh_keys(own_query, own_position, index, softmax);
    barrier();
    add_values();
  }

  softmax.y = team_sum(softmax.y);
  if (own_query < queries && (thread & 7) == 0) softmaxes[own_query] = softmax;
  [[unroll]] for (int query = 0; query < queries; ++query)
    part_scores[query][thread] = deal_sums(sums[query][0], sums[query][1]);
  barrier();
  if (thread >= attention.value_size) return;
  [[dont_unroll]] for (int query = 0; query < min(queries, end_query - first_query); ++query)
    store_result(query, part_scores[query][thread]);
}
