#pragma once

// Decode products of float matrices with few rows, such as a router's. By bands they would keep only a few processors
// busy, so a workgroup takes `thin_rows` rows, and its threads share out the columns. Nothing is staged.
#include "backends/gpu/kernels/product.h"
#include "backends/gpu/kernels/stage.h"
#include "backends/gpu/kernels/weights.h"

namespace ochre::gpu {

template <LayoutId id>
DEVICE void project_thin(const DecodeArguments& arguments) {
  if constexpr (packing_of(id).is_plain()) {
    constexpr int row_threads = common_threads / thin_rows;
    constexpr int piece_weights = 8 * piece_bytes / packing_of(id).bits;
    constexpr int batch = 8;
    auto& partials = shared<float[thin_rows][row_threads]>();
    const Product& product = arguments.product;
    auto [stretch, slot] = arguments.teams.divide(group_index());
    const MatrixPart part = find_part(product, thin_rows, stretch);
    const unsigned first_row = stretch * thin_rows;
    const PackedRow<id> row(part.bands, product.blocks, first_row / band_rows,
                            first_row % band_rows + thread_index() % thin_rows);
    using Values = Vector<float, piece_weights>;
    const auto* input = reinterpret_cast<const Values*>(arguments.input.values + slot * product.blocks * block_weights);
    const int pieces = product.blocks * packing_of(id).bits;
    float sum = 0;
#pragma unroll 1
    for (int first = thread_index() / thin_rows; first < pieces; first += batch * row_threads) {
      Piece weights[batch];
      Values values[batch];
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        const int piece = least(first + i * row_threads, pieces - 1);
        weights[i] = load_once(row.piece_address(0, piece));
        values[i] = input[piece];
      }
#pragma unroll
      for (int i = 0; i < batch; ++i) {
        float own = 0;
#pragma unroll
        for (int j = 0; j < piece_weights; ++j) own = fused(Group<id>{{weights[i]}}.real(j), values[i][j], own);
        sum += first + i * row_threads < pieces ? own : 0;
      }
    }
    partials[thread_index() % thin_rows][thread_index() / thin_rows] = sum;
    const int own = thread_index() / 32 % thin_rows;
    const int own_row = first_row + own;
    const float bias = bias_of(part, own_row, 0);
    const float factor = norm_factor(arguments.input, slot);
    barrier();
    static_assert(row_threads == 64);
    sum = reduce_32(partials[own][thread_index() % 32] + partials[own][32 + thread_index() % 32], plus);
    if (thread_index() == 32 * own && own_row < part.rows)
      product.output[product.output_runs.offset(slot) + part.first_output + own_row] = fused(sum, factor, bias);
  }
}

}  // namespace ochre::gpu
