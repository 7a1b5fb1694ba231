#pragma once

// The gated delta net, whole, for both phases. A workgroup takes one value head through one run of slots, 16 at a time.
// Its matrix stays in registers throughout. Heads are padded with zeros to 128. A state is [piece][thread], and then
// the last inputs [age][query, key, value][128].
#include "backends/gpu/kernels/product.h"
#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

constexpr int delta_chunk = delta_threads / 32;
constexpr int delta_share = delta_size / 32;
using Four = Vector<float, 4>;

enum DeltaKind : int { query_kind, key_kind, value_kind, gate_kind, delta_kinds };
static_assert(delta_threads == delta_kinds * delta_size);

struct alignas(16) DeltaMemory {
  struct alignas(16) Scalars {
    float fade;
    float strength;
    int state_after;
  };
  float mixed[delta_chunk][delta_kinds][delta_size];  // results replace the values
  Scalars scalars[delta_chunk];
};

// The workgroup's head and run.
struct DeltaPlace {
  const DeltaArguments& net;
  int head;
  int first_slot;
  const float* before;  // null at the start of a sequence

  DEVICE float* state(int64_t place) const {
    return net.states + (place * net.value_heads + head) * delta_state_floats;
  }
  DEVICE const float* input(int slot) const { return net.input + int64_t{first_slot + slot} * net.input_width; }
};

// A thread's channel of the convolution. A gate's takes only its present input, and is multiplied by the norm's weight.
class DeltaChannel {
 public:
  DEVICE explicit DeltaChannel(const DeltaPlace& place) {
    const DeltaArguments& net = place.net;
    const unsigned head = place.head;
    const int key_head = net.tiled != 0 ? head % net.key_heads : head / (net.value_heads / net.key_heads);
    const int at = least(thread_index() % delta_size, net.size - 1);
    const int own_head = kind() < value_kind ? kind() * net.key_heads + key_head
                                             : 2 * net.key_heads + (kind() - value_kind) * net.value_heads + head;
    column_ = own_head * net.size + at;
    const bool is_gate = kind() == gate_kind;
    taps_ = is_gate ? Four{0, 0, 0, 1} : reinterpret_cast<const Four*>(net.taps)[column_];
    weight_ = thread_index() % delta_size >= net.size ? 0 : is_gate ? net.norm.weights[at] : 1;
#pragma unroll
    for (int age = 0; age < 3; ++age)
      seen_[age + 1] = is_gate || place.before == nullptr ? 0 : place.before[kept_at(age)];
  }

  DEVICE void fetch(const DeltaPlace& place, int first, int count) {
    const float* from = place.input(first) + column_;
    ahead_[0] = *from;
    if (count == 1) return;
#pragma unroll
    for (int i = 1; i < delta_chunk; ++i) ahead_[i] = from[least(i, count - 1) * place.net.input_width];
  }

  DEVICE void convolve(const DeltaPlace& place, int count, DeltaMemory& memory) {
    const auto own = [&](int index) -> float& { return memory.mixed[index][kind()][thread_index() % delta_size]; };
    own(0) = ahead_[0];
    if (count > 1) {
#pragma unroll
      for (int i = 1; i < delta_chunk; ++i) own(i) = ahead_[i];
    }
#pragma unroll 1
    for (int index = 0; index < count; ++index) {
      seen_ = {seen_.y, seen_.z, seen_.w, own(index)};
      const float sum = fused(seen_.w, taps_.w, fused(seen_.z, taps_.z, fused(seen_.y, taps_.y, seen_.x * taps_.x)));
      own(index) = sum * weight_ * sigmoid(sum);
      if (const int after = memory.scalars[index].state_after; after >= 0 && kind() != gate_kind) {
#pragma unroll
        for (int age = 0; age < 3; ++age) place.state(after)[kept_at(age)] = seen_[age + 1];
      }
    }
  }

 private:
  static DEVICE int kind() { return thread_index() / delta_size; }
  static DEVICE int kept_at(int age) { return (delta_size + 3 * age) * delta_size + thread_index(); }

  int column_;
  float weight_;
  Four taps_;
  Four seen_;
  float ahead_[delta_chunk];
};

// What a slot says of the whole head, on its way from memory.
struct DeltaGates {
  float strength;
  float decay;
  float rate;
  int state_after;

  DEVICE DeltaGates(const DeltaPlace& place, int slot) {
    const DeltaArguments& net = place.net;
    const float* gates = place.input(slot) + 2 * (net.key_heads + net.value_heads) * net.size + place.head;
    strength = gates[0];
    decay = gates[net.value_heads] + net.decay_biases[place.head];
    rate = net.decay_rates[place.head];
    state_after = net.slots[place.first_slot + slot].state_after;
  }

  DEVICE DeltaMemory::Scalars scalars() const {
    return {exp2(rate * (decay > 20 ? log2_e * decay : log2(1 + exp2(log2_e * decay)))), sigmoid(strength),
            state_after};
  }
};

DEVICE float squares_of(Four own) {
  return reduce_32(fused(own.w, own.w, fused(own.z, own.z, fused(own.y, own.y, own.x * own.x))), plus);
}

// 16 neighbouring lanes share four lines of the matrix. Each lane numbers the four from a different one, so that two
// exchanges leave it with one line's sum to finish, and none has to choose what to send.
class DeltaMatrix {
 public:
  DEVICE explicit DeltaMatrix(const DeltaPlace& place) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      lines_[i] =
          place.before != nullptr
              ? as<Four>(load_once(reinterpret_cast<const Piece*>(place.before) + i * delta_threads + thread_index()))
              : 0;
    }
    // Partners at the later steps must agree on it, and may differ in any lower bit of their index.
    uint32_t own = thread_index() % 4;
    if (const uint32_t other = partner<2>(own); (thread_index() & 4) != 0) own = other;
    if (const uint32_t other = partner<3>(own); (thread_index() & 8) != 0) own = other;
    own_line_ = thread_index() / 16 * 4 + own;
  }

  DEVICE void advance(const DeltaPlace& place, int index, DeltaMemory& memory) {
    auto& mixed = memory.mixed[index];
    const auto share = [&](int kind, int half) {
      return reinterpret_cast<const Four*>(mixed[kind])[16 * half + thread_index() % 16];
    };
    const Four key[] = {share(key_kind, 0), share(key_kind, 1)};
    const Four query[] = {share(query_kind, 0), share(query_kind, 1)};
    const DeltaMemory::Scalars scalars = memory.scalars[index];
    const float value = mixed[value_kind][own_line_];
    float changes[4] = {scalars.strength * fused(-scalars.fade, own_dot(key), value)};
    changes[1] = swapped<0>(changes[0]);
    changes[2] = swapped<1>(changes[0]);
    changes[3] = swapped<1>(changes[1]);
#pragma unroll
    for (int i = 0; i < 8; ++i)
      lines_[i] = __builtin_elementwise_fma(Four(changes[i / 2]), key[i % 2], lines_[i] * scalars.fade);
    const float result = own_dot(query);
    run_barrier();  // other lanes have read the value
    if (thread_index() % 16 < 4) mixed[value_kind][own_line_] = result;
    if (scalars.state_after < 0) return;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      reinterpret_cast<Four*>(place.state(scalars.state_after))[i * delta_threads + thread_index()] = lines_[i];
  }

 private:
  template <int step>
  static DEVICE float swapped(float value) {
    return as<float>(partner<step>(as<uint32_t>(value)));
  }

  DEVICE float own_dot(const Four (&vector)[2]) const {
    float sums[4];
#pragma unroll
    for (int line = 0; line < 4; ++line) {
      sums[line] = lines_[2 * line].x * vector[0].x;
#pragma unroll
      for (int i = 1; i < 8; ++i) sums[line] = fused(lines_[2 * line + i / 4][i % 4], vector[i / 4][i % 4], sums[line]);
    }
    const float first = sums[0] + swapped<0>(sums[1]);
    return reduce<2, 3>(first + swapped<1>(sums[2] + swapped<0>(sums[3])), plus);
  }

  Four lines_[8];
  int own_line_;
};

// 32 lanes bring a slot's query or key to its length.
DEVICE void normalise(const DeltaArguments& net, int kind, float (&mixed)[delta_size]) {
  Four& own = reinterpret_cast<Four*>(mixed)[fresh_lane()];
  own *= inverse_sqrt((squares_of(own) + net.length_epsilon) * (kind == query_kind ? net.size : 1));
}

// 32 lanes norm and gate one group of a slot's results.
DEVICE void finish_delta(const DeltaPlace& place, int slot, int group, const float (&mixed)[delta_kinds][delta_size]) {
  const DeltaArguments& net = place.net;
  const int lane = fresh_lane();
  const int at = 32 * group + lane;
  if (at >= net.size) return;
  const float squares = squares_of(reinterpret_cast<const Four*>(mixed[value_kind])[lane]);
  const float value = mixed[value_kind][at] * inverse_sqrt(fused(squares, reciprocal(net.size), net.norm.epsilon)) *
                      mixed[gate_kind][at];
  const int column = place.head * net.size + at;
  net.output[int64_t{place.first_slot + slot} * (net.value_heads * net.size) + column] = value;
  if (net.next.blocks != nullptr)
    stage(net.next, place.first_slot + slot, column, value, norm_weight(net.next, column));
}

// One workgroup for each value head, and each slot at which a run may start.
DEVICE void delta_net(const DeltaArguments& arguments) {
  auto& memory = shared<DeltaMemory>();
  const unsigned heads = arguments.value_heads;
  DeltaPlace place{arguments, static_cast<int>(group_index() % heads), static_cast<int>(group_index() / heads),
                   nullptr};
  const Slot start = arguments.slots[place.first_slot];
  if (start.run == 0) return;
  if (start.position > 0) place.before = place.state(start.state_before);
  const auto own_slot = [&](int first) { return least(first + thread_index() % delta_chunk, start.run - 1); };
  DeltaGates gates(place, own_slot(0));
  DeltaChannel channel(place);
  channel.fetch(place, 0, least(start.run, delta_chunk));
  DeltaMatrix matrix(place);
  const int run = uniform(thread_index() / 32);
#pragma unroll 1
  for (int first = 0; first < start.run; first += delta_chunk) {
    const int count = least(start.run - first, delta_chunk);
    if (thread_index() < delta_chunk) memory.scalars[thread_index()] = gates.scalars();
    barrier();
    channel.convolve(place, count, memory);
    if (const int next = first + delta_chunk; next < start.run) {
      gates = DeltaGates(place, own_slot(next));
      channel.fetch(place, next, least(start.run - next, delta_chunk));
    }
    barrier();
#pragma unroll 1
    for (int task = run; task < 2 * count; task += delta_chunk)
      normalise(arguments, task % 2, memory.mixed[task / 2][task % 2]);
    barrier();
#pragma unroll 1
    for (int index = 0; index < count; ++index) matrix.advance(place, index, memory);
    barrier();
#pragma unroll 1
    for (int task = run; task < delta_share * count; task += delta_chunk)
      finish_delta(place, first + task / delta_share, task % delta_share, memory.mixed[task / delta_share]);
  }
}

}  // namespace ochre::gpu
