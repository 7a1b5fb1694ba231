#pragma once

// Products for decode rows. A workgroup owns one band, so that it can also stage its 32 outputs for the next product.
// The dot kernel serves one slot and those of `project_few.h` and `project_tile.h` several. All feed exact integer sums
// to `SliceSum` and end in `BandOutput`, so they give the same bits.
#include "backends/gpu/kernels/product.h"
#include "backends/gpu/kernels/relay.h"
#include "backends/gpu/kernels/stage.h"
#include "backends/gpu/kernels/weights.h"

namespace ochre::gpu {

// The running sum of one slice of one row, for one slot.
template <LayoutId id>
struct SliceSum {
  static constexpr Packing packing = packing_of(id);
  // Integer sums in a group of activations: two where the weights' groups are half as long.
  static constexpr int parts = packing.strip_groups();
  static constexpr bool has_min = packing.has_min();
  // Whether the minimums need the sum of the first half of a group's activations.
  static constexpr bool splits_sum = has_min && parts == 2;
  static constexpr bool is_narrow = packing.is_narrow();
  // What the operands exceed their values by.
  static constexpr int zero = packing.is_signed() ? 0 : packing.zero;
  static_assert((is_narrow || packing.step == 1) && (!packing.two_level() || zero == 0));

  float total = 0;
  float scaled = 0;  // awaits the weights' scale
  float mins = 0;    // awaits their minimum's

  // The sum of weight * activation over a group, in steps of their scales. The sums are of `Block::operand` * code.
  static DEVICE float exact_sum(int group, const BlockScales<id>& scales, const int (&sums)[parts],
                                float activation_sum) {
    auto exact = sums[0] * scales.group_scale(group, 0);
    if constexpr (parts == 2 && packing.has_float_terms()) {
      exact = fused(sums[1], scales.group_scale(group, 1), exact);
    } else if constexpr (parts == 2) {
      exact += sums[1] * scales.group_scale(group, 1);
    }
    const float unit = static_cast<float>(packing.step) / (is_narrow ? 1 << Block<id>::lift(group) : 1);
    if constexpr (zero == 0) return exact * unit;
    return is_narrow ? fused(exact, unit, -zero * activation_sum) : fused(activation_sum, -zero, exact);
  }

  DEVICE void add(int group, const BlockScales<id>& scales, const int (&sums)[parts], float activation_scale,
                  float activation_sum, int first_half_sum) {
    float min = scales.group_min(group, 1) * activation_sum;
    if constexpr (splits_sum) min += (scales.group_min(group, 0) - scales.group_min(group, 1)) * first_half_sum;
    add_exact(group, scales, exact_sum(group, scales, sums, activation_sum), min, activation_scale);
  }

  // `min` is the group's minimum times the sum of its activations.
  DEVICE void add_exact(int group, const BlockScales<id>& scales, float exact, float min, float activation_scale) {
    const int weight = group * group_weights;
    constexpr int run = packing.span < block_weights ? packing.span : block_weights;
    constexpr float unit = packing.unit() / (is_narrow ? 1 : 1 << Block<id>::lift(0));
    const bool opens = weight % run == 0;
    scaled = opens ? exact * activation_scale : fused(exact, activation_scale, scaled);
    if constexpr (has_min) mins = opens ? min * activation_scale : fused(min, activation_scale, mins);
    if ((weight + group_weights) % run != 0) return;
    total = fused(scaled, float{scales.scale(group)} * unit, total);
    if constexpr (has_min) total = fused(mins, -float{scales.min_scale(group)}, total);
  }

  DEVICE void settle_all() {
    settle(total);
    settle(scaled);
    if constexpr (has_min) settle(mins);
  }
};

// As a tile's left operand, it sums the activations.
DEVICE ByteLeft all_ones() {
  ByteLeft ones;
#pragma unroll
  for (int i = 0; i < lane_rows * lane_quads; ++i) ones.quads[i / lane_quads][i % lane_quads] = quad_mask(1);
  return ones;
}

// Which band a workgroup has, and for which slot. Only the dot kernel serves stacks.
struct BandWork {
  MatrixPart part;
  int band;
  int slot = 0;
  int input_slot = 0;
  int matrix = 0;  // in a stack

  DEVICE BandWork(const DecodeArguments& arguments, int index) : band(index) {
    part = find_part(arguments.product, band_rows, band);
  }

  static DEVICE BandWork of_group(const DecodeArguments& arguments, int group) {
    const auto [band, slot] = arguments.teams.divide(group);
    BandWork work(arguments, band);
    work.slot = work.input_slot = slot;
    const Stack& stack = arguments.stack;
    if (stack.stacking == Stacking::none) return work;
    const auto [own_slot, run] = arguments.fan.divide(slot);
    if (stack.stacking == Stacking::by_run) work.matrix = run;
    if (stack.stacking == Stacking::of_picks) work.input_slot = slot * stack.fan;
    if (stack.stacking != Stacking::by_pick) return work;
    work.input_slot = own_slot;
    work.matrix = load_common(&stack.picks[slot].expert);
    return work;
  }
};

template <LayoutId id>
struct Strand {
  const char* bands;
  int band;
  int input_slot;
  int first_block;
  int end_block;

  DEVICE Strand(const DecodeArguments& arguments, const BandWork& work, int strand) : input_slot(work.input_slot) {
    // The sharer is the side of a gate pair, or the pick.
    const auto [sharer, slice] = arguments.matrix_slices.divide(strand);
    int matrix = work.matrix;
    if (arguments.stack.stacking == Stacking::of_picks) {
      input_slot += sharer;
      matrix = load_common(&arguments.stack.picks[input_slot].expert);
    }
    bands = either(strand >= arguments.slices, work.part, arguments.product.parts[1]).bands;
    band = work.band + matrix * (static_cast<unsigned>(work.part.rows) / band_rows);
    first_block = slice * arguments.slice_blocks;
    end_block = least(first_block + arguments.slice_blocks, arguments.product.blocks);
  }
};

// One output of the band. Its loads are apart from `finish`, so that they can overlap the product.
class BandOutput {
 public:
  BandOutput() = default;

  // 32 neighbouring lanes call both functions together.
  DEVICE BandOutput(const DecodeArguments& arguments, const BandWork& work, int slot) : slot_(slot) {
    const Product& product = arguments.product;
    row_ = work.band * band_rows + thread_index() % band_rows;
    inside_ = row_ < work.part.rows;
    output_ = product.output + (product.output_runs.offset(slot) + work.part.first_output + row_);
    bias_ = bias_of(work.part, row_, work.matrix);
    other_ = reads_output(product.finish) && inside_ ? *output_ : 0;
    if (product.finish == Finish::gate_pair) other_ = bias_of(product.parts[1], row_, work.matrix);
    next_weight_ = norm_weight(arguments.next, row_);
    const Stack& stack = arguments.stack;
    weight_ = stack.stacking == Stacking::by_pick && product.finish != Finish::store ? stack.picks[slot].weight : 1;
    factor_ = norm_factor(arguments.input, stack.stacking == Stacking::by_pick ? work.input_slot : slot);
  }

  // The 32 partial sums of each strand lie `stride` floats after the last one's.
  template <int stride = band_rows>
  DEVICE void finish(const DecodeArguments& arguments, const float* partials) const {
    const auto total = [&](int first_strand) {
      float sum = 0;
#pragma unroll 4
      for (int slice = 0; slice < arguments.slices; ++slice)
        sum += partials[(first_strand + slice) * stride + thread_index() % band_rows];
      return sum;
    };
    const float first = total(0);
    const float other = arguments.strands > arguments.slices ? fused(total(arguments.slices), factor_, other_) : other_;
    float value = inside_ ? weight_ * finished(arguments.product, fused(first, factor_, bias_), other) : 0;
    // A logit that is not finite stays so.
    if (arguments.cap != 0)
      value = fused(value, 0, arguments.cap * (2 * sigmoid(2 * value * reciprocal(arguments.cap)) - 1));
    if (inside_) *output_ = value;
    if (arguments.delivered != nullptr && inside_) {
      arguments.delivered[output_ - arguments.product.output] = value;
      if (!__builtin_isfinite(value)) arguments.faults[slot_] = 1;
    }
    if (arguments.next.blocks != nullptr) stage(arguments.next, slot_, row_, value, next_weight_);
  }

 private:
  float* output_;
  int slot_;
  int row_;
  float bias_;
  float other_;
  float next_weight_;
  float factor_;
  float weight_;
  bool inside_;
};

template <LayoutId id>
DEVICE void add_block(SliceSum<id>& sum, const Block<id>& block, const StagedBlock* input) {
  constexpr int parts = SliceSum<id>::parts;
  const auto load = [](const auto* from) { return has_scalar_loads ? load_common(from) : *from; };
  const auto scales = load(reinterpret_cast<const Vector<float, 4>*>(input->scales));
  const auto code_sums = load(reinterpret_cast<const Vector<float, 4>*>(input->sums));
#pragma unroll
  for (int group = 0; group < block_groups; ++group) {
    const Piece* pieces = reinterpret_cast<const Piece*>(input->codes) + 2 * group;
    const Piece codes[] = {load(pieces), load(pieces + 1)};
    int sums[parts] = {};
    int first_half_sum = 0;
#pragma unroll
    for (int quad = 0; quad < 8; ++quad) {
      int& own = sums[quad / 4 % parts];
      own = dot4(block.operand(group, quad / 4, quad % 4), codes[quad / 4][quad % 4], own);
      if (sum.splits_sum && quad < 4) first_half_sum = dot4(quad_mask(1), codes[0][quad], first_half_sum);
      // A point for each quad would otherwise be loaded for the whole block at once.
      if (packing_of(id).point_weights() == 4 && quad == 3) settle(sum.scaled);
    }
    sum.add(group, block.scales, sums, scales[group], code_sums[group], first_half_sum);
    // Relayed activations take vector registers, so not all may be loaded at once.
    if (!has_scalar_loads && group == 1) settle(sum.scaled);
  }
}

// Keeps several blocks on their way from memory.
template <LayoutId id>
DEVICE float integer_slice(const PackedRow<id>& row, const Strand<id>& strand, const StagedBlock* inputs,
                           unsigned first_input, StagedBlock& passing) {
  constexpr int bits = packing_of(id).bits;
  // As registers allow. With relayed activations, more was slower on an H200.
  constexpr bool is_narrow = packing_of(id).is_narrow();
  constexpr int depth = !has_scalar_loads ? (is_narrow && !SliceSum<id>::has_min ? 2 : 1)
                        : packing_of(id).has_min() || packing_of(id).is_lattice() || bits > 4 ? 1 + is_narrow
                                                                                              : 2 + is_narrow;
  Block<id> ahead[depth];
  RelayedBlock relayed[depth];
  const auto fetch = [&](int block, int i) {
    ahead[i] = row.load_block(block);
    if constexpr (!has_scalar_loads) relayed[i].fetch(inputs, first_input + block);
  };
#pragma unroll
  for (int i = 0; i < depth; ++i) {
    if (i == 0 || strand.first_block + i < strand.end_block) fetch(strand.first_block + i, i);
  }
  SliceSum<id> sum;
#pragma unroll 1
  for (int first = strand.first_block; first < strand.end_block; first += depth) {
#pragma unroll
    for (int i = 0; i < depth; ++i) {
      if (first + i >= strand.end_block) break;
      if constexpr (!has_scalar_loads) relayed[i].hand_round(passing);
      add_block(sum, ahead[i], has_scalar_loads ? inputs + (first_input + first + i) : &passing);
      settle(sum.total);  // so that the next block can land in this one's registers
      if (first + i + depth < strand.end_block) fetch(first + i + depth, i);
    }
  }
  return sum.total;
}

template <LayoutId id>
DEVICE float float_slice(const PackedRow<id>& row, const Strand<id>& strand, const float* input) {
  constexpr int batch = 8;
  constexpr int bits = packing_of(id).bits;
  constexpr int piece_weights = 8 * piece_bytes / bits;
  Vector<float, 4> sums = 0;
#pragma unroll 1
  for (int first = strand.first_block * bits; first < strand.end_block * bits; first += batch) {
    Piece pieces[batch];
#pragma unroll
    for (int i = 0; i < batch; ++i) pieces[i] = load_once(row.piece_address(0, first + i));
#pragma unroll
    for (int i = 0; i < batch; ++i) {
      const Group<id> weights = {{pieces[i]}};
#pragma unroll
      for (int at = 0; at < piece_weights; at += 4) {
        const auto values =
            load_common(reinterpret_cast<const Vector<float, 4>*>(input + (first + i) * piece_weights + at));
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[j] = fused(weights.real(at + j), values[j], sums[j]);
      }
      if (float first_sum = sums.x; i == batch / 2 - 1) {
        settle(first_sum);
        sums.x = first_sum;
      }
    }
  }
  return (sums.x + sums.y) + (sums.z + sums.w);
}

// Where a lane keeps two weights of every four, it picks their activations out of shared memory.
template <LayoutId id>
DEVICE float small_float_group(const Group<id>& weights, int group, const RelayedValues::Passing& passing) {
  constexpr bool is_sparse = packing_of(id).is_sparse;
  using Quad = Vector<RelayedValues::Value, 4>;
  const RelayedValues::Value* values = passing.values + group * group_weights;
  float sum = 0;
#pragma unroll
  for (int i = 0; i < (is_sparse ? 4 : 8); ++i) {
    HalfQuad quad;
    Quad four;
    if constexpr (is_sparse) {
      quad = weights.kept(i);
#pragma unroll
      for (int j = 0; j < 4; ++j) four[j % 2 * 2 + j / 2] = values[8 * i + j / 2 * 4 + weights.place(4 * i + j)];
    } else {
      quad = weights.halves(group, i);
      four = reinterpret_cast<const Quad*>(values)[i];
    }
    sum = RelayedValues::dot(quad.odd, four.zw, RelayedValues::dot(quad.even, four.xy, sum));
  }
  return sum;
}

template <LayoutId id>
DEVICE float small_float_slice(const PackedRow<id>& row, const Strand<id>& strand, const Staged& input,
                               unsigned first_input, RelayedValues::Passing& passing) {
  float total = 0;
#pragma unroll 1
  for (int index = strand.first_block; index < strand.end_block; ++index) {
    const RelayedValues relayed(input, first_input + index);
    const Block<id> block = row.load_block(index);
    relayed.hand_round(passing, !packing_of(id).is_sparse);
#pragma unroll
    for (int group = 0; group < block_groups; ++group) {
      const float sum = small_float_group(block.group(group), group, passing) * RelayedValues::unit(passing, group);
      total = fused(sum, block.scales.scale(group), total);
      settle(total);
    }
  }
  return total;
}

// One workgroup for each band and slot. Each of its first `strand_runs` runs of 32 threads takes strands in turn. A
// lane has one row, so that all 32 read the same activations and none exchanges anything until the slices are added.
// The last run prepares the outputs: it has the least else to do, or nothing.
template <LayoutId id, bool takes_halves = packing_of(id).is_small_float()>
DEVICE void project_dot(const DecodeArguments& arguments) {
  struct Memory {
    float partials[most_strands][band_rows];
    union {
      StagedBlock codes[most_strands];
      RelayedValues::Passing values[takes_halves ? most_strands : 1];
    } passing;
    BandOutput outputs[band_rows];  // parked here to leave the registers to the weights
  };
  auto& memory = shared<Memory>();
  const unsigned blocks = arguments.product.blocks;
  const int run = uniform(thread_index() / band_rows);
  if ((run + 1) * band_rows == arguments.threads) {
    const BandWork work = BandWork::of_group(arguments, group_index());
    memory.outputs[thread_index() % band_rows] = BandOutput(arguments, work, work.slot);
  }
#pragma unroll 1
  for (int index = run < arguments.strand_runs ? run : most_strands; index < arguments.strands;
       index += arguments.strand_runs) {
    const Strand<id> strand(arguments, BandWork::of_group(arguments, fresh(group_index())), index);
    const int lane = fresh_lane();
    const PackedRow<id> row(strand.bands, blocks, strand.band, lane);
    const unsigned first_input = strand.input_slot * blocks;
    if constexpr (packing_of(id).is_integer()) {
      memory.partials[index][lane] =
          integer_slice(row, strand, arguments.input.blocks, first_input, memory.passing.codes[index]);
    } else if constexpr (takes_halves) {
      memory.partials[index][lane] =
          small_float_slice(row, strand, arguments.input, first_input, memory.passing.values[index]);
    } else {
      memory.partials[index][lane] = float_slice(row, strand, arguments.input.values + first_input * block_weights);
    }
  }
  barrier();
  if (thread_index() < band_rows) BandOutput(memory.outputs[thread_index()]).finish(arguments, memory.partials[0]);
}

}  // namespace ochre::gpu
