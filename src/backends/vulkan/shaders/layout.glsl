// The fields of a `Layout`, and what `Packing` derives from them. A shader's own constants come before these.
layout(constant_id = 8) const bool has_pieces = false;  // whether each part's `bands` is a list of allocations
layout(constant_id = 9) const int element = 0;
layout(constant_id = 10) const int bits = 4;
layout(constant_id = 11) const int high_bits = 0;
layout(constant_id = 12) const int code_step = 1;
layout(constant_id = 13) const int zero = 0;
layout(constant_id = 14) const bool is_signed = false;
layout(constant_id = 15) const int group_size = 32;
layout(constant_id = 16) const int span = 32;
layout(constant_id = 17) const int scale_kind = 2;
layout(constant_id = 18) const int scale_bytes = 2;
layout(constant_id = 19) const int term_kind = 0;
layout(constant_id = 20) const int term_bytes = 0;
layout(constant_id = 21) const int fraction_bits = 0;
layout(constant_id = 22) const bool is_sparse = false;
layout(constant_id = 23) const int table_size = 0;  // zero: none
layout(constant_id = 24) const int table_0 = 0;     // four entries each
layout(constant_id = 25) const int table_4 = 0;
layout(constant_id = 26) const int table_8 = 0;
layout(constant_id = 27) const int table_12 = 0;
layout(constant_id = 28) const int sign_kind = 0;
layout(constant_id = 29) const int first_point = 0;
layout(constant_id = 30) const int point_weights = 8;
layout(constant_id = 31) const int point_high_bits = 0;
layout(constant_id = 32) const int group_scale_bits = 4;

// These follow the enumerations of weights/layout.h.
const bool is_integer = element == 0;
const bool is_half = element == 2;
const bool is_e4m3 = element == 4;
const bool is_e3m2 = element == 6;
const bool has_power_scale = scale_kind == 1;
const bool has_min = scale_kind == 3;
const bool has_real_scale = scale_kind == 4;
const bool has_log_scale = scale_kind == 5;  // always with gains: see weights/log_scale.h
const bool has_nibble_terms = term_kind == 3;
const bool has_float_terms = term_kind == 4;
const bool is_lattice = term_kind == 5;
const bool has_even_signs = sign_kind == 2;
const bool has_octet_signs = sign_kind == 3;
const bool has_sign_word = (sign_kind + 1) / 2 == 1;

const bool is_plain = scale_bytes + int(is_sparse) == 0;
const bool has_records = int(is_lattice) + int(is_sparse) > 0;
const bool has_table = table_size > 0;
const bool has_halves = group_size < 32;  // whether each side of a group has its own scale
const bool two_level = term_kind != 0;
const int top_bits = bits == 7 ? 1 : 0;
const int low_bits = bits - high_bits - top_bits;
const int scale_blocks = span > block_weights ? span / block_weights : 1;
const int block_scale_bytes = scale_bytes * scale_blocks * block_weights / span;

int half_piece(int width, int group, int side) { return width == 8 ? 2 * group + side : group * width >> 2; }
int half_shift(int width, int group, int side) { return width == 8 ? 0 : 4 * side + (group * width & 3); }
uint quad_mask(int width) { return ((1u << min(width, 8)) - 1) * 0x01010101u; }

int terms_at(int blocks) { return blocks * bits * 16 * band_rows; }
int scales_at(int blocks) { return terms_at(blocks) + blocks * 4 * term_bytes * band_rows; }
int band_bytes(int blocks) {
  return scales_at(blocks) + divide_up(blocks, scale_blocks) * block_scale_bytes * band_rows;
}
