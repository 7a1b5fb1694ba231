#pragma once

// Brings a decode product's activations to 32 lanes. Vector loads return in order, so one that hits the cache still
// waits behind the weights that were asked for before it. Activations therefore travel with their weights, a few words
// to a lane, and are handed round through shared memory.
#include "backends/gpu/arch/arch.h"
#include "backends/gpu/kernels/arguments.h"

namespace ochre::gpu {

// One lane's share of one block. The lanes that are left over repeat the last.
class RelayedBlock {
  using Share = Vector<uint32_t, 2>;

 public:
  DEVICE void fetch(const StagedBlock* blocks, unsigned index) {
    share_ = reinterpret_cast<const Share*>(blocks)[index * shares + own()];
  }

  // The 32 lanes call this together, and may then read all of `into`.
  DEVICE void hand_round(StagedBlock& into) const {
    run_barrier();
    if (thread_index() % 32U < shares) reinterpret_cast<Share*>(&into)[thread_index() % 32] = share_;
    run_barrier();
  }

 private:
  static constexpr unsigned shares = sizeof(StagedBlock) / sizeof(Share);
  static DEVICE unsigned own() { return least<unsigned>(thread_index() % 32, shares - 1); }

  Share share_;
};

// One lane's share of a block's unrounded activations, for small floats. Where there is a dot2 they become halves, in
// steps of their group's scale.
class RelayedValues {
 public:
  using Value = decltype(__builtin_choose_expr(has_dot2, Half{}, 0.0F));
  struct alignas(16) Passing {
    Value values[block_weights];
    float units[block_groups];
  };

  DEVICE RelayedValues(const Staged& staged, unsigned block)
      : values_(reinterpret_cast<const Vector<float, 4>*>(staged.values)[32 * block + thread_index() % 32]),
        unit_(has_dot2 ? staged.blocks[block].scales[thread_index() % 32 / 8] : 1) {}

  // The 32 lanes call this together, and may then read all of `into`. `as_paired` gives each four a `HalfQuad`'s order.
  DEVICE void hand_round(Passing& into, bool as_paired) const {
    const Vector<float, 4> steps =
        (as_paired ? values_.xzyw : values_) * (has_dot2 && unit_ != 0 ? reciprocal(unit_) : 1);
    run_barrier();
    reinterpret_cast<Vector<Value, 4>*>(into.values)[thread_index() % 32] =
        __builtin_convertvector(steps, Vector<Value, 4>);
    if (has_dot2 && thread_index() % 8 == 0) into.units[thread_index() % 32 / 8] = unit_;
    run_barrier();
  }

  static DEVICE float unit(const Passing& passing, int group) { return has_dot2 ? passing.units[group] : 1; }
  static DEVICE float dot(HalfPair weights, HalfPair values, float sum) { return dot2(weights, values, sum); }
  static DEVICE float dot(HalfPair weights, Vector<float, 2> values, float sum) {
    return fused(weights.y, values.y, fused(weights.x, values.x, sum));
  }

 private:
  Vector<float, 4> values_;
  float unit_;  // zero in padding
};

// One lane's share of a block of each of `few_slots` slots. Eight lanes have a slot.
class RelayedSlots {
 public:
  static DEVICE int slot() { return thread_index() % 32 / 8; }

  // `from` is of this lane's slot.
  DEVICE void fetch(const StagedBlock& from) {
    codes_ = reinterpret_cast<const Piece*>(from.codes)[thread_index() % 8];
    rest_ = reinterpret_cast<const uint32_t*>(&from + 1)[thread_index() % 8 - 8];
  }

  // The 32 lanes call this together, and may then read all of `into`.
  DEVICE void hand_round(StagedBlock (&into)[few_slots]) const {
    run_barrier();
    reinterpret_cast<Piece*>(into[slot()].codes)[thread_index() % 8] = codes_;
    reinterpret_cast<uint32_t*>(&into[slot()] + 1)[thread_index() % 8 - 8] = rest_;
    run_barrier();
  }

 private:
  static_assert(few_slots == 4 && sizeof(StagedBlock) == 8 * (sizeof(Piece) + sizeof(uint32_t)));

  Piece codes_;
  uint32_t rest_;  // of the scales and sums
};

}  // namespace ochre::gpu
