#include "weights/block_search.h"
#include "weights/formats/rounding.h"

namespace ochre {
namespace {

// A byte of exponent, then 16 bytes: weights 0 to 15 in the low nibbles, and 16 to 31 in the high ones.
void unpack(const uint8_t* block, const Fields& into) {
  into.scales[0] = block[0];
  unpack_nibbles<16>(block + 1, into.codes);
}

// In Ollama's variant, neighbouring weights share a byte.
void unpack_interleaved(const uint8_t* block, const Fields& output) {
  output.scales[0] = block[0];
  unpack_stream<4, 32>(block + 1, output.codes);
}

// The extreme weight lands from 8 up to 16 steps, where the largest code is 12.
template <void (*pack_codes)(const uint8_t*, uint8_t*)>
void encode(const float* weights, uint8_t* block) {
  const float largest = largest_size(weights);
  block[0] = std::isnormal(largest) ? std::max(0, std::ilogb(largest) + 125) : 0;
  const float inverse = inverse_of(power_scale(block[0]) / 2);
  uint8_t codes[32];
  for (int i = 0; i < 32; ++i) codes[i] = nearest_code<LayoutId::fp4_g32>(weights[i] * inverse);
  pack_codes(codes, block + 1);
}

void pack(const Fields& from, uint8_t* block) {
  block[0] = from.scales[0];
  pack_nibbles<16>(from.codes, block + 1);
}

}  // namespace

extern const Format mxfp4_format{
    "MXFP4", LayoutId::fp4_g32, unpack, encode<pack_nibbles<16>>, pack, search_group<LayoutId::fp4_g32>};
extern const Format mxfp4_ollama_format{"MXFP4_OLLAMA", LayoutId::fp4_g32, unpack_interleaved,
                                        encode<pack_stream<4, 32>>};

}  // namespace ochre
