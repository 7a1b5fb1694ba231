#include "weights/formats/fields.h"

namespace ochre {
namespace {

void encode_f32(const float* weight, uint8_t* block) {
  std::memcpy(block, weight, sizeof *weight);
}

void encode_f16(const float* weight, uint8_t* block) {
  store_half(*weight, block);
}

void encode_bf16(const float* weight, uint8_t* block) {
  const uint16_t bits = to_bfloat(*weight);
  std::memcpy(block, &bits, sizeof bits);
}

}  // namespace

extern const Format f32_format{"F32", LayoutId::f32, nullptr, encode_f32};
extern const Format f16_format{"F16", LayoutId::f16, nullptr, encode_f16};
extern const Format bf16_format{"BF16", LayoutId::bf16, nullptr, encode_bf16};

}  // namespace ochre
