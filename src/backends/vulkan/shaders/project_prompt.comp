#version 460
// The prompt product without cooperative matrices, on halves or on the integer dot products of bytes. A thread
// has every sixteenth row of every sixteenth slot.
#define ARGUMENTS PromptArguments
#include "common.glsl"
#include "prompt_product.glsl"

layout(constant_id = 6) const bool takes_bytes = false;

const int own_rows = prompt_rows / 16;
const int own_slots = run_slots / 16;

float sums[own_slots][own_rows];

// As bytes, a strip is its signed weights, and then their slope and offset.
uvec4 widened(Strip strip, int octet) {
  if (takes_bytes && octet == 0) return codes_of(strip) * code_step + (128 - code_zero) * 0x01010101u ^ 0x80808080u;
  if (takes_bytes) return floatBitsToUint(vec4(slope_of(strip), offset_of(strip), 0, 0));
  const vec4 low = weights_of(strip, 2 * octet);
  const vec4 high = weights_of(strip, 2 * octet + 1);
  return uvec4(pack_halves(low.xz), pack_halves(low.yw), pack_halves(high.xz), pack_halves(high.yw));
}

void clear_sums() {
  [[unroll]] for (int i = 0; i < own_slots; ++i) {
    [[unroll]] for (int j = 0; j < own_rows; ++j) sums[i][j] = 0;
  }
}

void multiply_halves() {
  [[dont_unroll]] for (int octet = 0; octet < 4; ++octet) {
    uvec4 weights[own_rows];
    [[unroll]] for (int j = 0; j < own_rows; ++j)
      weights[j] = weight_lines[(16 * j + (thread_index() & 15)) * line_octets + octet];
    [[unroll]] for (int i = 0; i < rolled(own_slots); ++i) {
      const uvec4 values = slot_lines[(16 * i + (thread_index() >> 4)) * line_octets + octet];
      [[unroll]] for (int word = 0; word < 4; ++word) {
        const vec2 left = unpackHalf2x16(values[word]);
        [[unroll]] for (int j = 0; j < own_rows; ++j) {
          const vec2 right = unpackHalf2x16(weights[j][word]);
          precise float sum = fma(left.y, right.y, fma(left.x, right.x, sums[i][j]));
          sums[i][j] = sum;
        }
      }
    }
  }
}

void multiply_bytes() {
  uvec4 weights[own_rows][4];
  [[unroll]] for (int j = 0; j < 4 * own_rows; ++j)
    weights[j / 4][j & 3] = weight_lines[(j / 4 * 16 + (thread_index() & 15)) * line_octets + (j & 3)];
  [[unroll]] for (int i = 0; i < rolled(own_slots); ++i) {
    const int line = (16 * i + (thread_index() >> 4)) * line_octets;
    const uvec4 codes[2] = {slot_lines[line], slot_lines[line + 1]};
    const vec2 scales = uintBitsToFloat(slot_lines[line + 2].xy);
    [[unroll]] for (int j = 0; j < own_rows; ++j) {
      const vec2 terms = uintBitsToFloat(weights[j][1].xy);
      const int first = add_products(weights[j][0], codes[0], 0);
      const int last = add_products(weights[j][2], codes[1], has_halves ? 0 : first);
      precise float exact = terms.x * (has_halves ? first : last);
      if (has_halves) exact = fma(uintBitsToFloat(weights[j][3].x), float(last), exact);
      precise float sum = fma(exact, scales.x, sums[i][j]);
      if (has_min) sum = fma(-terms.y, scales.y, sum);
      sums[i][j] = sum;
    }
  }
}

void multiply_step() {
  if (takes_bytes) multiply_bytes();
  if (!takes_bytes) multiply_halves();
}

// Only constants index the sums, which keeps them in registers while the long part of the loop stays rolled.
void store_sums() {
  const int thread = thread_index();
  [[dont_unroll]] for (int turn = 0; turn < own_slots; ++turn) {
    [[unroll]] for (int i = 0; i < rolled(own_slots); ++i) {
      if (i != turn) continue;
      [[unroll]] for (int j = 0; j < own_rows; ++j) results[j * threads + thread] = sums[i][j];
    }
    store_results(ivec3(16 * turn + (thread >> 4), thread & 15, thread), ivec3(0, 16, threads), own_rows);
  }
}
