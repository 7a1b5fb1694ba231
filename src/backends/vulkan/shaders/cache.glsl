// The cache, and what the attention shaders share. Scores are powers of two.
//
// Each (page, head) holds a plane of keys and then one of values, unless the keys are latent. Heads are padded with
// zeros. A plane is [octet of dimensions][key][8 dimensions], and then, if it is quantised, the scales [group][key].
// Quantised codes are stored unsigned.
#define attention arguments.attention

layout(constant_id = 5) const int padded_size = 128;
layout(constant_id = 6) const int key_bits = 16;
layout(constant_id = 7) const int value_bits = 16;

int code_bytes(int bits) { return page_keys * padded_size / 8 * bits; }

Address key_plane(int page, int kv_head) {
  return advanced(attention.cache, page * attention.kv_heads + kv_head, attention.page_bytes);
}

Address value_plane(Address keys) {
  const int key_bytes = code_bytes(key_bits) + (key_bits == 16 ? 0 : page_keys * padded_size / 16);
  return attention.is_latent != 0 ? keys : keys + key_bytes;
}

// Eight halves, or their codes in x and y and their scale in the half of z that w names.
uvec4 fetch_octet(Address plane, int bits, int octet, int key) {
  const uint at = octet * page_keys + key;
  if (bits == 16) return ITEM(Pieces, plane, at, 16);
  const uint scales = ITEM(Words, plane + code_bytes(bits), (octet >> 2) * page_keys + key >> 1, 4);
  return uvec4(bits == 8 ? ITEM(WordPairs, plane, at, 8) : uvec2(ITEM(Words, plane, at, 4), 0), scales, key & 1);
}

vec4 side_of(uvec4 octet, int bits, int side) {
  if (bits == 16) return vec4(unpackHalf2x16(octet[2 * side]), unpackHalf2x16(octet[2 * side + 1]));
  const uint word = bits == 8 ? octet[side] : octet.x >> 16 * side;
  const float scale = unpackHalf2x16(octet.z >> 16 * octet.w).x;
  const vec4 codes = vec4(uvec4(word) >> uvec4(0, 1, 2, 3) * bits & (1u << bits) - 1);
  precise vec4 values = fma(codes, vec4(scale), vec4(-(1 << bits - 1) * scale));
  return values;
}

int position_of(int slot) { return SlotsIn(attention.slots).at[slot].position; }
int first_seen(int position) { return attention.window > 0 ? max(position - attention.window + 1, 0) : 0; }
bool sees(int position, int key) { return key <= position && key >= first_seen(position); }
int head_offset(int slot, int head) { return slot * attention.input_width + head * attention.head_size; }

// The pages that a decode row sees are dealt into at most `most` equal runs, by its own position alone.
int seen_pages(int position) { return over(position, page_keys) + 1 - over(first_seen(position), page_keys); }
int split_pages(int position, int most) { return divide_up(seen_pages(position), most); }

// What multiplies a head's weighted sum of values.
float inverse_total(int head, float highest, float total) {
  precise float sink = log2_e * item_or(attention.sinks, head, -INFINITY, attention.slots) - highest;
  precise float inverse = 1 / (total + exp2(min(sink, 125)));
  return inverse;
}

float gate_of(int slot, int column) {
  const Address gates = attention.heads_in - uint(4 * attention.heads * attention.head_size);
  return sigmoid(FloatsIn(gates).at[slot * attention.input_width + column]);
}
float output_gate(int slot, int column) { return attention.is_gated != 0 ? gate_of(slot, column) : 1; }
