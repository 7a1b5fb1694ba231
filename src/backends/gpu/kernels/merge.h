#pragma once

// Joins the splits of decode attention. Every eighth split goes into one bundle, and then the bundles are merged. Both
// kernels keep that order, and so give the same bits.
#include "backends/gpu/kernels/softmax.h"

namespace ochre::gpu {

constexpr int bundles = common_threads / 32;

DEVICE void add_faded(Partial& all, const Partial& partial) {
  const float fade = exp2(partial.highest - all.highest);
  all.total = fused(partial.total, fade, all.total);
  all.value = fused(partial.value, fade, all.value);
}

template <int count>
DEVICE Partial merged(const Partial (&partials)[count]) {
  Partial all = {lowest_finite, 0, 0};
#pragma unroll
  for (const Partial& partial : partials) all.highest = larger_float(all.highest, partial.highest);
#pragma unroll
  for (const Partial& partial : partials) add_faded(all, partial);
  return all;
}

// The splits of one output of a slot.
class MergedColumn : public AttendedColumn {
 public:
  DEVICE MergedColumn(const AttendArguments& arguments, int slot, int column)
      : MergedColumn(arguments, slot, column,
                     arguments.value_size.divide(
                         least(column, arguments.attention.heads * arguments.attention.value_size - 1))) {}

  DEVICE bool has(int split) const { return splits_.has(split); }
  DEVICE Partial split(int index) const {
    if (!has(index)) return {lowest_score, 0, 0};
    const Vector<float, 2> scores = scores_[index];
    return {scores.x, scores.y, values_[index * stride_]};
  }

 private:
  DEVICE MergedColumn(const AttendArguments& arguments, int slot, int column, Divisor::Result in_head)
      : AttendedColumn(arguments, slot, column, in_head.quotient),
        stride_(arguments.attention.padded_size),
        splits_(arguments, arguments.attention.slots[slot].position) {
    const Attention& attention = arguments.attention;
    const int64_t first_entry = (slot * attention.heads + in_head.quotient) * arguments.splits.value;
    scores_ = reinterpret_cast<const Vector<float, 2>*>(arguments.partial_scores) + first_entry;
    values_ = arguments.partial_values + first_entry * stride_ + in_head.remainder;
  }

  int stride_;
  Splits splits_;
  const Vector<float, 2>* scores_;
  const float* values_;
};

// For few slots: one workgroup for each 32 outputs of a slot, in which each run of 32 lanes has a bundle.
DEVICE void merge_splits(const AttendArguments& arguments) {
  auto& by_run = shared<Partial[32][bundles]>();
  const auto [band, slot] = arguments.slots.divide(group_index());
  const int lane = thread_index() % 32;
  const int run = thread_index() / 32;
  const MergedColumn column(arguments, slot, band * 32 + lane);
  Partial own[most_splits / bundles];
#pragma unroll
  for (int i = 0; i < most_splits / bundles; ++i) own[i] = column.split(run + i * bundles);
  by_run[lane][run] = merged(own);
  barrier();
  if (run == 0) column.finish(merged(by_run[lane]));
}

// For many: one thread for each output, which spends nothing on empty splits.
DEVICE void merge_columns(const AttendArguments& arguments) {
  const int width = arguments.attention.heads * arguments.attention.value_size;
  const auto [stretch, slot] = arguments.slots.divide(group_index());
  const int index = stretch * common_threads + thread_index();
  if (index >= round_up(width, group_weights)) return;
  const MergedColumn column(arguments, slot, index);
  Partial all[bundles];
#pragma unroll
  for (int i = 0; i < bundles; ++i) all[i] = column.split(i);
  // A bundle of one split is that split.
  if (column.has(bundles)) {
#pragma unroll
    for (Partial& bundle : all) bundle = {larger_float(lowest_finite, bundle.highest), 0, 0};
#pragma unroll 1
    for (int first = bundles; column.has(first); first += bundles) {
#pragma unroll
      for (int i = 0; i < bundles; ++i) all[i].highest = larger_float(all[i].highest, column.split(first + i).highest);
    }
#pragma unroll 1
    for (int first = 0; column.has(first); first += bundles) {
#pragma unroll
      for (int i = 0; i < bundles; ++i) add_faded(all[i], column.split(first + i));
    }
  }
  column.finish(merged(all));
}

}  // namespace ochre::gpu
