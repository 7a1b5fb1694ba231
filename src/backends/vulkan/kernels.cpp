#include "backends/vulkan/kernels.h"

#include "backends/device/partition.h"
#include "backends/vulkan/shaders/arguments.h"
#include "weights/lattice.h"

namespace ochre::vulkan {
namespace {

static_assert(gpu::band_rows == 32 && gpu::block_weights == 128 && gpu::page_keys == 64 && gpu::most_strands == 16 &&
                  gpu::most_splits <= 64 && sizeof(gpu::Slot) == 32 && sizeof(gpu::Choice) == 52 &&
                  sizeof(gpu::StagedBlock) == 160 && gpu::delta_state_floats == 128 * 137 &&
                  Routing::most_experts == 1024 && Routing::most_groups == 32,
              "the shaders repeat these");

Kernel cache_kernel(std::string_view shader, int threads, const Attend& attend) {
  return {shader,
          threads,
          {gpu::padded_head(attend), code_bits(attend.key_type),
           code_bits(attend.latent > 0 ? attend.key_type : attend.value_type)}};
}

}  // namespace

Kernel layout_kernel(std::string_view shader, int threads, Storage storage, std::initializer_list<int> more) {
  constexpr int most_own = 3;
  const gpu::Packing fields = gpu::packing_of(storage.layout);
  const auto table = [&](int word) {
    return fields.has_table() ? static_cast<int>(table_word(fields.table, word)) : 0;
  };
  Kernel kernel{shader, threads, more};
  kernel.constants.resize(most_own);
  kernel.constants.insert(kernel.constants.end(), {storage.has_pieces,
                                                   static_cast<int>(fields.element),
                                                   fields.bits,
                                                   fields.high_bits(),
                                                   fields.step,
                                                   fields.zero,
                                                   fields.is_signed(),
                                                   fields.group,
                                                   fields.span,
                                                   static_cast<int>(fields.scale),
                                                   fields.scale_bytes(),
                                                   static_cast<int>(fields.terms),
                                                   fields.term_bytes(),
                                                   fields.fraction_bits,
                                                   fields.is_sparse,
                                                   fields.has_table() ? table_size(fields.table) : 0,
                                                   table(0),
                                                   table(1),
                                                   table(2),
                                                   table(3),
                                                   static_cast<int>(fields.signs),
                                                   first_point(fields.points),
                                                   fields.point_weights(),
                                                   fields.point_high_bits(),
                                                   fields.group_scale_bits()});
  return kernel;
}

// Subgroups of eight belong to a CPU, which gains nothing from more threads but more pipelines to compile.
Kernel decode_kernel(const Features& features, Storage storage, int batch, bool is_stacked, int strands) {
  const bool is_wide = features.subgroup_size > 8;
  // Without the dot instruction, a batch needs more registers than a larger workgroup leaves.
  if (!features.integer_dot && batch > 1) strands = std::min(strands, 8);
  const bool reads_scalars = features.is_radeon && features.subgroup_size == gpu::band_rows;
  return layout_kernel("project_decode", is_wide ? round_up(strands * gpu::band_rows, 64) : 64, storage,
                       {batch, is_stacked, is_wide && !reads_scalars});
}

// Rows of bytes come with the sum of each strip, which is too coarse for a minimum of half a strip.
bool takes_bytes(const Features& features, LayoutId layout) {
  const Layout fields = layout_of(layout);
  return features.tile == 0 && features.integer_dot && fields.is_integer() &&
         !(fields.has_min() && fields.strip_groups() > 1);
}

Kernel prompt_kernel(const Features& features, Storage storage, int run_slots) {
  return layout_kernel(features.tile > 0 ? "project_tiles" : "project_prompt", 256, storage,
                       {run_slots, takes_bytes(features, storage.layout)});
}

Kernel rotate_kernel(const Attend& attend) {
  return cache_kernel("rotate", round_up(gpu::padded_head(attend) / 4, 64), attend);
}

AttendKernel attend_kernel(const Features& features, const Attend& attend, bool decodes) {
  const int padded = gpu::padded_head(attend);
  if (!decodes && features.tile > 0 && !gpu::is_wide(attend)) {
    Kernel kernel = cache_kernel("attend_tiles", tile_subgroups * features.subgroup_size, attend);
    kernel.constants.push_back(!features.is_radeon && padded <= tile_values);
    return {kernel, tile_subgroups * features.tile, divide_up(padded, tile_values), true};
  }
  // Eight queries of a wide head would not fit in shared memory, nor four in the registers of a wave of 64.
  const int most = !gpu::is_wide(attend) ? 8 : features.subgroup_size < 64 ? 4 : 2;
  const int sharing = attend.heads / attend.kv_heads;
  AttendKernel found{cache_kernel("attend", round_up(attend.value_size(), 64), attend),
                     decodes ? divide_up(sharing, divide_up(sharing, most)) : most};
  found.kernel.constants.push_back(found.queries);
  return found;
}

}  // namespace ochre::vulkan
