#pragma once

// Which shader does a job on a device, and with which specialisation constants.
#include <compare>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "plan/steps.h"
#include "weights/layout.h"

namespace ochre::vulkan {

constexpr int pushed_bytes = 256;

struct Features {
  int subgroup_size = 0;
  bool sets_subgroup_size = false;  // the device has several
  bool integer_dot = false;
  bool is_radeon = false;
  bool is_lavapipe = false;
  int tile = 0;  // the side of a cooperative matrix; zero: none
};

struct Kernel {
  std::string_view shader;
  int threads;
  std::vector<int> constants;  // from number 5 on

  auto operator<=>(const Kernel&) const = default;
};

// SPIR-V by name. The build writes this function.
const std::map<std::string_view, std::span<const uint32_t>>& shaders();

// How the matrices of one dispatch lie in memory.
struct Storage {
  LayoutId layout;
  bool has_pieces = false;  // each is too large for one allocation

  bool operator==(const Storage&) const = default;
};

Kernel layout_kernel(std::string_view shader, int threads, Storage storage, std::initializer_list<int> more = {});

// The slots that share one reading of the weights.
constexpr int decode_batch(int slots) {
  return slots > 2 ? 4 : slots;
}
Kernel decode_kernel(const Features& features, Storage storage, int batch, bool is_stacked, int strands);

// The slots of one workgroup, when about `slots` meet each matrix.
constexpr int prompt_run(int slots) {
  return slots > 64 ? 128 : 32;
}
// Whether a prompt product wants its activations as bytes, and not as halves.
bool takes_bytes(const Features& features, LayoutId layout);
Kernel prompt_kernel(const Features& features, Storage storage, int run_slots);

Kernel rotate_kernel(const Attend& attend);

inline Kernel delta_kernel() {
  return {"delta_net", 512};
}

struct AttendKernel {
  Kernel kernel;
  int queries;           // in one workgroup
  int value_shares = 1;  // workgroups for one bundle of them
  bool has_tiles = false;
};
AttendKernel attend_kernel(const Features& features, const Attend& attend, bool decodes);

}  // namespace ochre::vulkan
