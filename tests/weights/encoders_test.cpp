#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "support/files.h"
#include "weights/formats/rounding.h"
#include "weights/random.h"
#include "weights/recoding.h"

namespace ochre::test {
namespace {

using Floats = std::vector<float>;
using Encoded = std::vector<std::byte>;

Floats decoded_weights(const Format& format, const Encoded& bytes) {
  Floats weights(bytes.size() / format.type().block_bytes * format.type().block_weights);
  format.decode(bytes, weights);
  return weights;
}

Floats round_trip(const Format& format, const Floats& weights, const Floats& importance = {}) {
  Encoded bytes(format.type().bytes(weights.size()), std::byte{0xAA});
  format.encode(weights, bytes, importance);
  return decoded_weights(format, bytes);
}

Floats normal(size_t count, float spread) {
  std::mt19937 random(count);
  std::normal_distribution distribution(0.0F, spread);
  Floats weights(count);
  std::ranges::generate(weights, [&] { return distribution(random); });
  return weights;
}

// The root of the weighted mean square, as a share of the weights' own.
double error(const Floats& given, const Floats& found, const Floats& importance = {}) {
  double misses = 0, squares = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    const double cost = importance.empty() ? 1 : importance[i];
    misses += cost * std::pow(found[i] - given[i], 2);
    squares += cost * std::pow(given[i], 2);
  }
  return std::sqrt(misses / squares);
}

TEST(Encoders, StayWithinHalfAStep) {
  // The step, as a share of the block's largest magnitude. Q4_0 and Q5_0 lack the last level opposite that weight.
  const std::map<std::string_view, double> steps = {{"F32", 0},         {"F16", 0x1p-10},  {"BF16", 0x1p-7},
                                                    {"MXFP4", 1.0 / 2}, {"Q4_0", 1.0 / 8}, {"Q5_0", 1.0 / 16},
                                                    {"Q8_0", 1.0 / 127}};
  std::mt19937 random(2);
  for (const auto& [name, step] : steps) {
    SCOPED_TRACE(name);
    const Format* format = find_format(name);
    const int block = format->type().block_weights;
    for (const float spread : {0.02F, 1.0F, 5000.0F}) {
      Floats weights(32 * 200);
      std::ranges::generate(weights, [&] { return std::normal_distribution(0.0F, spread)(random); });
      const Floats found = round_trip(*format, weights);
      for (size_t i = 0; i < weights.size(); ++i) {
        const float extreme = std::ranges::max(std::span(weights).subspan(i / block * block, block), {},
                                               [](float weight) { return std::abs(weight); });
        const bool clipped = block > 1 && format->name != "Q8_0" && -weights[i] / extreme > 1 - step;
        const double scale_rounding = block > 1 ? 0x1p-11 : 0;
        const double bound = ((clipped ? step : step / 2) + scale_rounding) * std::abs(extreme) + 0x1p-25;
        ASSERT_LE(std::abs(double{found[i]} - weights[i]), bound) << "weight " << i << " at spread " << spread;
      }
    }
  }
}

TEST(Encoders, LoseNoMoreThanTheirBitsAllow) {
  for (const Format* format : formats()) {
    const Layout layout = layout_of(format->layout);
    if (!format->is_writable() || layout.is_plain()) continue;
    if (layout.bits == 2 && format->search_block == nullptr && format->name != "Q2_0_ROCMFPX")
      continue;  // these are for ternary models
    Floats given = normal(16384, 0.2F);
    for (size_t at = 0; layout.is_sparse && at < given.size(); at += 4) {
      given[at + at / 4 % 4] = given[at + (at / 4 + 1 + at / 16 % 3) % 4] = 0;
    }
    const int fraction_bits = layout.element == Element::f16 ? 10 : layout.element == Element::e4m3 ? 3 : 2;
    const double slack = format->encode_block == nullptr ? 1.5 : 2;
    const double bound = layout.is_integer() ? std::ldexp(slack, -layout.bits) : std::ldexp(0.23, -fraction_bits);
    EXPECT_LT(error(given, round_trip(*format, given)), bound) << format->name;
  }
}

TEST(Encoders, SearchesBeatRoundingAndHeedImportance) {
  const Floats given = normal(16384, 0.05F), even(given.size(), 1);
  Floats uneven = even;
  for (size_t i = 0; i < uneven.size(); i += 13) uneven[i] = 100;
  for (const Format* format : formats()) {
    if (format->search_block == nullptr) continue;
    SCOPED_TRACE(format->name);
    const Floats unguided = round_trip(*format, given, even);
    EXPECT_LT(error(given, round_trip(*format, given, uneven), uneven), 0.98 * error(given, unguided, uneven));
    if (format->encode_block != nullptr) {
      EXPECT_LT(error(given, unguided), error(given, round_trip(*format, given)));
    }
  }
}

TEST(Encoders, CopeWithBlocksThatAreFlatLopsidedOrExtreme) {
  const auto block = [](auto weight) {
    Floats weights = normal(256, 1);
    for (int i = 0; i < 256; ++i) weights[i] = weight(i, weights[i]);
    return weights;
  };
  const std::map<std::string, Floats> blocks = {
      {"constant", Floats(256, 0.37F)},
      {"constant and negative", Floats(256, -3)},
      {"positive", block([](int, float draw) { return 5 + draw; })},
      {"negative", block([](int, float draw) { return draw - 5; })},
      {"one spike", block([](int i, float) { return i == 77 ? -9.0F : 0; })},
      {"half empty", block([](int i, float draw) { return i < 128 ? draw : 0; })},
      {"huge", block([](int, float draw) { return std::clamp(20000 * draw, -65504.0F, 65504.0F); })}};
  for (const Format* format : formats()) {
    if (!format->is_writable()) continue;
    const Layout layout = layout_of(format->layout);
    for (const Floats& importance : {Floats(), block([](int i, float) { return i % 3 == 0 ? 1e-4F : 300; })}) {
      for (const auto& [name, given] : blocks) {
        const bool is_dense = layout.bits >= 3 && !layout.is_sparse;
        const bool is_out_of_range = name == "huge" && (layout.has_row_scale() || format->name == "Q8_0_ROCMFPX");
        EXPECT_LT(error(given, round_trip(*format, given, importance), importance),
                  is_dense && !is_out_of_range ? 0.3 : 1.01)
            << format->name << " " << name;
      }
      for (const float tiny : {0.0F, 1e-44F, -1e-37F, 1e-21F}) {
        for (const float found : round_trip(*format, Floats(256, tiny), importance))
          ASSERT_LE(std::abs(found), 2 * std::abs(tiny)) << format->name << " " << tiny;
      }
    }
  }
  EXPECT_TRUE(fails_with("cannot write IQ2_S", [] { round_trip(*find_format("iq2_s"), Floats(256)); }));
}

TEST(Encoders, KeepTernaryAndBinaryModelsExactly) {
  std::mt19937 random(7);
  for (const char* name : {"Q1_0", "PQ1_0", "Q2_0", "Q2_0_g128", "PQ2_0", "TQ1_0", "TQ2_0", "PTQ1_0"}) {
    const Format& format = *find_format(name);
    // The last three are written with no code for twice the scale.
    const Format& origin = format.search_block != nullptr ? format : *find_format("TQ1_0");
    const Floats given = decoded_weights(origin, random_blocks(origin, 256, 64, random));
    EXPECT_EQ(round_trip(format, given), given) << name;
  }
}

TEST(Encoders, RecoverTheScaleAndGainsOfPtq1G) {
  const Format& format = *find_format("PTQ1_G");
  std::mt19937 random(9);
  Encoded bytes(format.type().bytes(128 * 1000));
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  const Floats expected = decoded_weights(format, bytes);
  EXPECT_EQ(round_trip(format, expected), expected);
}

template <Element element>
void check_small_floats(int last_code) {
  const auto value = [](int code) { return from_small_float(element, code); };
  for (int code = 0; code < last_code; ++code) {
    const float middle = (value(code) + value(code + 1)) / 2;
    ASSERT_EQ(to_small_float<element>(value(code)), code);
    ASSERT_EQ(to_small_float<element>(middle * 0.999F), code);
    ASSERT_EQ(to_small_float<element>(middle), code + code % 2);
    ASSERT_EQ(value(to_small_float<element>(middle * -1.001F)), -value(code + 1));
  }
  EXPECT_EQ(to_small_float<element>(1e9F), last_code);
}

TEST(Encoders, RoundSmallFloatsToNearestEvenAndNeverPastTheLargest) {
  check_small_floats<Element::e4m3>(0x7E);
  check_small_floats<Element::e5m2>(0x7B);
  check_small_floats<Element::e3m2>(0x1F);
}

TEST(Packing, UndoesUnpacking) {
  std::mt19937 random(8);
  for (const Format* format : formats()) {
    for (int turn = 0; format->pack_block != nullptr && turn < 20; ++turn) {
      std::vector<uint8_t> given(format->type().block_bytes), found(given.size(), 0xAA);
      // E4M3's NaN does not come back.
      std::ranges::generate(given, [&] { return random() & (has_fp8_codes(*format) ? 0xFD : 0xFF); });
      Unpacked fields;
      format->unpack(std::as_bytes(std::span(given)), fields);
      format->pack_block({fields.codes.data(), fields.scales.data(), fields.terms.data()}, found.data());
      ASSERT_EQ(found, given) << format->name;
    }
  }
}

TEST(StochasticRounding, HasNoBiasAndGoesOnlyToANeighbour) {
  for (const char* name : {"F8E4M3", "F8E5M2", "MXFP8"}) {
    const Format& format = *find_format(name);
    constexpr int repeats = 4000;
    const Floats block = normal(32, 1);
    Floats given;
    for (int turn = 0; turn < repeats; ++turn) given.insert(given.end(), block.begin(), block.end());
    Encoded bytes(format.type().bytes(given.size()));
    std::seed_seq seed{1};
    encode_stochastically(format, given, bytes, seed);
    const Floats found = decoded_weights(format, bytes);
    Floats means(32);
    for (size_t i = 0; i < found.size(); ++i) {
      ASSERT_NEAR(found[i], given[i], std::abs(given[i]) / 4) << name;
      means[i % 32] += found[i] / repeats;
    }
    EXPECT_LT(error(block, means), error(block, round_trip(format, block)) / 15) << name;
  }
}

}  // namespace
}  // namespace ochre::test
