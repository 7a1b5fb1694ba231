#pragma once

// What the attention kernels share. Scores are powers of two.
#include "backends/gpu/kernels/rotate.h"
#include "backends/gpu/kernels/stage.h"

namespace ochre::gpu {

constexpr float lowest_score = -__builtin_inff();
constexpr float lowest_finite = -0x1p127F;  // as a highest score, it makes a softmax over nothing all zeros

DEVICE int first_seen(const Attention& attention, int position) {
  return position < attention.window ? 0 : position - attention.window + 1;
}

// The pages that a decode row sees are dealt into equal runs.
struct Splits {
  int first_page;
  int end_page;
  int split_pages;

  DEVICE Splits(const AttendArguments& arguments, unsigned position)
      : first_page(static_cast<unsigned>(first_seen(arguments.attention, position)) / page_keys),
        end_page(position / page_keys + 1) {
    const int pages = end_page - first_page;
    split_pages = pages <= arguments.whole_pages ? pages : arguments.splits.divide(pages - 1).quotient + 1;
  }
  DEVICE bool has(int split) const { return first(split) < end_page; }
  DEVICE int first(int split) const { return first_page + split * split_pages; }
  DEVICE int end(int split) const { return least(first(split + 1), end_page); }
};

DEVICE float total_with_sink(const Attention& attention, int head, float highest, float total) {
  return attention.sinks != nullptr ? total + exp2(log2_e * attention.sinks[head] - highest) : total;
}

// What multiplies one column of a slot's output.
DEVICE float output_gate(const Attention& attention, int slot, int column) {
  return attention.gated != 0 ? sigmoid(head_values(attention, slot, -attention.heads)[column]) : 1;
}

// A softmax over some keys, before its division.
struct Partial {
  float highest;
  float total;
  float value;
};

// One output of a decode slot, which may lie past the width. Its loads are apart from `finish`, so that they start
// early.
class AttendedColumn {
 public:
  DEVICE AttendedColumn(const AttendArguments& arguments, int slot, int column, int head)
      : arguments_(arguments),
        width_(arguments.attention.heads * arguments.attention.value_size),
        slot_(slot),
        column_(column),
        head_(head),
        gate_(output_gate(arguments.attention, slot, least(column, width_ - 1))),
        next_weight_(norm_weight(arguments.next, column)) {}

  // 32 neighbouring lanes call it together.
  DEVICE void finish(const Partial& all) const {
    const float value =
        column_ < width_
            ? all.value * reciprocal(total_with_sink(arguments_.attention, head_, all.highest, all.total)) * gate_
            : 0;
    if (column_ < width_) arguments_.output[slot_ * width_ + column_] = value;
    if (arguments_.next.blocks != nullptr) stage(arguments_.next, slot_, column_, value, next_weight_);
  }

 private:
  const AttendArguments& arguments_;
  int width_;
  int slot_;
  int column_;
  int head_;
  float gate_;
  float next_weight_;
};

// For prompts, whose kernels have no registers to spare. One thread for each column of a slot.
DEVICE void gate_output(const AttendArguments& arguments) {
  const int width = arguments.attention.heads * arguments.attention.value_size;
  const unsigned slot_groups = divide_up(width, common_threads);
  const int slot = group_index() / slot_groups;
  const int column = group_index() % slot_groups * common_threads + thread_index();
  if (column < width)
    arguments.output[int64_t{slot} * width + column] *= output_gate(arguments.attention, slot, column);
}

}  // namespace ochre::gpu
