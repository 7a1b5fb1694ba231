// Code for processors without F16C calls these. GCC's runtime has them too, but on Windows it passes a half in an
// integer register, and clang in a vector register.
#include <bit>
#include <cstdint>

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" float __extendhfsf2(_Float16 half) {
  const uint32_t bits = std::bit_cast<uint16_t>(half);
  const uint32_t size = (bits & 0x7FFF) << 13;
  // The product moves the exponent, and normalises a subnormal.
  const uint32_t wide =
      (bits & 0x7C00) == 0x7C00 ? size | 0x7F800000 : std::bit_cast<uint32_t>(std::bit_cast<float>(size) * 0x1p112F);
  return std::bit_cast<float>(wide | (bits & 0x8000) << 16);
}

extern "C" _Float16 __truncdfhf2(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const double size = __builtin_fabs(value);
  uint64_t half = size != size ? 0x7E00 : 0x7C00;
  if (size < 0x1p-14) {
    half = std::bit_cast<uint64_t>(size + 0x1p28) & 0x7FF;  // the sum rounds to a multiple of 2^-24
  } else if (size < 65520) {
    const uint64_t moved = std::bit_cast<uint64_t>(size) - (uint64_t{1023 - 15} << 52);
    half = (moved + (uint64_t{1} << 41) - 1 + (moved >> 42 & 1)) >> 42;
  }
  return std::bit_cast<_Float16>(static_cast<uint16_t>(half | (bits >> 48 & 0x8000)));
}

extern "C" _Float16 __truncsfhf2(float value) {
  return __truncdfhf2(value);
}
// NOLINTEND(bugprone-reserved-identifier)
