#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ochre {

struct IsaStep {
  std::string_view key;
  std::string_view title;
};

constexpr std::array<IsaStep, 8> isa_steps = {{{"decode_one_row", "Decode, one row"},
                                               {"decode_several_rows", "Decode, several rows"},
                                               {"prompt_product", "Prompt product"},
                                               {"prompt_attention", "Prompt attention"},
                                               {"wave_sums", "Wave sums"},
                                               {"decode_fp8", "Decode, fp8"},
                                               {"prompt_mxfp6", "Prompt, MXFP6"},
                                               {"prompt_sparse", "Prompt, 2:4"}}};

// The instructions that each of `isa_steps` runs on.
using Routes = std::array<std::string_view, isa_steps.size()>;

struct IsaTarget {
  std::string_view name;
  std::optional<std::vector<std::string_view>> instructions;  // those that it has; not probed for NVIDIA
  std::optional<Routes> routes;                               // none if ochre builds no kernels for it
};

struct IsaGrid {
  std::string_view compiler;
  std::vector<std::string_view> instructions;
  std::vector<IsaTarget> targets;
};

// The build writes this function, from what the compiler says (cmake/isa_grid.cmake).
IsaGrid isa_grid();

// Markdown tables, in which targets with the same answers share a column or a row.
std::string instruction_table(const IsaGrid& grid);
std::string route_table(const IsaGrid& grid);

}  // namespace ochre
