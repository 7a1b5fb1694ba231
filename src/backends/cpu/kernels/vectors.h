#pragma once

// Each source file in this folder names one instruction set. It reaches only the functions between
// HWY_BEFORE_NAMESPACE and HWY_AFTER_NAMESPACE, which have a namespace to themselves. Compiler flags would also reach
// the inline functions of shared headers, and the linker might then give those copies to every processor.
#define HWY_HEADER_ONLY
#define HWY_COMPILE_ONLY_STATIC
#define HWY_DISABLE_PCLMUL_AES
#include <hwy/highway.h>

#include <cmath>

#include "backends/cpu/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace ochre::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> f32;
constexpr hn::ScalableTag<int32_t> i32;
constexpr hn::ScalableTag<uint32_t> u32;
constexpr hn::ScalableTag<int16_t> i16;
constexpr hn::ScalableTag<uint16_t> u16;
constexpr hn::ScalableTag<int8_t> i8;
constexpr hn::ScalableTag<uint8_t> u8;
// A part of a vector, with as many lanes as `f32`.
template <class T>
constexpr hn::Rebind<T, hn::ScalableTag<float>> narrow;

using Floats = hn::Vec<decltype(f32)>;
using Ints = hn::Vec<decltype(i32)>;
using Words = hn::Vec<decltype(u32)>;
using Shorts = hn::Vec<decltype(i16)>;
using Bytes = hn::Vec<decltype(u8)>;
using SignedBytes = hn::Vec<decltype(i8)>;

constexpr int lanes = hn::MaxLanes(f32);
constexpr bool has_32_registers = HWY_TARGET <= HWY_AVX3;

template <class T>
HWY_INLINE Floats load_as_floats(const void* items) {
  const auto loaded = hn::LoadU(narrow<T>, static_cast<const T*>(items));
  if constexpr (std::is_same_v<T, float>) {
    return loaded;
  } else if constexpr (std::is_integral_v<T>) {
    return hn::ConvertTo(f32, hn::PromoteTo(i32, loaded));
  } else {
    return hn::PromoteTo(f32, loaded);
  }
}

// Up to one vector; lanes past `count` are zero.
HWY_INLINE Floats load_some(const float* items, int count) {
  return count >= lanes ? hn::LoadU(f32, items) : hn::LoadN(f32, items, std::max(count, 0));
}

HWY_INLINE void store_some(Floats vector, float* items, int count) {
  count >= lanes ? hn::StoreU(vector, f32, items) : hn::StoreN(vector, f32, items, count);
}

// exp(x) for x <= 0, within 3e-7 of its value. It is zero below -64, which keeps slow subnormals out of later products.
HWY_INLINE Floats exp_of_negative(Floats x) {
  const Floats rounder = hn::Set(f32, 0x1.8p23F + 127);  // leaves a biased exponent in the low bits
  const Floats biased = hn::MulAdd(x, hn::Set(f32, 1.44269504F), rounder);
  const Floats power = biased - rounder;
  const Floats rest =
      hn::MulAdd(power, hn::Set(f32, 2.12194440e-4F), hn::MulAdd(power, hn::Set(f32, -0.693359375F), x));
  Floats series = hn::Set(f32, 1.0F / 720);
#pragma GCC unroll 6
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(f32, term));
  }
  return hn::IfThenZeroElse(x < hn::Set(f32, -64),
                            series * hn::BitCast(f32, hn::ShiftLeft<23>(hn::BitCast(i32, biased))));
}

// One vector at a time of a row under a norm, which may be empty.
class NormedRow {
 public:
  HWY_INLINE NormedRow(const float* row, int size, const Norm& norm)
      : row_(row), weights_(norm ? norm.weights.data() : nullptr), size_(size) {
    if (!norm) return;
    Floats squares = hn::Zero(f32);
    for (int at = 0; at < size; at += lanes) {
      const Floats x = load_some(row + at, size - at);
      squares = hn::MulAdd(x, x, squares);
    }
    factor_ = 1 / std::sqrt(hn::ReduceSum(f32, squares) / size + norm.epsilon);
  }

  HWY_INLINE Floats load(int at) const {
    const Floats x = load_some(row_ + at, size_ - at);
    return weights_ == nullptr ? x : x * hn::Set(f32, factor_) * load_some(weights_ + at, size_ - at);
  }

 private:
  const float* row_;
  const float* weights_;
  int size_;
  float factor_ = 1;
};

}  // namespace ochre::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
