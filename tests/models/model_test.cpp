#include "models/model.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "gguf/writer.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using gguf::Value;
using Keys = std::map<std::string, Value>;

Value real(double value) {
  return {gguf::ValueType::f64, value};
}

class Models : public ::testing::Test {
 protected:
  gguf::File write(const std::string& architecture) const {
    return write_model(folder / "m.gguf",
                       {.architecture = architecture, .width = 64, .feed_forward = 96, .head_size = 128});
  }

  // Keys that start with a dot get the architecture's prefix.
  Model describe(const Keys& keys, const ModelOverrides& overrides = {}) const {
    gguf::File changed = file;
    for (const auto& [key, value] : keys) changed.metadata.values[key.starts_with('.') ? "qwen3" + key : key] = value;
    return describe_model(changed, overrides);
  }

  Rotation rotation(const Keys& keys, const ModelOverrides& overrides = {}) const {
    return *std::get<Attend>(describe(keys, overrides).plan.steps[2]).rotation;
  }

  ::testing::AssertionResult refused(std::string_view words, const Keys& keys = {}) const {
    const auto named = fails_with("m.gguf: ", [&] { describe(keys); });
    return named ? fails_with(words, [&] { describe(keys); }) : named;
  }

  void remove(const std::string& name) {
    std::erase_if(file.tensors, [&](const gguf::Tensor& tensor) { return tensor.name == name; });
  }

  void put(const std::string& name, const std::vector<float>& values) {
    const gguf::Tensor tensor{name, {std::ssize(values)}, gguf::find_type("F32")};
    gguf::Writer writer(folder / "extra", {}, std::span(&tensor, 1));
    writer.append(std::as_bytes(std::span(values)));
    writer.commit();
    remove(name);
    file.tensors.push_back(gguf::read(folder / "extra").tensors[0]);
    std::ranges::sort(file.tensors, {}, &gguf::Tensor::name);
  }

  TemporaryFolder folder;
  gguf::File file = write("qwen3");
};

TEST_F(Models, ArchitecturesDifferInPairingBiasesAndHeadNorms) {
  for (const std::string name : {"llama", "qwen2", "qwen3"}) {
    const Model model = describe_model(write(name));
    EXPECT_EQ(model.architecture, name);
    EXPECT_EQ(std::tuple(model.layers, model.vocabulary, model.trained_context), std::tuple(2, 301, 8192));
    EXPECT_EQ(model.plan.widths, (std::vector{64, 8 * 128, 4 * 128, 96}));
    EXPECT_EQ(model.plan.cuts, (std::vector{1, 6, 11}));
    const auto& attend = std::get<Attend>(model.plan.steps[2]);
    EXPECT_EQ(attend.rotation->pairing, name == "llama" ? Pairing::adjacent : Pairing::halves);
    EXPECT_EQ(attend.key_norm.weights.size(), name == "qwen3" ? 128 : 0);
    EXPECT_EQ(std::get<Project>(model.plan.steps[1]).parts[2].bias.size(), name == "qwen2" ? 256 : 0);
  }
}

TEST_F(Models, FrequenciesFallFromOneByTheBase) {
  file.metadata.values.erase("qwen3.rope.freq_base");
  EXPECT_EQ(rotation({}).frequencies[0], 1);
  EXPECT_DOUBLE_EQ(rotation({}).frequencies[16], 0.1);
  EXPECT_DOUBLE_EQ(rotation({{".rope.freq_base", Value::u32(1000000)}}).frequencies[32], 0.001);
  EXPECT_DOUBLE_EQ(rotation({{".rope.freq_base", real(1e6)}}, {.rope_base = 100}).frequencies[32], 0.1);
  const Rotation partial = rotation({{".rope.dimension_count", Value::u32(8)}});
  ASSERT_EQ(partial.pairs(), 4);
  EXPECT_DOUBLE_EQ(partial.frequencies[1], 0.1);
}

TEST_F(Models, LinearScalingDividesEveryFrequency) {
  const Rotation plain = rotation({});
  const auto expect_divided = [&](double divisor, const Keys& keys) {
    const Rotation scaled = rotation(keys);
    EXPECT_EQ(scaled.magnitude, 1);
    for (int pair = 0; pair < 64; ++pair) ASSERT_EQ(scaled.frequencies[pair], plain.frequencies[pair] / divisor);
  };
  expect_divided(4, {{".rope.scaling.type", Value::text("linear")}, {".rope.scaling.factor", real(4)}});
  expect_divided(4, {{".rope.scaling.factor", real(4)}});
  expect_divided(2, {{".rope.scale_linear", real(2)}});
  expect_divided(1, {{".rope.scaling.factor", real(0)}});
  expect_divided(1, {{".rope.scaling.type", Value::text("none")}, {".rope.scaling.factor", real(4)}});
}

TEST_F(Models, YarnRampsBetweenTheKnownPairs) {
  const Rotation plain = rotation({{".rope.freq_base", real(1e6)}});
  Keys keys = {
      {".rope.freq_base", real(1e6)}, {".rope.scaling.type", Value::text("yarn")}, {".rope.scaling.factor", real(4)}};
  for (const auto& [context, low, high] : {std::tuple{8192, 17, 34}, {16384, 20, 37}, {32768, 23, 40}}) {
    // The model's own context, 8,192, is the default.
    if (context != 8192) keys[".rope.scaling.original_context_length"] = Value::u32(context);
    const Rotation scaled = rotation(keys);
    EXPECT_NEAR(scaled.magnitude, 1.138629, 1e-6);
    for (int pair = 0; pair < 64; ++pair) {
      const double expected = pair <= low ? 1 : pair >= high ? 0.25 : 1 - 0.75 * (pair - low) / (high - low);
      ASSERT_NEAR(scaled.frequencies[pair] / plain.frequencies[pair], expected, 1e-12) << context << " " << pair;
    }
  }
  keys[".rope.scaling.attn_factor"] = real(2);
  EXPECT_NEAR(rotation(keys).magnitude, 2.277259, 1e-6);
}

TEST_F(Models, RopeFreqsDividesEachFrequency) {
  std::vector<double> expected = rotation({}).frequencies;
  std::vector<float> divisors(64, 1);
  expected[40] /= divisors[40] = 8;
  put("rope_freqs.weight", divisors);
  EXPECT_EQ(rotation({}).frequencies, expected);
  for (const float bad : {0.0F, -1.0F, NAN}) {
    divisors[3] = bad;
    put("rope_freqs.weight", divisors);
    EXPECT_TRUE(refused("'rope_freqs.weight' holds"));
  }
  put("rope_freqs.weight", std::vector<float>(32, 1));
  EXPECT_TRUE(refused("has the shape [32]"));
}

TEST_F(Models, RefusesMetadataThatItCannotRunRight) {
  const std::vector<std::tuple<std::string, Value, std::string>> cases = {
      {"general.architecture", Value::text("mamba"), "unknown architecture 'mamba'; use a model of one of: llama, "},
      {"prism.hadamard.version", Value::u32(3), "rotated (prism.hadamard) with version 3"},
      {"general.quantization_version", Value::text("TQ2_0_G128"), "keep their scale last"},
      {".attention.causal", Value::boolean(false), "not causal"},
      {".embedding_length", Value::u32(96), "'token_embd.weight' has the shape [64, 301], but the metadata needs [96,"},
      {".feed_forward_length", Value::u32(1 << 24), "'blk.0.ffn_gate.weight' has the shape"},
      {".block_count", Value::u32(1), "'blk.1.attn_k.weight' is not part of"},
      {".block_count", Value::u32(1 << 24), "'blk.2.attn_q.weight' is missing"},
      {".attention.head_count", Value::u32(1 << 24), "heads, over the limit"},
      {".attention.head_count_kv", Value::u32(3), "4 heads cannot share 3"},
      {".attention.head_count_kv", Value::i32s({2, 1}), "'blk.1.attn_k.weight' has the shape"},
      {".attention.key_length", Value::u32(1 << 24), "one even size"},
      {".attention.value_length", Value::u32(64), "one even size"},
      {".rope.dimension_count", Value::u32(130), "cannot rotate 130"},
      {".rope.dimension_count", Value::u32(7), "cannot rotate 7"},
      {".rope.freq_base", real(1), "must be above 1"},
      {".rope.scaling.type", Value::text("longrope"), "scaling is 'longrope'"},
      {".rope.scaling.attn_factor", real(0), "attn_factor' is 0"}};
  for (const auto& [key, value, words] : cases) EXPECT_TRUE(refused(words, {{key, value}})) << key;
}

TEST_F(Models, RefusesAbsurdNumbersByTheirKey) {
  for (const std::string key : {".block_count", ".context_length", ".embedding_length", ".feed_forward_length",
                                ".attention.head_count", ".attention.head_count_kv", ".rope.dimension_count"}) {
    for (const int64_t count : {int64_t{0}, int64_t{-1}, (int64_t{1} << 32) + 2, INT64_MAX}) {
      EXPECT_TRUE(refused(key + "' is " + std::to_string(count), {{key, {gguf::ValueType::i64, count}}}));
    }
  }
  for (const std::string key : {".attention.layer_norm_rms_epsilon", ".rope.freq_base", ".rope.scaling.factor"}) {
    for (const double value : {-1.0, 1e300, double{NAN}})
      EXPECT_TRUE(refused(key + "' cannot be", {{key, real(value)}}));
  }
}

TEST_F(Models, RefusesTensorsThatAreMissingUnreadOrUnsupported) {
  put("blk.1.post_norm.weight", {1});
  EXPECT_TRUE(refused("'blk.1.post_norm.weight' is not part of the 'qwen3' architecture"));
  remove("output_norm.weight");
  EXPECT_TRUE(refused("'output_norm.weight' is missing"));
  std::ranges::find(file.tensors, "blk.1.ffn_up.weight", &gguf::Tensor::name)->type = gguf::find_type("I16");
  EXPECT_TRUE(refused("'blk.1.ffn_up.weight' has the type I16"));
  put("blk.0.ffn_gate_inp.weight", {1});
  EXPECT_TRUE(refused("qwen3.expert_count"));
}

}  // namespace
}  // namespace ochre::test
