// Holds the conversions of src/base/windows/halves.cpp to the processor's own: every half, and the floats around every
// point where rounding turns.
#include <immintrin.h>

#include <bit>
#include <cstdint>
#include <cstdio>
#include <initializer_list>

namespace {

__attribute__((target("f16c"), noinline)) float widened(uint16_t half) {
  return _cvtsh_ss(half);
}

__attribute__((target("f16c"), noinline)) uint16_t narrowed(float value) {
  return _cvtss_sh(value, _MM_FROUND_TO_NEAREST_INT);
}

bool is_same(float a, float b) {
  return a != a ? b != b : std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b);
}

}  // namespace

int main() {
  int wrong = 0;
  for (uint32_t half = 0; half <= 0xFFFF; ++half) {
    if (!is_same(std::bit_cast<_Float16>(static_cast<uint16_t>(half)), widened(half))) ++wrong;
  }
  for (uint32_t high = 0; high < 1 << 20; ++high) {
    for (const uint32_t low : {0, 1, 0xFFF}) {
      const auto value = std::bit_cast<float>(high << 12 | low);
      if (!is_same(widened(std::bit_cast<uint16_t>(static_cast<_Float16>(value))), widened(narrowed(value)))) ++wrong;
    }
  }
  std::printf("%d wrong", wrong);
}
