#include "weights/format.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"
#include "gguf/types.h"

namespace ochre {

#define OCHRE_DECLARE(symbol, ...) extern const Format symbol##_format;
OCHRE_WEIGHT_TYPES(OCHRE_DECLARE)
#undef OCHRE_DECLARE

std::span<const Format* const> formats() {
#define OCHRE_ADDRESS(symbol, ...) &symbol##_format,
  static constexpr const Format* all[] = {OCHRE_WEIGHT_TYPES(OCHRE_ADDRESS)};
#undef OCHRE_ADDRESS
  return all;
}

namespace {

// As `from_half`, which is a call on processors without the instruction. This one vectorises.
float widened_half(uint16_t bits) {
  const int32_t size = bits & 0x7FFF;
  const uint32_t normal = (size << 13) + (size < 0x7C00 ? 112 << 23 : 224 << 23);
  const uint32_t small = std::bit_cast<uint32_t>(size * 0x1p-24F);
  return std::bit_cast<float>((size < 0x400 ? small : normal) | (bits & 0x8000U) << 16);
}

template <float (*widen)(uint16_t)>
void widen_all(const std::byte* __restrict bytes, float* __restrict weights, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    uint16_t bits;
    std::memcpy(&bits, bytes + 2 * i, sizeof bits);
    weights[i] = widen(bits);
  }
}

void decode_floats(Element element, std::span<const std::byte> bytes, std::span<float> weights) {
  if (element == Element::f16) return widen_all<widened_half>(bytes.data(), weights.data(), weights.size());
  if (element == Element::bf16) return widen_all<from_bfloat>(bytes.data(), weights.data(), weights.size());
  std::memcpy(weights.data(), bytes.data(), weights.size_bytes());
}

}  // namespace

const gguf::TensorType& Format::type() const {
  return *std::ranges::find(gguf::tensor_types(), name, &gguf::TensorType::name);
}

void Format::unpack(std::span<const std::byte> blocks, Unpacked& into, float factor) const {
  const Layout fields = layout_of(layout);
  const gguf::TensorType& block = type();
  const size_t weight_count = blocks.size() / block.block_bytes * block.block_weights;
  into.resize(fields, weight_count);
  if (fields.has_row_scale())
    std::ranges::fill(into.scales, fields.scale == Scale::real ? std::bit_cast<uint32_t>(factor) : to_half(1));
  const size_t step_weights = std::max(block.block_weights, strip_columns);
  const size_t step_bytes = block.bytes(step_weights);
  const int span_shift = std::countr_zero<unsigned>(fields.span);
  const int code_bytes = strip_code_bytes(fields);
  const auto* bytes = reinterpret_cast<const uint8_t*>(blocks.data());
  uint8_t padded[strip_columns] = {};
  for (size_t first = 0; first < weight_count; first += step_weights, bytes += step_bytes) {
    // Only a type of single bytes can end within a strip.
    const bool is_partial = weight_count - first < step_weights;
    if (is_partial) std::copy_n(bytes, weight_count - first, padded);
    const size_t strip = first / strip_columns;
    unpack_block(is_partial ? padded : bytes,
                 {&into.codes[strip * code_bytes], &into.scales[first >> span_shift], &into.terms[strip]});
    if (is_partial) break;
  }
  if (factor == 1 || !has_half_scales(fields)) return;
  const auto multiply = [factor](uint16_t half) -> uint32_t { return to_half(from_half(half) * factor); };
  for (uint32_t& scale : into.scales) scale = multiply(scale) | (fields.has_min() ? multiply(scale >> 16) << 16 : 0);
}

void Format::decode(std::span<const std::byte> blocks, std::span<float> weights, float factor) const {
  const Layout fields = layout_of(layout);
  if (fields.is_plain()) return decode_floats(fields.element, blocks, weights);
  thread_local Unpacked unpacked;
  unpack(blocks, unpacked, factor);
  unpacked.decode(layout, weights);
}

void Format::encode(std::span<const float> weights, std::span<std::byte> blocks,
                    std::span<const float> importance) const {
  if (!is_writable()) throw Error("ochre cannot write {}; choose another type", name);
  const bool searches = search_block != nullptr && (encode_block == nullptr || !importance.empty());
  const gguf::TensorType& block = type();
  auto* bytes = reinterpret_cast<uint8_t*>(blocks.data());
  constexpr int longest_block = 256;
  uint8_t codes[longest_block];
  uint32_t scale, terms[longest_block / strip_columns];
  for (size_t at = 0; at < weights.size(); at += block.block_weights, bytes += block.block_bytes) {
    if (searches) {
      search_block(&weights[at], importance.empty() ? nullptr : &importance[at], {codes, &scale, terms});
      pack_block({codes, &scale, terms}, bytes);
    } else {
      encode_block(&weights[at], bytes);
    }
  }
}

const Format* find_format(std::string_view name) {
  const gguf::TensorType* type = gguf::find_type(name);
  for (const Format* format : formats()) {
    if (type != nullptr && format->name == type->name) return format;
  }
  return nullptr;
}

const Format& format_of(const gguf::Tensor& tensor) {
  if (const Format* format = find_format(tensor.type->name)) return *format;
  throw Error("{}: the tensor '{}' has the type {}, which ochre does not run; use another file of this model",
              tensor.file->path().string(), tensor.name, tensor.type->name);
}

const Format& fitting_format(const Format& format, int64_t columns) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): formats are static
  if (columns % format.type().block_weights == 0) return format;
  if (columns % strip_columns != 0) return f16_format;
  if (&format == &q4_k_format) return q5_0_format;
  if (&format == &q5_k_format) return q5_1_format;
  if (&format == &q6_k_format) return q8_0_format;
  return format.name.starts_with("IQ") ? iq4_nl_format : q4_0_format;
}

void refuse_scale_last(const gguf::Metadata& metadata) {
  const auto packing = metadata.values.find("general.quantization_version");
  if (packing == metadata.values.end()) return;
  const auto* name = std::get_if<std::string>(&packing->second.data);
  if (name == nullptr || *name != "TQ2_0_G128") return;
  throw Error("{}: its ternary blocks keep their scale last (TQ2_0_G128); use the publisher's Q2_0 file",
              metadata.origin);
}

void require_storable(std::span<const float> weights, const gguf::Tensor& source, const Format& format) {
  const bool is_wide = &format == &f32_format || &format == &bf16_format;
  const float limit = is_wide ? from_bfloat(0x7F7F) : largest_half;  // most other formats store halves
  const auto is_bad = [&](float weight) { return !(std::abs(weight) <= limit); };
  int found = 0;
  for (const float weight : weights) found |= is_bad(weight);
  if (found == 0) return;
  const float bad = *std::ranges::find_if(weights, is_bad);
  throw Error("{}: the tensor '{}' holds {}, which {} cannot store; {}", source.file->path().string(), source.name, bad,
              format.name, std::isfinite(bad) ? "convert to bf16" : "the model is damaged");
}

void decode_rows(const gguf::Tensor& tensor, int64_t first_row, std::vector<std::byte>& blocks,
                 std::span<float> weights) {
  const Format& format = format_of(tensor);
  blocks.resize(tensor.type->bytes(weights.size()));
  tensor.read_rows(first_row, blocks);
  if (!tensor.factors) return format.decode(blocks, weights);
  for (int64_t row = 0; row < std::ssize(weights) / tensor.columns(); ++row) {
    format.decode(std::span(blocks).subspan(row * tensor.row_bytes(), tensor.row_bytes()),
                  weights.subspan(row * tensor.columns(), tensor.columns()), tensor.factor(first_row + row));
  }
}

std::vector<float> read_floats(const gguf::Tensor& tensor) {
  std::vector<std::byte> blocks;
  std::vector<float> weights(tensor.elements());
  decode_rows(tensor, 0, blocks, weights);
  return weights;
}

}  // namespace ochre
