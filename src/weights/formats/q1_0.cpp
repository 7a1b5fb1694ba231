#include "weights/formats/fields.h"
#include "weights/quad.h"

namespace ochre {
namespace {

// A half scale, then a sign bit for each weight.
template <int group>
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  unpack_stream<1, group>(block + 2, into.codes);
}

template <int group>
void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  pack_stream<1, group>(from.codes, block + 2);
}

// Signs are the best codes, and the mean size is then the best scale.
template <int group>
void search(const float* __restrict weights, const float* __restrict importance, const Fields& into) {
  uint8_t* codes = into.codes;
  for (int i = 0; i < group; ++i) codes[i] = weights[i] >= 0;
  Quad sizes{}, costs{};
  for (int i = 0; i < group; i += 4) {
    const Quad cost = importance == nullptr ? every_lane(1) : load_quad(importance + i);
    sizes += cost * get_magnitudes(load_quad(weights + i));
    costs += cost;
  }
  into.scales[0] = to_half(lane_sum(sizes) / lane_sum(costs));
}

}  // namespace

extern const Format q1_0_format{"Q1_0", LayoutId::int1_g128, unpack<128>, nullptr, pack<128>, search<128>};
extern const Format pq1_0_format{"PQ1_0", LayoutId::int1_g64, unpack<64>, nullptr, pack<64>, search<64>};

}  // namespace ochre
