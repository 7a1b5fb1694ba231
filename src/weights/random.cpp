#include "weights/random.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "weights/factors.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// Where a format keeps the bits of its first scale entry, as found by unpacking blocks that have one bit set.
class ScaleBits {
 public:
  explicit ScaleBits(const Format& format) {
    std::vector<std::byte> block(format.type().block_bytes);
    Unpacked unpacked;
    format.unpack(block, unpacked);
    inverted_ = unpacked.scales[0];
    for (size_t byte = 0; byte < block.size(); block[byte++] = {}) {
      for (int bit = 0; bit < 8; ++bit) {
        block[byte] = std::byte{1} << bit;
        format.unpack(block, unpacked);
        if (unpacked.scales[0] != inverted_) places_.push_back({byte, block[byte], unpacked.scales[0] ^ inverted_});
      }
    }
  }

  void set(uint32_t entry, std::span<std::byte> block) const {
    for (const auto& [byte, mask, of_entry] : places_)
      block[byte] = (block[byte] & ~mask) | (((entry ^ inverted_) & of_entry) != 0 ? mask : std::byte{});
  }

 private:
  struct Place {
    size_t byte;
    std::byte mask;
    uint32_t of_entry;
  };

  uint32_t inverted_;
  std::vector<Place> places_;
};

// Random bytes, and then a scale for each block that gives the wanted spread.
void fill_with_bytes(const Format& format, float spread, std::span<std::byte> blocks, std::mt19937& random) {
  const gguf::TensorType& type = format.type();
  const int largest_code = (1 << layout_of(format.layout).bits) - 1;
  const ScaleBits scale_bits(format);
  std::vector<float> weights(type.block_weights);
  for (size_t at = 0; at < blocks.size(); at += type.block_bytes) {
    const std::span block = blocks.subspan(at, type.block_bytes);
    const auto set_scales = [&](float scale) {
      scale_bits.set(to_half(scale) | uint32_t{to_half(scale * largest_code / 2)} << 16, block);
    };
    std::ranges::generate(block, [&] { return static_cast<std::byte>(random()); });
    set_scales(1);
    format.decode(block, weights);
    float squares = 0;
    for (const float weight : weights) squares += weight * weight;
    const float sign = random() % 2 == 0 ? 1 : -1;
    const float size = std::uniform_real_distribution(0.5F, 1.5F)(random);
    set_scales(sign * size * spread / std::sqrt(squares / type.block_weights));
  }
}

// Normal weights of one spread would leave most exponents of small floats unused, be they codes or groups' scales.
void vary_exponents(const Layout& layout, std::span<float> weights, std::mt19937& random) {
  const auto multiply = [&](size_t first, size_t count, float gain) {
    for (float& weight : weights.subspan(first, count)) weight *= gain;
  };
  for (size_t at = 0; layout.is_small_float() && at < weights.size(); at += strip_columns) {
    const size_t four = random() % 8;
    multiply(at + 4 * four, 4, std::ldexp(1.0F, -static_cast<int>(random() % 32)));
  }
  // Larger gains would make outliers of some outputs, whose int8 rounding then approaches the tolerance of `Checks`.
  for (size_t at = 0; layout.terms == Terms::small_floats && at < weights.size(); at += layout.group)
    multiply(at, layout.group, 0.125F * (2 + random() % 11));
}

std::vector<std::byte> generate_blocks(const Format& format, int64_t weight_count, float spread, std::mt19937& random) {
  const Layout layout = layout_of(format.layout);
  const bool is_bare_e4m3 = format.layout == LayoutId::e4m3_row;
  std::vector<std::byte> blocks(format.type().bytes(weight_count));
  // Rounding would leave minimums all of one sign, and ternary weights mostly zero.
  if (!is_bare_e4m3 &&
      (format.encode_block == nullptr || layout.has_min() || (layout.bits == 2 && !layout.has_table()))) {
    fill_with_bytes(format, spread, blocks, random);
    return blocks;
  }
  std::vector<float> weights(round_up(weight_count, is_bare_e4m3 ? strip_columns : 1));
  std::normal_distribution normal(0.0F, spread);
  std::ranges::generate(weights, [&] { return normal(random); });
  vary_exponents(layout, weights, random);
  if (is_bare_e4m3) {
    round_to_small_floats<Element::e4m3>(weights.data(), weight_count, 1, reinterpret_cast<uint8_t*>(blocks.data()));
  } else {
    format.encode(weights, blocks);
  }
  return blocks;
}

float get_unit_gain_spread(int64_t columns) {
  return 1 / std::sqrt(static_cast<float>(columns));
}

}  // namespace

std::vector<std::byte> random_blocks(const Format& format, int64_t columns, int64_t rows, std::mt19937& random) {
  return generate_blocks(format, columns * rows, get_unit_gain_spread(columns), random);
}

gguf::Tensor make_random_matrix(const Format& format, int64_t columns, int64_t rows, std::mt19937& random) {
  const float spread = get_unit_gain_spread(columns);
  // As in a checkpoint, the codes of F8_E4M3 cover their whole range and the factors are small.
  const float code_spread = format.layout == LayoutId::e4m3_row ? 128 : spread;
  gguf::Tensor matrix = tensor_in_memory({"matrix", {columns, rows}, &format.type()},
                                         generate_blocks(format, columns * rows, code_spread, random));
  if (takes_factors(matrix))
    matrix.factors = [mean = spread / code_spread](int64_t row) { return mean * (0.75F + 0.05F * (7 * row % 11)); };
  return matrix;
}

gguf::Tensor tensor_in_memory(gguf::Tensor description, std::vector<std::byte> data) {
  description.file = std::make_shared<const InputFile>("built-in weights", std::move(data));
  return description;
}

}  // namespace ochre
