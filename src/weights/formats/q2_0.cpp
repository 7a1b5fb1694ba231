#include "weights/block_search.h"
#include "weights/formats/fields.h"

namespace ochre {
namespace {

// A half scale, then a 2-bit stream. Ternary models leave code 3 unused; it means twice the scale.
template <int group>
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = load_half(block);
  unpack_stream<2, group>(block + 2, into.codes);
}

template <int group>
void pack(const Fields& from, uint8_t* block) {
  store<2>(from.scales[0], block);
  pack_stream<2, group>(from.codes, block + 2);
}

template <LayoutId id, int group = layout_of(id).group>
constexpr Format named(std::string_view name) noexcept {
  return {name, id, unpack<group>, nullptr, pack<group>, search_group<id>};
}

}  // namespace

extern const Format q2_0_format = named<LayoutId::int2_g64>("Q2_0");
extern const Format q2_0_g128_format = named<LayoutId::int2_g128>("Q2_0_g128");
extern const Format pq2_0_format = named<LayoutId::int2_g128>("PQ2_0");

}  // namespace ochre
