#include "backends/cpu/projection.h"

#include <algorithm>

namespace ochre::cpu {
namespace {

// Every block of rows passes over a panel of tiles, which stays in the second-level cache meanwhile.
constexpr uint64_t panel_bytes = 192 << 10;
constexpr int largest_tile_rows = 32;
// With fewer tiles than this for each thread, a large batch is also cut into slices of rows.
constexpr int tiles_per_thread = 8;
constexpr int least_slice_blocks = 8;

}  // namespace

struct Projection::Call : Group {
  std::byte* scratch;

  std::byte* block(const Placed& part, int first_row) const {
    return scratch + part.strips_at * rows + part.strips_bytes * first_row;
  }
};

Projection::Projection(const Kernels& kernels, ThreadPool& pool, const Norm& norm, std::vector<Part> parts,
                       Combine combine, const Gating& gating, int stacked, int together)
    : kernels_(kernels), pool_(pool), norm_(norm), combine_(combine), gating_(gating) {
  int output_at = 0;
  for (Part& part : parts) {
    part.matrix.rows /= stacked;
    const LayoutId layout = part.matrix.layout;
    const auto twin = std::ranges::find(parts_, layout, [](const Placed& other) { return other.matrix.layout; });
    const bool prepares = twin == parts_.end();
    const uint64_t strips_bytes = divide_up(part.matrix.columns, strip_columns) * strip_bytes(layout);
    parts_.push_back({part, &kernels.products[static_cast<int>(layout)],
                      prepares ? scratch_bytes_per_row_ : twin->strips_at, strips_bytes, prepares, output_at});
    if (prepares) scratch_bytes_per_row_ += strips_bytes;
    output_at += part.matrix.rows;
  }

  // Tasks shrink as the work runs out: long streams at first, and then an even finish. A gate's task takes both parts.
  const int leading_parts = combine == Combine::gate ? 1 : static_cast<int>(parts.size());
  for (int part = 0; part < leading_parts; ++part) tiles_ += parts[part].matrix.tiles();
  int left = tiles_;
  for (int part = 0; part < leading_parts; ++part) {
    for (int first = 0, tiles = parts[part].matrix.tiles(); first < tiles;) {
      const int count = std::min(tiles - first, divide_up(left * together, 2 * pool.size() - 2 + together));
      tasks_.push_back({part, first, first + count});
      first += count;
      left -= count;
    }
  }
}

void Projection::run(std::span<const Group> groups, std::byte* scratch) const {
  std::vector<Call> calls;
  int most_blocks = 0;
  for (const Group& group : groups) {
    calls.push_back({group, scratch});
    scratch += scratch_bytes_per_row_ * group.rows;
    most_blocks = std::max(most_blocks, divide_up(group.rows, kernels_.block_rows));
  }
  const int count = calls.size();
  const auto prepare = [&](int index, int) {
    prepare_block(calls[index % count], index / count * kernels_.block_rows);
  };
  pool_.for_each(most_blocks * count, prepare);
  const int slices =
      std::min(divide_up(tiles_per_thread * pool_.size(), tiles_ * count), divide_up(most_blocks, least_slice_blocks));
  pool_.for_each(tasks_.size() * slices * count, [&](int index, int) {
    const Call& call = calls[index % count];
    const int blocks = divide_up(call.rows, kernels_.block_rows);
    const auto boundary = [&](int slice) { return std::min(call.rows, blocks * slice / slices * kernels_.block_rows); };
    index /= count;
    multiply(call, tasks_[index / slices], boundary(index % slices), boundary(index % slices + 1));
  });
}

void Projection::prepare_block(const Call& call, int first_row) const {
  const int rows = std::min(kernels_.block_rows, call.rows - first_row);
  for (const Placed& part : parts_) {
    for (int row = 0; part.prepares && row < rows; ++row) {
      part.kernels->prepare(call.input.row(first_row + row), part.matrix.columns, norm_,
                            call.block(part, first_row) + row * strip_bytes(part.matrix.layout), rows);
    }
  }
}

void Projection::multiply(const Call& call, const Task& task, int begin_row, int end_row) const {
  const std::span<const Placed> parts(&parts_[task.part], combine_ == Combine::gate ? parts_.size() : 1);
  const TiledMatrix& lead = parts[0].matrix;
  const int panel_tiles = divide_up(panel_bytes, lead.tile_bytes * parts.size());
  alignas(64) float sums[2][ProductKernels::most_rows * largest_tile_rows];
  for (int panel = task.first_tile; panel < task.end_tile; panel += panel_tiles) {
    for (int first_row = begin_row; first_row < end_row; first_row += kernels_.block_rows) {
      const int rows = std::min(kernels_.block_rows, end_row - first_row);
      for (int tile = panel; tile < std::min(panel + panel_tiles, task.end_tile); ++tile) {
        const int at = tile * lead.tile_rows;
        Destination to{.combine = combine_,
                       .gating = gating_,
                       .output = call.output.row(first_row) + parts[0].output_at + at,
                       .stride = call.output.stride,
                       .width = std::min(lead.tile_rows, lead.rows - at)};
        for (size_t index = 0; index < parts.size(); ++index) {
          const Placed& part = parts[index];
          part.kernels->multiply[rows - 1](part.matrix.tile(call.matrix * lead.tiles() + tile),
                                           part.matrix.tile(call.matrix * lead.tiles() + task.end_tile),
                                           call.block(part, first_row), lead.columns, sums[index]);
          if (!part.bias.empty()) to.biases[index] = &part.bias[call.matrix * lead.rows + at];
        }
        kernels_.finish(sums[0], parts.size() > 1 ? sums[1] : nullptr, rows, to);
      }
    }
  }
}

}  // namespace ochre::cpu
