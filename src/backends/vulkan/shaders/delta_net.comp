#version 460
// The gated delta net, whole, for both phases. The grid is value heads by the slots at which a run may start. A
// workgroup of 512 keeps its head's matrix in registers through the whole run, two lines in each team. Heads are padded
// with zeros to 128. A state is [piece][thread], and then the last inputs [age][query, key, value][128].
#define ARGUMENTS DeltaArguments
#include "common.glsl"
#include "stage.glsl"

const int full_size = 128;
const int channels = 3 * full_size;
const int chunk = 16;  // slots that are prepared together

shared float mixed[chunk][channels];  // query, key and value; the result then takes the value's place
shared vec4 gains[chunk];             // the scales of the query and the key, the fade, and the strength
shared int states[chunk];

int size;
int head;
vec4 lines[2][4];

Address state_at(int place) {
  return advanced(arguments.states, place * arguments.value_heads + head, 4 * full_size * (full_size + 9));
}
float input_at(int slot, int column) { return FloatsIn(arguments.from).at[slot * arguments.input_width + column]; }

// Quad 0 to 3 of this lane's sixteen elements.
vec4 own_quad(int index, int kind, int quad) {
  const int at = kind * full_size + 32 * quad + 4 * (thread_index() & 7);
  return vec4(mixed[index][at], mixed[index][at + 1], mixed[index][at + 2], mixed[index][at + 3]);
}

float squares_of(int index, int kind) {
  precise float squares = 0;
  [[unroll]] for (int quad = 0; quad < 4; ++quad) squares += squares_of(own_quad(index, kind, quad));
  return team_sum(squares);
}

float line_dot(int line, vec4 vector[4]) {
  precise vec4 sums = lines[line][0] * vector[0];
  [[unroll]] for (int quad = 1; quad < 4; ++quad) sums = fma(lines[line][quad], vector[quad], sums);
  return team_sum(sum_of(sums));
}

// The fade and the strength.
vec2 gates_of(int slot) {
  const int at = 2 * (arguments.key_heads + arguments.value_heads) * size + head;
  const float decay = input_at(slot, at + arguments.value_heads) + FloatsIn(arguments.decay_biases).at[head];
  const float softened = decay > 20 ? log2_e * decay : log2(1 + exp2(log2_e * decay));
  return vec2(exp2(FloatsIn(arguments.decay_rates).at[head] * softened), sigmoid(input_at(slot, at)));
}

void advance(int index) {
  const vec4 gain = gains[index];
  vec4 query[4];
  vec4 key[4];
  [[unroll]] for (int quad = 0; quad < 4; ++quad) {
    query[quad] = own_quad(index, 0, quad);
    key[quad] = own_quad(index, 1, quad);
  }
  [[unroll]] for (int line = 0; line < 2; ++line) {
    const int at = 2 * full_size + 2 * (thread_index() >> 3) + line;
    precise float change = gain.w * gain.y * fma(-gain.z * gain.y, line_dot(line, key), mixed[index][at]);
    [[unroll]] for (int quad = 0; quad < 4; ++quad) {
      precise vec4 changed = fma(vec4(change), key[quad], lines[line][quad] * gain.z);
      lines[line][quad] = changed;
    }
    const float result = gain.x * line_dot(line, query);
    meet_lanes();
    if ((thread_index() & 7) == 0) mixed[index][at] = result;
  }
  if (states[index] < 0) return;
  Fours state = Fours(state_at(states[index]));
  [[unroll]] for (int i = 0; i < 8; ++i) state.at[i * threads + thread_index()] = lines[i / 4][i & 3];
}

// 32 threads norm and gate one slot's results.
void finish(int index, int slot, vec4 factors) {
  const int quad = thread_index() >> 3 & 3;
  const int column = head * size + 4 * (thread_index() & 31);
  const vec4 values = own_quad(index, 2, quad) * inverse_root(arguments.norm, squares_of(index, 2)) * factors;
  if (32 * quad >= size) return;
  const int width = arguments.value_heads * size;
  store_four(arguments.to, slot * width, column, width, values);
  stage_if_wanted(arguments.next, slot, column, values);
}

vec4 output_factors(int slot) {
  const int first_gate = (2 * arguments.key_heads + arguments.value_heads + head) * size;
  const int column = 4 * (thread_index() & 31);
  vec4 gates = load_four(arguments.from, slot * arguments.input_width + first_gate, column, size);
  [[unroll]] for (int i = 0; i < 4; ++i) gates[i] *= sigmoid(gates[i]);
  return gates * weights_of(arguments.norm, column);
}

void main() {
  const int thread = thread_index();
  const Slot start = SlotsIn(arguments.slots).at[group_y()];
  if (start.run == 0) return;
  size = arguments.norm.width;
  head = group_x();

  // Each of the first threads convolves one channel, and keeps its last inputs in `seen`.
  const int kind = min(thread >> 7, 2);
  const int key_head = arguments.is_tiled != 0 ? modulo(head, arguments.key_heads)
                                               : over(head, over(arguments.value_heads, arguments.key_heads));
  const int channel = (kind * arguments.key_heads + (kind == 2 ? head : key_head)) * size + min(thread & 127, size - 1);
  const int kept_at = full_size * full_size + min(thread, channels - 1);
  const vec4 taps = FoursIn(arguments.taps).at[channel];
  vec4 seen = vec4(0);
  [[unroll]] for (int i = 0; i < 8; ++i) lines[i / 4][i & 3] = vec4(0);
  if (start.position > 0) {
    const Address before = state_at(start.state_before);
    [[unroll]] for (int age = 0; age < 3; ++age) seen[age + 1] = FloatsIn(before).at[kept_at + age * channels];
    [[unroll]] for (int i = 0; i < 8; ++i) lines[i / 4][i & 3] = FoursIn(before).at[i * threads + thread];
  }

  [[dont_unroll]] for (int first = group_y(); first < group_y() + start.run; first += chunk) {
    const int count = min(group_y() + start.run - first, chunk);
    const int own_index = min(thread >> 5, count - 1);
    const vec4 factors = output_factors(first + own_index);
    const vec2 gates = gates_of(first + own_index);
    const int own_state = SlotsIn(arguments.slots).at[first + own_index].state_after;
    // The loads go first and together, and wait in shared memory.
    if (thread < channels) {
      [[unroll]] for (int index = 0; index < chunk; ++index)
        mixed[index][thread] = input_at(first + min(index, count - 1), channel);
    }
    if ((thread & 31) == 0) states[thread >> 5] = own_state;
    barrier();
    [[dont_unroll]] for (int index = 0; index < count && thread < channels; ++index) {
      seen = vec4(seen.yzw, mixed[index][thread]);
      precise vec4 terms = seen * taps;
      const float sum = sum_of(terms);
      mixed[index][thread] = (thread & 127) < size ? sum * sigmoid(sum) : 0;
      if (states[index] < 0) continue;
      [[unroll]] for (int age = 0; age < 3; ++age)
        Floats(state_at(states[index])).at[kept_at + age * channels] = seen[age + 1];
    }
    barrier();
    const vec2 lengths = vec2(squares_of(own_index, 0), squares_of(own_index, 1)) + arguments.length_epsilon;
    if ((thread & 31) == 0) gains[thread >> 5] = vec4(inversesqrt(lengths * vec2(size, 1)), gates);
    barrier();
    [[dont_unroll]] for (int index = 0; index < count; ++index) advance(index);
    barrier();
    if (thread >> 5 < count) finish(own_index, first + own_index, factors);
    barrier();
  }
}
