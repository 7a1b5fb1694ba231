#pragma once

// Products of up to four decode rows on int8 matrix tiles. Slots take the tile's columns by their rank, so that a few
// slots leave each lane few sums to scale, which is most of the work.
#include "backends/gpu/kernels/project_decode.h"

namespace ochre::gpu {

// How many workgroups a processor should hold.
constexpr int few_groups(LayoutId id) {
  return packing_of(id).is_narrow() && !packing_of(id).two_level() ? 2 : 1;
}

// A wave's work: a strand against the slots. Every word is loaded by one lane.
template <LayoutId id>
class FewSlice {
  static constexpr int slots = few_slots;
  static constexpr int tiles = band_rows / 16;
  static constexpr int parts = SliceSum<id>::parts;
  static constexpr int rows = tiles * lane_rows;
  static constexpr int columns = slots * lane_columns / 16;
  using Weights = Block<id, lane_quads>[rows];

 public:
  DEVICE FewSlice(const DecodeArguments& arguments, const BandWork& work, int strand, int first_slot)
      : arguments_(arguments), strand_(arguments, work, strand), first_slot_(first_slot) {}

  // One block at a time: on an H100, twice the waves beat a second block on its way.
  DEVICE void run(int strand, StagedBlock (&passing)[few_slots], float (&partials)[slots][most_strands][band_rows]) {
    const PackedRow<id> first(strand_.bands, arguments_.product.blocks, strand_.band, row_index(0));
#pragma unroll 1
    for (int block = strand_.first_block; block < strand_.end_block; ++block) {
      Weights weights;
#pragma unroll
      for (int r = 0; r < rows; ++r) {
        weights[r] = first.below(row_index(r) - row_index(0)).template load_block<lane_quads>(block, quad_of(0));
      }
      RelayedSlots relayed;
      relayed.fetch(input(relayed.slot())[block]);
      relayed.hand_round(passing);
      add(weights, passing);
    }
#pragma unroll
    for (int r = 0; r < rows; ++r) {
#pragma unroll
      for (int b = 0; b < columns; ++b)
        partials[column_rank(column_of(b))][strand][row_index(r)] = running_[r][b].total;
    }
  }

 private:
  static DEVICE int row_index(int r) { return 16 * (r / lane_rows) + row_of(r % lane_rows); }
  DEVICE const StagedBlock* input(int rank) const {
    const int slot = least(first_slot_ + rank, arguments_.product.slots - 1);
    return arguments_.input.blocks + static_cast<unsigned>(slot * arguments_.product.blocks);
  }

  DEVICE void add(const Weights& weights, const StagedBlock (&passing)[slots]) {
    const auto input_of = [&](int rank) -> const StagedBlock& { return passing[rank % slots]; };
#pragma unroll
    for (int group = 0; group < block_groups; ++group) {
      if (group > 0) run_barrier();  // or the compiler starts all the groups at once, and spills
      Sums<int> sums[tiles][parts] = {};
      Sums<int> first_half_sums = {};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        ByteLeft lefts[tiles];
        ByteRight right;
#pragma unroll
        for (int n = 0; n < right_lines; ++n) {
          const int8_t* codes = input_of(column_rank(right_line(n))).codes + 4 * quad_of(0);
          const auto quads = *reinterpret_cast<const Vector<uint32_t, lane_quads>*>(codes + 32 * group + 16 * half);
#pragma unroll
          for (int q = 0; q < lane_quads; ++q) right.quads[n][q] = quads[q];
        }
#pragma unroll
        for (int i = 0; i < rows * lane_quads; ++i) {
          const int r = i / lane_quads;
          lefts[r / lane_rows].quads[r % lane_rows][i % lane_quads] =
              weights[r].operand(group, half, i % lane_quads, quad_of(0));
        }
#pragma unroll
        for (int tile = 0; tile < tiles; ++tile) multiply(sums[tile][half % parts], lefts[tile], right);
        if (SliceSum<id>::splits_sum && half == 0) multiply(first_half_sums, all_ones(), right);
      }
#pragma unroll
      for (int b = 0; b < columns; ++b) {
        const StagedBlock& staged = input_of(column_rank(column_of(b)));
#pragma unroll
        for (int r = 0; r < rows; ++r) {
          int own[parts];
#pragma unroll
          for (int part = 0; part < parts; ++part) own[part] = sums[r / lane_rows][part].at[r % lane_rows][b];
          running_[r][b].add(group, weights[r].scales, own, staged.scales[group], staged.sums[group],
                             first_half_sums.at[0][b]);
          if (right_lines > 2 || group == block_groups - 1) running_[r][b].settle_all();
        }
      }
    }
  }

  const DecodeArguments& arguments_;
  Strand<id> strand_;
  int first_slot_;
  SliceSum<id> running_[rows][columns];
};

// One workgroup for each band and each four slots, with 32 threads for each strand. Integer layouts only.
template <LayoutId id>
DEVICE void project_few(const DecodeArguments& arguments) {
  if constexpr (packing_of(id).is_integer()) {
    struct Memory {
      float partials[few_slots][most_strands][band_rows];
      StagedBlock passing[most_strands][few_slots];
      BandOutput outputs[few_slots][band_rows];
    };
    auto& memory = shared<Memory>();
    const auto [band, team] = arguments.teams.divide(group_index());
    const int first_slot = team * few_slots;
    const int count = least(arguments.product.slots - first_slot, few_slots);
    const BandWork work(arguments, band);
    const int lane = thread_index() % band_rows;
    const int runs = arguments.threads / band_rows;
    const int run = thread_index() / band_rows;
    for (int i = runs - 1 - run; i < count; i += runs)
      memory.outputs[i][lane] = BandOutput(arguments, work, first_slot + i);
#pragma unroll 1
    for (int strand = uniform(thread_index() / wave_size); strand < arguments.strands;
         strand += arguments.threads / wave_size) {
      FewSlice<id>(arguments, work, strand, first_slot).run(strand, memory.passing[run], memory.partials);
      if (wave_size == 32) break;
    }
    barrier();
    for (int i = run; i < count; i += runs)
      BandOutput(memory.outputs[i][lane]).finish(arguments, memory.partials[i][0]);
  }
}

}  // namespace ochre::gpu
