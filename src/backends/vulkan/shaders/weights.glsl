// Reading a matrix that is packed as backends/device/packing.h says.
#include "layout.glsl"

// For each byte of two codes, their entries in the table, 16 bits apart.
shared uint table_pairs[has_table ? 256 : 1];
Address points;

// 2^(i / 24): one octave of the scales of weights/log_scale.h.
const int octave_scale_count = 24;
const float octave_scale_values[octave_scale_count] = {
    1.00000000, 1.02930224, 1.05946314, 1.09050775, 1.12246203, 1.15535271, 1.18920708, 1.22405350,
    1.25992107, 1.29683959, 1.33483982, 1.37395370, 1.41421354, 1.45565319, 1.49830711, 1.54221082,
    1.58740103, 1.63391542, 1.68179286, 1.73107314, 1.78179741, 1.83400810, 1.88774860, 1.94306386};
shared float octave_scales[has_log_scale ? octave_scale_count : 1];

uint table_entry(int code) {
  return uint(code < 8 ? (code < 4 ? table_0 : table_4) : code < 12 ? table_8 : table_12) >> 8 * (code & 3) & 0xFFu;
}

// The whole workgroup calls this first.
void prepare_tables(Address all_points) {
  points = all_points + 4 * first_point;
  if (!has_table) return;
  if (has_log_scale && thread_index() < octave_scale_count)
    octave_scales[thread_index()] = octave_scale_values[thread_index()];
  for (int i = thread_index(); i < 256; i += threads) table_pairs[i] = table_entry(i & 15) | table_entry(i >> 4) << 16;
  barrier();
}

// The signed values of the low nibbles, and of the high ones.
uvec2 table_quads(uint nibbles) {
  const uint first = table_pairs[nibbles & 0xFFu] | table_pairs[nibbles >> 8 & 0xFFu] << 8;
  const uint second = table_pairs[nibbles >> 16 & 0xFFu] | table_pairs[nibbles >> 24] << 8;
  return uvec2(first & 0xFFFFu | second << 16, first >> 16 | second & 0xFFFF0000u);
}

struct PackedRow {
  Address band;
  int blocks;
  int row;  // within the band
};

PackedRow packed_row(Part part, int blocks, int band, int row) {
  if (!has_pieces) return PackedRow(advanced(part.bands, band, band_bytes(blocks)), blocks, row);
  const Address piece = AddressesIn(part.bands).at[over(band, part.piece_bands)];
  return PackedRow(advanced(piece, modulo(band, part.piece_bands), band_bytes(blocks)), blocks, row);
}

uvec4 load_piece(PackedRow row, int block, int piece) {
  return ITEM(Pieces, row.band + uint((block * bits + piece) * band_rows * 16), row.row, 16);
}

// One block's entries in the planes of scales and terms, and a lattice's signs.
struct Scales {
  uvec4 entries;
  uvec3 terms;
  uvec4 signs;
  int row;
};

Scales load_scales(PackedRow row, int block) {
  Scales scales = Scales(uvec4(0), uvec3(0), uvec4(0), row.row);
  const Address entries =
      row.band + uint(scales_at(row.blocks) + over(block, scale_blocks) * band_rows * block_scale_bytes);
  // A lone half comes with its neighbour's, since widening it would wait for the load at once.
  if (block_scale_bytes == 2) scales.entries.x = ITEM(Words, entries, row.row >> 1, 4);
  if (block_scale_bytes == 4) scales.entries.x = ITEM(Words, entries, row.row, 4);
  if (block_scale_bytes == 8) scales.entries.xy = ITEM(WordPairs, entries, row.row, 8);
  if (block_scale_bytes == 16) scales.entries = ITEM(Pieces, entries, row.row, 16);
  const Address terms = row.band + uint(terms_at(row.blocks) + block * band_rows * 4 * term_bytes);
  if (term_bytes == 2) scales.terms.xy = ITEM(WordPairs, terms, row.row, 8);
  [[unroll]] for (int i = 0; i < (term_bytes == 2 ? 0 : term_bytes); ++i)
    scales.terms[i] = ITEM(Words, terms, row.row * term_bytes + i, 4);
  if (has_sign_word) scales.signs = load_piece(row, block, bits - 1);
  return scales;
}

uint word_of(uvec4 piece, int index) {
  return index < 2 ? (index == 0 ? piece.x : piece.y) : index == 2 ? piece.z : piece.w;
}

uint entry_of(Scales scales, int group) {
  const int byte = block_scale_bytes == 2 ? 2 * (scales.row & 1) : over(32 * group, span) * scale_bytes;
  return word_of(scales.entries, block_scale_bytes > 4 ? byte >> 2 : 0) >> 8 * (byte & 3);
}

float scale_of(Scales scales, int group) {
  const uint entry = entry_of(scales, group);
  if (has_log_scale) {
    const int index = int(entry >> 16) - 128 + 6 * octave_scale_count;
    return ldexp(octave_scales[modulo(index, octave_scale_count)], over(index, octave_scale_count) - 6);
  }
  const float scale = scale_bytes == 0  ? 1
                      : has_power_scale ? uintBitsToFloat((entry & 0xFFu) << 23)
                      : has_real_scale  ? uintBitsToFloat(entry)
                                        : unpackHalf2x16(entry).x;
  precise float scaled = scale * (1.0 / (1 << fraction_bits));
  return fraction_bits == 0 ? scale : scaled;
}
float min_scale_of(Scales scales, int group) { return unpackHalf2x16(entry_of(scales, group)).y; }

// As weights/lattice.h describes them.
const int group_scales_at = 32 / point_weights * point_high_bits;
const int signs_at = group_scales_at + (has_halves ? 2 : 1) * group_scale_bits;

uint extras_of(Scales scales, int group) {
  const uvec3 bytes = (scales.terms >> 8 * group & 0xFFu) << uvec3(0, 8, 16);
  const uint terms = bytes.x | bytes.y | bytes.z;
  return has_even_signs ? terms << 4 | word_of(scales.signs, group) >> 28 : terms;
}

uint signs_of(Scales scales, int group) {
  if (!has_sign_word) return (extras_of(scales, group) >> signs_at) * (has_octet_signs ? 0x11111111u : ~0u);
  const uint word = word_of(scales.signs, group);
  uint folded = word ^ word << 16;
  folded ^= folded << 8;
  return has_even_signs ? word ^ (folded ^ folded << 4) & 0xF0000000u : word;
}

uint point_codes(uint indices, uint extras, int point) {
  const uint high = extras >> point * point_high_bits & (1u << point_high_bits) - 1;
  return ITEM(WordsIn, points, indices >> 8 * (point & 3) & 0xFFu | high << 8, 4);
}

uvec2 lattice_quads(Scales scales, int group, uint indices, int octet) {
  const uint extras = extras_of(scales, group);
  const uint codes = point_weights == 8
                         ? point_codes(indices, extras, octet)
                         : point_codes(indices, extras, 2 * octet) | point_codes(indices, extras, 2 * octet + 1) << 4;
  return table_quads(codes | (signs_of(scales, group) >> octet & 0x11111111u) * (table_size / 2));
}

float group_scale(Scales scales, int group, int side) {
  if (!two_level) return 1;
  if (!has_halves) side = 0;
  if (has_log_scale) {
    const uint index = scales.entries.x >> 2 * (2 * group + side) & 3;
    return index < 2 ? (index == 0 ? 0.62 : 0.86) : index == 2 ? 1.12 : 1.48;
  }
  if (is_lattice) {
    const int at = group_scales_at + side * group_scale_bits;
    return 2 * bitfieldExtract(extras_of(scales, group), at, group_scale_bits) + 1;
  }
  const int term = bitfieldExtract(int(side == 0 ? scales.terms.x : scales.terms.y), 8 * group, 8);
  return has_float_terms ? unpackHalf2x16(uint(term) << 7).x * 256 : has_nibble_terms ? term & 15 : term;
}

float group_min(Scales scales, int group, int side) {
  if (has_nibble_terms) return bitfieldExtract(side == 0 ? scales.terms.x : scales.terms.y, 8 * group + 4, 4);
  return two_level ? bitfieldExtract(scales.terms.y, 8 * group, 8) : 1;
}

// Which of a block's pieces hold one side of a group. A lattice has its indices in the first.
int low_piece(int group, int side) {
  return is_lattice ? (point_weights == 4 ? side : 0) : half_piece(low_bits, group, side);
}
int high_piece(int group, int side) { return low_bits + half_piece(high_bits, group, side); }

// The stored bits of one side of a group, a quad in each word, or their entries in the table.
uvec4 stored_quads(uvec4 low, uvec4 high, uvec4 top, Scales scales, int group, int side) {
  if (is_lattice) {
    const uint indices = word_of(low, group);
    return uvec4(lattice_quads(scales, group, indices, 2 * side), lattice_quads(scales, group, indices, 2 * side + 1));
  }
  if (has_table) {
    if (low_bits == 2) low = low >> half_shift(2, group, 0) & 0x33333333u;
    if (high_bits > 0) low |= high >> group << 2 & 0x44444444u;
    [[unroll]] for (int i = 0; i < 4; ++i) low[i] = side == 0 ? table_quads(low[i]).x : table_quads(low[i]).y;
    return low;
  }
  uvec4 codes = low >> half_shift(low_bits, group, side) & quad_mask(low_bits);
  if (high_bits > 0) codes |= (high >> half_shift(high_bits, group, side) & quad_mask(high_bits)) << low_bits;
  if (top_bits > 0) codes |= (top >> half_shift(1, group, side) & quad_mask(1)) << bits - 1;
  return codes;
}

// Four codes of at most a byte.
vec4 from_small_floats(uint quad) {
  if (is_e3m2) quad = quad + 0x60606060u & 0x9F9F9F9Fu;
  uvec2 pairs = uvec2(quad << 8, quad) & 0xFF00FF00u;
  if (is_e4m3) pairs = pairs >> 1 & 0x3F803F80u | pairs & 0x80008000u;
  return vec4(unpackHalf2x16(pairs.x), unpackHalf2x16(pairs.y)).xzyw * (is_e4m3 ? 256.0 : is_e3m2 ? 4096.0 : 1.0);
}

// Four plain floats: a piece of f32, or either half of a piece of the others.
vec4 float_quad(uvec4 piece, int side) {
  if (bits == 32) return uintBitsToFloat(piece);
  const uvec2 words = side == 0 ? piece.xy : piece.zw;
  if (is_half) return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
  return uintBitsToFloat(uvec4(words.x << 16, words.x & 0xFFFF0000u, words.y << 16, words.y & 0xFFFF0000u));
}

// Sixteen neighbouring weights: one side of a group. A sparse one has its kept values, and then the group's places.
struct Strip {
  uvec4 pieces[4];
  Scales scales;
  int group;
  int side;
};

// `index` counts the strips of the block.
Strip load_strip(PackedRow row, Scales scales, int block, int index) {
  Strip strip;
  strip.scales = scales;
  strip.group = index >> 1;
  strip.side = index & 1;
  [[unroll]] for (int i = 0; i < 4; ++i)
    strip.pieces[i] = is_plain && i < bits / 8 ? load_piece(row, block, index * (bits / 8) + i) : uvec4(0);
  if (is_sparse) {
    [[unroll]] for (int i = 0; i < bits / 2; ++i)
      strip.pieces[0][i & 3] = word_of(load_piece(row, block, strip.side * (bits / 2) + i), strip.group);
    strip.pieces[1].x = word_of(load_piece(row, block, bits - 1), strip.group);
  } else if (!is_plain) {
    strip.pieces[0] = load_piece(row, block, low_piece(strip.group, strip.side));
    if (high_bits > 0) strip.pieces[1] = load_piece(row, block, high_piece(strip.group, strip.side));
    if (top_bits > 0) strip.pieces[2] = load_piece(row, block, bits - 1);
  }
  return strip;
}

Strip load_strip(PackedRow row, int column) {
  const int block = over(column, block_weights);
  return load_strip(row, load_scales(row, block), block, modulo(column, block_weights) >> 4);
}

// A weight of an integer layout is slope * (code_step * code - code_zero) - offset.
const int code_zero = has_table ? 128 : zero;

uvec4 codes_of(Strip strip) {
  const uvec4 stored =
      stored_quads(strip.pieces[0], strip.pieces[1], strip.pieces[2], strip.scales, strip.group, strip.side);
  return is_signed || has_table ? stored ^ code_zero * 0x01010101u : stored;
}
float slope_of(Strip strip) {
  precise float slope = scale_of(strip.scales, strip.group) * group_scale(strip.scales, strip.group, strip.side);
  return slope;
}
float offset_of(Strip strip) {
  return has_min ? min_scale_of(strip.scales, strip.group) * group_min(strip.scales, strip.group, strip.side) : 0;
}

// Before their scales.
vec4 values_of(Strip strip, int quad) {
  if (is_plain) return float_quad(strip.pieces[bits == 32 ? quad : quad >> 1], quad & 1);
  if (is_integer) return code_step * vec4(uvec4(codes_of(strip)[quad]) >> uvec4(0, 8, 16, 24) & 0xFFu) - code_zero;
  if (!is_sparse) return from_small_floats(codes_of(strip)[quad]);
  const vec2 kept = is_half ? unpackHalf2x16(strip.pieces[0][quad])
                            : from_small_floats(strip.pieces[0][quad >> 1] >> 16 * (quad & 1)).xy;
  const uint places = strip.pieces[1].x >> 16 * strip.side + 4 * quad;
  const uvec4 all = uvec4(0, 1, 2, 3);
  return mix(mix(vec4(0), kept.xxxx, equal(all, uvec4(places & 3))), kept.yyyy, equal(all, uvec4(places >> 2 & 3)));
}

// The very floats that the file holds.
vec4 weights_of(Strip strip, int quad) {
  if (is_plain) return values_of(strip, quad);
  precise vec4 weights = slope_of(strip) * values_of(strip, quad) - offset_of(strip);
  return weights;
}
