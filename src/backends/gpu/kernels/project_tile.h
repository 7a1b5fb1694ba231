#pragma once

// Products of up to 16 decode rows on int8 matrix tiles. Scaling the sums is most of the work, so each takes just two
// instructions: a tile starts from `bias_bits`, which makes its integer result a float as it stands, and one fused
// multiply-add then takes off both the bias and the zero point, exactly.
#include "backends/gpu/kernels/project_decode.h"

namespace ochre::gpu {

constexpr float sum_bias = 0x1.8p23F;
constexpr int bias_bits = __builtin_bit_cast(int, sum_bias);
constexpr int column_teams = 16 / lane_columns;  // sets of lanes with the same columns

// One strand's part of shared memory. Rows are padded so that no access meets a bank twice.
union alignas(16) TileMemory {
  // A block of every slot's activations.
  struct {
    Piece codes[decode_slots][block_weights / piece_bytes + 1];
    // [group, for the scales; then group, for the terms][a lane's columns side by side]
    float factors[2 * block_groups][decode_slots];
  } passing;
  float partials[decode_slots][band_rows + 8];
};

// A wave's work: a strand against all the slots, which take the tile's columns by their rank.
template <LayoutId id>
class TileSlice {
  static constexpr Packing packing = packing_of(id);
  static constexpr int tiles = band_rows / 16;
  static constexpr int rows = tiles * lane_rows;
  // A slot's block is eight pieces of codes and eight words, and eight lanes carry one of each.
  static constexpr int carried = decode_slots * 8 / wave_size;
  // The other layouts have no registers for a second block.
  static constexpr bool looks_ahead = packing.is_narrow() && !packing.two_level();

  struct alignas(16) Factors {
    float at[lane_columns];
  };
  struct Fetched {
    Block<id, lane_quads> weights[rows];
    Piece codes[carried];
    uint32_t words[carried];
  };

 public:
  DEVICE TileSlice(const DecodeArguments& arguments, const BandWork& work, int strand)
      : arguments_(arguments), strand_(arguments, work, strand) {}

  DEVICE void run(TileMemory& memory) {
    Fetched next;
    if constexpr (looks_ahead) next = fetch(strand_.first_block);
#pragma unroll 1
    for (int block = strand_.first_block; block < strand_.end_block; ++block) {
      Fetched now = looks_ahead ? next : fetch(block);
      hand_round(now, memory);
      if (looks_ahead && block + 1 < strand_.end_block) next = fetch(block + 1);
#pragma unroll
      for (int group = 0; group < block_groups; ++group) {
        if (group > 0) run_barrier();  // or the compiler starts all the groups at once, and spills
        if constexpr (packing.top_bits() > 0) settle_codes(now.weights);
        add(now.weights, group, memory);
      }
    }
    wave_barrier();
#pragma unroll
    for (int r = 0; r < rows; ++r) {
#pragma unroll
      for (int b = 0; b < lane_columns; ++b)
        memory.partials[column_rank(column_of(b))][row_index(r)] = running_[r][b].total;
    }
  }

 private:
  static DEVICE int row_index(int r) { return 16 * (r / lane_rows) + row_of(r % lane_rows); }
  static DEVICE int carried_slot(int i) { return lane_index() / 8 + i * (wave_size / 8); }

  // A sum's worth of `sum_bias` must leave room for the zero point's lowest bit, so a step of two is in the operand.
  static constexpr int doubling(int group) {
    return SliceSum<id>::is_narrow && packing.step > 1 << Block<id>::lift(group) ? 1 : 0;
  }
  // What turns a tile's sum into steps of the weights' scale.
  static constexpr float unit(int group) {
    return static_cast<float>(packing.step) /
           (1 << (SliceSum<id>::is_narrow ? Block<id>::lift(group) + doubling(group) : 0));
  }

  // Keeps the compiler from unpacking a group's codes early. With codes of three fields, RDNA3 would otherwise spill.
  static DEVICE void settle_codes(Block<id, lane_quads> (&weights)[rows]) {
#pragma unroll
    for (int i = 0; i < rows * packing.bits * lane_quads; ++i) {
      auto& piece = weights[i / lane_quads / packing.bits].pieces[i / lane_quads % packing.bits];
      auto word = as<float>(uint32_t{piece[i % lane_quads]});
      settle(word);
      piece[i % lane_quads] = as<uint32_t>(word);
    }
  }

  DEVICE Fetched fetch(int block) const {
    const Product& product = arguments_.product;
    const PackedRow<id> first(strand_.bands, product.blocks, strand_.band, row_index(0));
    Fetched fetched;
#pragma unroll
    for (int r = 0; r < rows; ++r) {
      fetched.weights[r] = first.below(row_index(r) - row_index(0)).template load_block<lane_quads>(block, quad_of(0));
    }
#pragma unroll
    for (int i = 0; i < carried; ++i) {
      const int slot = least(carried_slot(i), product.slots - 1);
      const StagedBlock& from = arguments_.input.blocks[static_cast<unsigned>(slot * product.blocks + block)];
      fetched.codes[i] = reinterpret_cast<const Piece*>(from.codes)[lane_index() % 8];
      fetched.words[i] = reinterpret_cast<const uint32_t*>(&from + 1)[lane_index() % 8 - 8];
    }
    return fetched;
  }

  // The sum of a group's activations becomes the term that `add` needs.
  static DEVICE void hand_round(const Fetched& fetched, TileMemory& memory) {
    const int word = lane_index() % 8;
    float bias = 0;
#pragma unroll
    for (int group = 0; group < block_groups; ++group)
      bias = word % block_groups == group ? -sum_bias * unit(group) : bias;
    wave_barrier();
#pragma unroll
    for (int i = 0; i < carried; ++i) {
      const int slot = carried_slot(i);
      const auto sum = as<float>(fetched.words[i]);
      const float term = SliceSum<id>::has_min ? sum : fused(sum, -SliceSum<id>::zero, bias);
      memory.passing.codes[slot][word] = fetched.codes[i];
      memory.passing.factors[word][slot % column_teams * lane_columns + slot / column_teams] =
          word < block_groups ? as<float>(fetched.words[i]) : term;
    }
    wave_barrier();
  }

  DEVICE void add(const Block<id, lane_quads> (&weights)[rows], int group, const TileMemory& memory) {
    ByteRight rights[2];
#pragma unroll
    for (int i = 0; i < 2 * right_lines; ++i) {
      const Piece& piece = memory.passing.codes[column_rank(right_line(i / 2))][2 * group + i % 2];
      const auto quads = *reinterpret_cast<const Vector<uint32_t, lane_quads>*>(
          reinterpret_cast<const uint32_t*>(&piece) + quad_of(0));
#pragma unroll
      for (int q = 0; q < lane_quads; ++q) rights[i % 2].quads[i / 2][q] = quads[q];
    }
    const int team = column_rank(column_of(0));
    const auto scales = reinterpret_cast<const Factors*>(memory.passing.factors[group])[team];
    const auto terms = reinterpret_cast<const Factors*>(memory.passing.factors[block_groups + group])[team];
    Sums<int> first_half_sums = {};
    if constexpr (SliceSum<id>::splits_sum) multiply(first_half_sums, all_ones(), rights[0]);
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile) {
      ByteLeft lefts[2];
#pragma unroll
      for (int i = 0; i < 2 * lane_rows * lane_quads; ++i) {
        const int a = i / 2 / lane_quads;
        const int q = i / 2 % lane_quads;
        lefts[i % 2].quads[a][q] = weights[tile * lane_rows + a].operand(group, i % 2, q, quad_of(0))
                                   << doubling(group);
      }
      constexpr int parts = SliceSum<id>::parts;
      Sums<int> sums[parts];
#pragma unroll
      for (int i = 0; i < parts * lane_rows * lane_columns; ++i) {
        sums[i % parts].at[i / parts / lane_columns][i / parts % lane_columns] = parts == 1 ? bias_bits : 0;
      }
      if constexpr (parts == 1) {
        multiply(sums[0], lefts, rights);
      } else {
        multiply(sums[0], lefts[0], rights[0]);
        multiply(sums[1], lefts[1], rights[1]);
      }
#pragma unroll
      for (int i = 0; i < lane_rows * lane_columns; ++i) {
        const int a = i / lane_columns;
        const int b = i % lane_columns;
        const BlockScales<id>& own = weights[tile * lane_rows + a].scales;
        SliceSum<id>& running = running_[tile * lane_rows + a][b];
        const auto biased = as<float>(sums[0].at[a][b]);
        if constexpr (parts == 2) {
          running.add(group, own, {sums[0].at[a][b], sums[1].at[a][b]}, scales.at[b], terms.at[b],
                      first_half_sums.at[0][b]);
        } else if constexpr (packing.two_level() || packing.has_min()) {
          const float slope = own.group_scale(group, 0);
          const float min = own.group_min(group, 0);
          running.add_exact(group, own, fused(biased, slope, -sum_bias * slope), min * terms.at[b], scales.at[b]);
        } else {
          running.add_exact(group, own, fused(biased, unit(group), terms.at[b]), 0, scales.at[b]);
        }
        running.settle_all();
      }
    }
  }

  const DecodeArguments& arguments_;
  Strand<id> strand_;
  SliceSum<id> running_[rows][lane_columns];
};

// Each run of 32 threads takes one band of one slot at a time.
DEVICE void finish_tile(const DecodeArguments& arguments, int first_band, int bands, const TileMemory* memory) {
#pragma unroll 1
  for (int task = thread_index() / band_rows; task < bands * arguments.product.slots;
       task += static_cast<unsigned>(arguments.threads) / band_rows) {
    const auto [band, slot] = arguments.teams.divide(task);
    const float* partials = memory[band * arguments.strands].partials[slot];
    BandOutput(arguments, BandWork(arguments, first_band + band), slot)
        .finish<sizeof(TileMemory) / sizeof(float)>(arguments, partials);
  }
}

// One workgroup, of any whole number of waves, for each `group_bands` bands. Integer layouts only.
template <LayoutId id>
DEVICE void project_tile(const DecodeArguments& arguments) {
  if constexpr (packing_of(id).is_integer()) {
    auto& memory = shared<TileMemory[most_strands]>();
    const int first_band = group_index() * arguments.group_bands;
    const int bands = least(arguments.group_bands, arguments.bands - first_band);
#pragma unroll 1
    for (int task = uniform(thread_index() / wave_size); task < bands * arguments.strands;
         task += arguments.threads / wave_size) {
      const auto [band, strand] = arguments.band_strands.divide(task);
      TileSlice<id>(arguments, BandWork(arguments, first_band + band), strand).run(memory[task]);
    }
    barrier();
    finish_tile(reread(arguments), first_band, bands, memory);
  }
}

}  // namespace ochre::gpu
