#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "base/numbers.h"
#include "definitions.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "support/files.h"
#include "weights/format.h"
#include "weights/random.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;
using Bytes = std::vector<uint8_t>;

Floats decode(const Format& format, const Bytes& bytes) {
  Floats weights(bytes.size() / format.type().block_bytes * format.type().block_weights);
  format.decode(std::as_bytes(std::span(bytes)), weights);
  return weights;
}

TEST(Formats, DecodeRandomBytesExactlyAsDefined) {
  std::mt19937 random(1);
  for (const Format* format : formats()) {
    SCOPED_TRACE(format->name);
    const gguf::TensorType& type = format->type();
    Bytes bytes(type.bytes(256 * 41));
    std::ranges::generate(bytes, std::ref(random));
    // A NaN would invalidate almost every span of this type. It has a test of its own.
    if (format->name == "F8_E4M3") std::ranges::replace_if(bytes, [](uint8_t code) { return code % 128 == 127; }, 0);
    const Floats found = decode(*format, bytes);
    int compared = 0;
    for (size_t block = 0; block < found.size() / type.block_weights; ++block) {
      const auto weights = std::span(found).subspan(block * type.block_weights, type.block_weights);
      Floats expected;
      for (int i = 0; i < type.block_weights; ++i)
        expected.push_back(defined_weight(format->name, &bytes[block * type.block_bytes], i));
      // A spoilt block must show, though not in each weight: a pruned one stays zero.
      const auto is_finite = [](float weight) { return std::isfinite(weight); };
      if (std::ranges::none_of(expected, is_finite) && !std::ranges::all_of(weights, is_finite)) continue;
      for (int i = 0; i < type.block_weights; ++i, ++compared) {
        ASSERT_TRUE(weights[i] == expected[i] || (std::isnan(weights[i]) && std::isnan(expected[i])))
            << "weight " << i << " of block " << block << " is " << weights[i] << ", not " << expected[i];
      }
    }
    EXPECT_GT(compared, found.size() / 2);
  }
}

TEST(Formats, WidenEveryHalf) {
  std::vector<uint16_t> halves(1 << 16);
  std::iota(halves.begin(), halves.end(), 0);
  Floats found(halves.size());
  find_format("F16")->decode(std::as_bytes(std::span(halves)), found);
  for (const uint16_t bits : halves) ASSERT_TRUE(found[bits] == from_half(bits) || (bits & 0x7FFF) > 0x7C00) << bits;
  EXPECT_EQ(std::ranges::count_if(found, [](float value) { return std::isnan(value); }), 2 * 1023);
}

TEST(Formats, DecodeWorkedExamples) {
  // Bytes that are not listed are zero.
  const auto check = [](std::string_view name, const std::map<int, Bytes>& runs, const std::map<int, float>& expected) {
    const Format& format = *find_format(name);
    Bytes bytes(format.type().block_bytes);
    for (const auto& [at, run] : runs) std::ranges::copy(run, &bytes[at]);
    const Floats found = decode(format, bytes);
    for (const auto& [index, weight] : expected) EXPECT_EQ(found[index], weight) << name << " " << index;
  };
  check("Q1_0", {{0, {0x00, 0x38, 0xA5}}}, {{0, 0.5}, {1, -0.5}, {2, 0.5}, {4, -0.5}, {5, 0.5}, {7, 0.5}, {127, -0.5}});
  for (const char* name : {"Q2_0", "Q2_0_g128", "PQ2_0"})
    check(name, {{0, {0x00, 0x38, 0xE4}}}, {{0, -0.5}, {1, 0}, {2, 0.5}, {3, 1}, {63, -0.5}});
  check("TQ2_0", {{0, {0x24}}, {64, {0x00, 0x3C}}}, {{0, -1}, {32, 0}, {64, 1}, {96, -1}});
  check("TQ1_0", {{0, {0xCF}}, {52, {0x00, 0x3C}}}, {{0, 1}, {32, 0}, {64, -1}, {96, 1}, {128, 0}});
  check("MXFP4", {{0, {0x80, 0xF1}}}, {{0, 1}, {16, -12}});
  check("NVFP4", {{0, {0x40}}, {4, {0xF1}}}, {{0, 1}, {8, -12}});
  check("F8E4M3", {{0, {0x00, 0x38, 0x38, 0xFE, 0x01}}}, {{0, 0.5}, {1, -224}, {2, 0x1p-10}});
  check("MXFP6", {{0, {0x7F, 0xCC, 0x1F}}}, {{0, 1}, {1, -28}, {2, 0.0625}});
  check("IU4", {{0, {0x00, 0x3C, 0x87}}}, {{0, 7}, {1, -8}});
  check("Q4_0_ROCMFP4", {{0, {0xF7}}, {16, {0x40, 0x38}}}, {{0, 10}, {16, -5}});
  check("Q6_0_ROCMFPX", {{0, {0xE0, 0x17, 0x02}}, {24, {0x40}}}, {{0, -32}, {1, 31}, {2, -1}});
  check("Q5_0_ROCMFPX", {{0, {0xF0, 0x45}}, {20, {0x40}}}, {{0, -16}, {1, 15}, {2, -1}});
  check("Q7_0_ROCMFPX", {{0, {0xC0, 0x5F, 0x10}}, {28, {0x40}}}, {{0, -64}, {1, 63}, {2, -1}});
  check("Q2_0_ROCMFPX", {{0, {0xE4}}, {8, {0x40, 0x38}}}, {{0, -4}, {1, -1}, {2, 1}, {3, 4}, {16, -2}});
  check("Q4_0_ROCMI4", {{0, {0x87}}, {16, {0x38}}}, {{0, 3.5}, {16, -4}});
  check("MXFP4_OLLAMA", {{0, {0x80, 0xF1}}}, {{0, 1}, {1, -12}});
  check("PTQ1_G", {{0, {0xCF}}, {26, {0xE4, 0x00, 152}}}, {{0, 2 * 0.62F}, {16, 0}, {32, -2 * 1.12F}, {48, 2 * 1.48F}});
  check("F8_E4M3", {{0, {0xFE}}}, {{0, -448}});
}

TEST(Formats, DecodeFp8RowsOfAnyLengthAndPropagateNan) {
  const Format& format = *find_format("F8_E4M3");
  for (const size_t column_count : {1, 31, 33, 256, 300}) {
    Bytes codes(column_count, 0xC4);
    Floats weights(column_count);
    format.decode(std::as_bytes(std::span(codes)), weights, 0.5);
    EXPECT_EQ(weights, Floats(column_count, -1.5));
    for (const uint8_t nan_code : {0x7F, 0xFF}) {
      codes.back() = nan_code;
      EXPECT_TRUE(std::isnan(decode(format, codes).back())) << column_count;
    }
  }
}

TEST(Formats, UnpackAnyBytesToWhatKernelsTrust) {
  std::mt19937 random(3);
  for (const Format* format : formats()) {
    SCOPED_TRACE(format->name);
    const Layout layout = layout_of(format->layout);
    if (layout.is_plain()) continue;
    Bytes bytes(format->type().bytes(256 * 100));
    std::ranges::generate(bytes, std::ref(random));
    Unpacked fields;
    format->unpack(std::as_bytes(std::span(bytes)), fields);
    for (const uint64_t entry : fields.scales) ASSERT_EQ(entry >> 8 * layout.scale_bytes(), 0);
    for (const uint64_t entry : fields.terms) {
      ASSERT_EQ(entry >> 8 * layout.term_bytes(), 0);
      ASSERT_TRUE(layout.terms != Terms::small_floats || ((entry & 0xFF) <= 0x7E && entry >> 8 <= 0x7E));
    }
    const int record = strip_code_bytes(layout);
    for (size_t at = 0; at < fields.codes.size(); ++at) {
      const int byte = fields.codes[at];
      ASSERT_TRUE(layout.has_records() || byte >> layout.bits == 0);
      if (!layout.is_sparse || static_cast<int>(at % record) < record - 4) continue;
      ASSERT_TRUE((byte & 3) < (byte >> 2 & 3) && (byte >> 4 & 3) < byte >> 6);
    }
  }
}

TEST(Formats, MultiplyARealScaleByTheRowsFactor) {
  std::mt19937 random(4);
  const Format& format = *find_format("NVFP4");
  const std::vector<std::byte> blocks = random_blocks(format, 320, 1, random);
  Floats plain(320), scaled(320);
  format.decode(blocks, plain);
  format.decode(blocks, scaled, -0.25);
  for (float& weight : plain) weight *= -0.25F;
  EXPECT_EQ(scaled, plain);
}

TEST(RandomBlocks, HaveAboutUnitGainAndVaryEveryField) {
  std::mt19937 random(5);
  for (const Format* format : formats()) {
    SCOPED_TRACE(format->name);
    const Layout layout = layout_of(format->layout);
    for (const int columns : {256, 16384}) {
      const int rows = 65536 / columns;
      const gguf::Tensor matrix = make_random_matrix(*format, columns, rows, random);
      std::vector<std::byte> blocks;
      Floats weights(65536);
      decode_rows(matrix, 0, blocks, weights);
      double sum = 0, squares = 0;
      for (const float weight : weights) {
        sum += weight;
        squares += weight * weight;
      }
      EXPECT_NEAR(std::sqrt(squares / rows), 1, 0.2) << columns;
      EXPECT_LT(std::abs(sum), 16 * std::sqrt(squares));
      if (layout.is_plain() || columns > 256) continue;
      Unpacked fields;
      format->unpack(blocks, fields);
      const auto distinct = [](const auto& items) { return std::set(items.begin(), items.end()).size(); };
      EXPECT_GE(distinct(fields.codes), (layout.has_records() ? 256 : 1 << layout.bits) * 3 / 4);
      EXPECT_EQ(distinct(fields.scales) > 1, layout.scale != Scale::none && !layout.has_row_scale());
      EXPECT_EQ(distinct(fields.terms) > 15, layout.term_bytes() > 0);
    }
  }
}

TEST(Formats, ATypeThatCannotRunIsRefusedByName) {
  EXPECT_EQ(find_format("Q9_9"), nullptr);
  const TemporaryFolder folder;
  const gguf::Tensor tensor{"t", {32}, gguf::find_type("I16")};
  gguf::Writer writer(folder / "m.gguf", {}, std::span(&tensor, 1));
  writer.append(std::vector<std::byte>(64));
  writer.commit();
  EXPECT_TRUE(fails_with("m.gguf: the tensor 't' has the type I16",
                         [&] { read_floats(gguf::read(folder / "m.gguf").tensors[0]); }));
}

}  // namespace
}  // namespace ochre::test
