// The mathematics is held to transformers in tests/hub. These are the ways in which files differ, and go wrong.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/model.h"
#include "models/views.h"
#include "plan/comparison.h"
#include "plan/reference.h"
#include "support/files.h"
#include "support/models.h"

namespace ochre::test {
namespace {

using gguf::Value;
using Floats = std::vector<float>;

gguf::File small(ModelShape shape) {
  shape.formats = {"F32"};
  shape.width = shape.feed_forward = shape.head_size = 32;
  return random_model(shape);
}

Floats logits(const gguf::File& file) {
  ThreadPool pool(1);
  Comparison rig(
      [&](const Plan& plan, const Capacity& capacity) { return make_reference_backend(plan, capacity, pool); }, pool);
  rig.load(describe_model(file).plan);
  return rig.run(Comparison::rows(0, 9, Phase::prompt)).logits;
}

Matrix take(gguf::File& file, const std::string& name) {
  const auto found = std::ranges::find(file.tensors, name, &gguf::Tensor::name);
  if (found == file.tensors.end()) throw std::out_of_range(name);
  const auto matrix = std::make_shared<const gguf::Tensor>(*found);
  file.tensors.erase(found);
  return matrix;
}

void put(gguf::File& file, const std::string& name, int64_t columns, const Floats& values) {
  const auto bytes = std::as_bytes(std::span(values));
  file.tensors.push_back(tensor_in_memory({name, {columns, std::ssize(values) / columns}, gguf::find_type("F32")},
                                          {bytes.begin(), bytes.end()}));
  std::ranges::sort(file.tensors, {}, &gguf::Tensor::name);
}

// For each group in turn, its equal share of each list.
Floats interleaved(const std::vector<Floats>& lists, size_t groups) {
  Floats all;
  for (size_t group = 0; group < groups; ++group) {
    for (const Floats& list : lists) {
      const auto share = std::span(list).subspan(list.size() / groups * group, list.size() / groups);
      all.insert(all.end(), share.begin(), share.end());
    }
  }
  return all;
}

TEST(Dialects, OllamasQwen35IsTheSameModel) {
  gguf::File file = small({.architecture = "qwen35", .layers = 3});
  const Floats expected = logits(file);
  for (const std::string layer : {"blk.0.", "blk.2."})
    put(file, layer + "ssm_dt", 4, read_floats(*take(file, layer + "ssm_dt.bias")));
  for (const char* name : {"v.blk.0.attn_q.weight", "mm.0.weight", "mtp.fc.weight"}) put(file, name, 1, {1});
  auto& keys = file.metadata.values;
  keys["qwen35.attention.head_count_kv"] = Value::i32s({0, 2, 0});
  keys["qwen35.ssm.v_head_reordered"] = Value::boolean(true);
  keys.erase("qwen35.full_attention_interval");
  EXPECT_EQ(logits(file), expected);
  EXPECT_NE(describe_model(file).notes.at(0).find("skipping 2 tensors for images"), std::string::npos);
  keys["qwen35.ssm.v_head_reordered"] = Value::boolean(false);
  EXPECT_NE(logits(file), expected);
}

TEST(Dialects, OllamasGemma3IsTheSameModel) {
  gguf::File file = small({.architecture = "gemma3", .rope_base = 5e5, .rope_scale = 8});
  auto& keys = file.metadata.values;
  keys["gemma3.context_length"] = Value::u32(131072);
  const Floats expected = logits(file);
  keys["gemma3.rope.local.freq_base"] = Value::f32(1e4);
  keys["gemma3.rope.global.freq_base"] = Value::f32(5e5);
  for (const char* key :
       {"rope.freq_base", "rope.scaling.factor", "rope.scaling.type", "attention.layer_norm_rms_epsilon"}) {
    ASSERT_EQ(keys.erase(std::string("gemma3.") + key), 1) << key;
  }
  EXPECT_EQ(logits(file), expected);
}

TEST(Dialects, FusedMatricesOfQwen3NextAreTheSameModel) {
  gguf::File file = small({.architecture = "qwen3next", .layers = 1, .interval = 4});
  const Floats expected = logits(file);
  const auto floats = [&](const std::string& name) { return read_floats(*take(file, "blk.0." + name + ".weight")); };
  const Floats mixed = floats("attn_qkv");
  const auto quarter = std::ssize(mixed) / 4;
  const auto rows = [&](int first, int end) {
    return Floats(mixed.begin() + first * quarter, mixed.begin() + end * quarter);
  };
  put(file, "blk.0.ssm_in.weight", 32, interleaved({rows(0, 1), rows(1, 2), rows(2, 4), floats("attn_gate")}, 2));
  put(file, "blk.0.ffn_gate_up_exps.weight", 32, interleaved({floats("ffn_gate_exps"), floats("ffn_up_exps")}, 8));
  EXPECT_EQ(logits(file), expected);
}

// Replaces the tensors `prefix + name + suffix`, if the file has the first, by their concatenation.
void fuse_tensors(gguf::File& file, const std::string& prefix, const std::vector<std::string>& names,
                  const std::string& fused_name, const std::string& suffix = ".weight") {
  if (file.find(prefix + names.front() + suffix) == nullptr) return;
  const int64_t column_count = file.find(prefix + names.front() + suffix)->columns();
  std::vector<Floats> contents;
  std::ranges::transform(names, std::back_inserter(contents),
                         [&](const std::string& name) { return read_floats(*take(file, prefix + name + suffix)); });
  const Floats fused = interleaved(contents, 1);
  put(file, prefix + fused_name + suffix, suffix == ".bias" ? std::ssize(fused) : column_count, fused);
}

TEST(Dialects, FusedMatricesOfQwen35AreTheSameModel) {
  for (const char* architecture : {"qwen35", "qwen35moe"}) {
    gguf::File file = small({.architecture = architecture});
    const Floats expected = logits(file);
    fuse_tensors(file, "blk.0.", {"attn_qkv", "attn_gate"}, "attn_qkv_gate");
    EXPECT_EQ(logits(file), expected) << architecture;
    fuse_tensors(file, "blk.0.", {"ssm_beta", "ssm_alpha"}, "ssm_beta_alpha");
    ASSERT_NE(file.find("blk.0.ssm_beta_alpha.weight"), nullptr);
    EXPECT_EQ(logits(file), expected) << architecture;
  }
}

TEST(Dialects, AFusedQkvMatrixIsTheSameModelInEveryArchitecture) {
  for (const char* architecture :
       {"llama", "mistral3", "qwen2", "qwen3", "qwen3moe", "qwen35", "qwen3next", "gemma3", "gemma4", "gpt-oss"}) {
    gguf::File file = small({.architecture = architecture, .values_are_keys = false});
    const Floats expected = logits(file);
    // Separate biases may accompany a fused matrix.
    for (const char* suffix : {".weight", ".bias"}) {
      for (const char* prefix : {"blk.0.", "blk.1."})
        fuse_tensors(file, prefix, {"attn_q", "attn_k", "attn_v"}, "attn_qkv", suffix);
      ASSERT_NE(file.find("blk.1.attn_qkv.weight"), nullptr) << architecture;
      EXPECT_EQ(logits(file), expected) << architecture << suffix;
    }
  }
}

TEST(Dialects, AnOutputBiasIsAddedToTheLogits) {
  gguf::File file = small({.architecture = "qwen2"});
  Floats expected = logits(file), bias(301);
  std::iota(bias.begin(), bias.end(), 0.0F);
  put(file, "output.bias", 301, bias);
  const Floats found = logits(file);
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i] + bias[i % 301], 1e-4);
}

TEST(Dialects, KvCacheScalesChangeNoLogit) {
  gguf::File file = small({});
  const Floats expected = logits(file);
  put(file, "blk.0.attn_k.k_scale", 1, {0.25});
  put(file, "blk.1.attn_v.v_scale", 1, {3});
  EXPECT_EQ(logits(file), expected);
}

// Moves the architecture's keys to another prefix.
void rename_architecture(gguf::File& file, const std::string& name) {
  const std::string prefix = file.metadata.text("general.architecture") + ".";
  for (const auto& [key, value] : std::exchange(file.metadata.values, {}))
    file.metadata.values[key.starts_with(prefix) ? name + "." + key.substr(prefix.size()) : key] = value;
  file.metadata.values["general.architecture"] = Value::text(name);
}

TEST(Dialects, MixtralIsLlamaWithExperts) {
  gguf::File file = small({.architecture = "qwen3moe"});
  rename_architecture(file, "llama");
  file.metadata.values.erase("llama.expert_feed_forward_length");
  std::erase_if(file.tensors, [](const gguf::Tensor& tensor) {
    return tensor.name.ends_with("q_norm.weight") || tensor.name.ends_with("k_norm.weight");
  });
  const Plan plan = describe_model(file).plan;
  ASSERT_EQ(plan.all<Experts>().size(), 2);
  EXPECT_TRUE(plan.all<Experts>()[0]->routing.normalises);
  EXPECT_EQ(plan.all<Attend>()[0]->rotation->pairing, Pairing::adjacent);
}

TEST(Dialects, OllamasGptossIsTheSameModel) {
  gguf::File file = small({.architecture = "gpt-oss", .layers = 1});
  const Floats expected = logits(file);
  rename_architecture(file, "gptoss");
  for (const char* key : {"gptoss.rope.scaling.type", "gptoss.expert_feed_forward_length"})
    ASSERT_EQ(file.metadata.values.erase(key), 1) << key;
  for (const auto& [name, ollama_name] : {std::pair<std::string, std::string>("attn_output.weight", "attn_out.weight"),
                                          {"attn_output.bias", "attn_out.bias"},
                                          {"attn_sinks.weight", "attn_sinks"},
                                          {"post_attention_norm.weight", "ffn_norm.weight"}}) {
    const Matrix tensor = take(file, "blk.0." + name);
    put(file, "blk.0." + ollama_name, tensor->columns(), read_floats(*tensor));
  }
  EXPECT_EQ(logits(file), expected);

  const int64_t row_count = file.find("blk.0.ffn_up_exps.weight")->rows();
  for (const std::string suffix : {".weight", ".bias"}) {
    const Matrix gate = take(file, "blk.0.ffn_gate_exps" + suffix), up = take(file, "blk.0.ffn_up_exps" + suffix);
    put(file, "blk.0.ffn_gate_up_exps" + suffix, up->columns() * (suffix == ".bias" ? 2 : 1),
        interleaved({read_floats(*gate), read_floats(*up)}, row_count));
  }
  EXPECT_EQ(logits(file), expected);
}

TEST(Dialects, DeepSeeksOlderFormIsTheSameModel) {
  gguf::File file = small({.architecture = "deepseek2", .layers = 1});
  const Floats expected = logits(file);
  const Floats keys = read_floats(*take(file, "blk.0.attn_k_b.weight"));
  Floats turned(keys.size());
  for (size_t i = 0; i < keys.size(); ++i) turned[i / 2048 * 2048 + i % 32 * 64 + i / 32 % 64] = keys[i];
  put(file, "blk.0.attn_kv_b.weight", 64, interleaved({turned, read_floats(*take(file, "blk.0.attn_v_b.weight"))}, 4));
  auto& values = file.metadata.values;
  for (const std::string key : {"deepseek2.attention.key_length", "deepseek2.attention.value_length"}) {
    values[key] = values.extract(key + "_mla").mapped();
  }
  const Floats found = logits(file);
  for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], 0.005);
}

// Every NVFP4 matrix gets a scale, and its twin has the products as F32.
TEST(Factors, FollowTheirRowsThroughEveryArrangement) {
  for (const char* architecture : {"qwen3", "qwen3moe", "qwen35", "qwen3next", "deepseek2", "gemma4"}) {
    SCOPED_TRACE(architecture);
    gguf::File scaled = random_model({.architecture = architecture,
                                      .formats = {"NVFP4"},
                                      .width = 64,
                                      .feed_forward = 64,
                                      .query_rank = 64,
                                      .other_form = true});
    gguf::File twin = scaled;
    int turn = 0;
    for (const gguf::Tensor& tensor : std::vector(scaled.tensors)) {
      const std::string stem = tensor.name.substr(0, tensor.name.rfind('.'));
      // Gemma 4 has a scale for these experts in any format, which must not count twice.
      if (tensor.type->name != "NVFP4" || scaled.find(stem + ".scale") != nullptr) continue;
      Floats factors(tensor.rows() / tensor.shape[1]), weights = read_floats(tensor);
      for (float& factor : factors) factor = std::array{0.5F, -1.0F, 2.0F, -0.25F, 1.0F}[turn++ % 5];
      for (size_t i = 0; i < weights.size(); ++i) weights[i] *= factors[i * factors.size() / weights.size()];
      put(scaled, stem + ".scale", std::ssize(factors), factors);
      put(scaled, stem + ".input_scale", 1, {7});
      take(twin, tensor.name);
      put(twin, tensor.name, tensor.columns(), weights);
    }
    EXPECT_GT(turn, 10);
    const Floats expected = logits(twin), found = logits(scaled);
    for (size_t i = 0; i < found.size(); ++i) ASSERT_NEAR(found[i], expected[i], 1e-4);
  }
}

// llama-quantize keeps an FP8 model's `.scale` tensors beside the blocks that it writes.
TEST(Factors, MultiplyTheScalesOfOrdinaryTypes) {
  for (const char* format : {"Q8_0", "Q4_0", "Q5_1", "Q2_K", "Q4_K", "Q6_K", "IQ4_XS", "IQ2_S", "Q1_0"}) {
    gguf::File file = random_model({.formats = {format}, .layers = 1});
    const Floats unscaled = read_floats(*file.find("blk.0.ffn_down.weight"));
    Floats factors(256);
    for (size_t row = 0; row < factors.size(); ++row) factors[row] = (row % 2 == 0 ? 1.3F : -2.7F) + row / 100.0F;
    put(file, "blk.0.ffn_down.scale", 256, factors);
    const Floats scaled = read_floats(*describe_model(file).plan.all<Project>().back()->parts[0].matrix);
    const float largest = std::ranges::max(unscaled);
    for (size_t i = 0; i < scaled.size(); ++i)
      ASSERT_NEAR(scaled[i], unscaled[i] * factors[i / 512], 0.005 * largest) << format << " " << i;
  }
}

TEST(Factors, AreRefusedWhereTheyCannotBeApplied) {
  const auto refused = [](std::string_view words, const char* format, const Floats& factors) {
    gguf::File file = random_model({.architecture = "qwen3moe", .formats = {format}, .width = 64, .feed_forward = 64});
    put(file, "blk.1.ffn_up_exps.scale", std::ssize(factors), factors);
    return fails_with(words, [&] { describe_model(file); });
  };
  EXPECT_TRUE(refused("'blk.1.ffn_up_exps.scale' scales MXFP4 weights", "MXFP4", {2}));
  EXPECT_TRUE(refused("'blk.1.ffn_up_exps.scale' has 2 values", "NVFP4", {2, 2}));
  EXPECT_TRUE(refused("'blk.1.ffn_up_exps.scale' is not finite", "NVFP4", {INFINITY}));
}

TEST(Views, GiveAnyRangeOfRows) {
  gguf::File file;
  put(file, "m", 2, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11});
  const Matrix matrix = take(file, "m");
  Floats some(6);
  regrouped(matrix, 2, {{1, 2}, {0, 1}})->read_rows(1, std::as_writable_bytes(std::span(some)));
  EXPECT_EQ(some, Floats({4, 5, 8, 9, 10, 11}));
  EXPECT_EQ(read_floats(*transposed(matrix, 2)), Floats({0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11}));
}

TEST(Architectures, AreCutOnlyWhereNothingButTheHiddenRowCrosses) {
  const auto cuts = [](int own_width) {
    return describe_model(small({.architecture = "gemma4", .layers = 6, .per_layer_width = own_width})).plan.cuts;
  };
  EXPECT_EQ(std::ranges::count(cuts(32), cuts(32).back()), 7);
  // Layers 4 and 5 borrow from 2 and 3.
  EXPECT_EQ(std::ranges::count(cuts(0), cuts(0).back()), 4);
}

TEST(Architectures, LoadTheirMtpLayerOnlyWhenAsked) {
  const gguf::File file = small({.architecture = "qwen35moe", .mtp = true});
  const Model plain = describe_model(file);
  const Model headed = describe_model(file, {.loads_draft = true});
  EXPECT_EQ(plain.layers, 2);
  EXPECT_TRUE(plain.plan.draft_steps.empty());
  EXPECT_EQ(std::get<Score>(headed.plan.draft_steps.back()).matrix, std::get<Score>(headed.plan.steps.back()).matrix);
}

// No value of any key may get past the checks and then harm a back end.
TEST(Architectures, RunOrRefuseWhateverTheirKeysSay) {
  for (const std::string name : {"qwen35moe", "qwen3next", "deepseek2", "gemma3", "gemma4", "gpt-oss", "mistral3"}) {
    const gguf::File file = small({.architecture = name, .layers = 3});
    int refusals = 0;
    for (const auto& [key, value] : file.metadata.values) {
      if (!key.starts_with(name + ".")) continue;
      for (const Value& other : {Value::u32(0), Value::u32(1), Value::u32(3), Value::u32(1 << 24), Value::i32s({0}),
                                 Value::i32s({0, 0, 0}), Value::i32s({1, 1, 1})}) {
        gguf::File changed = file;
        changed.metadata.values[key] = other;
        try {
          EXPECT_EQ(logits(changed).size(), 9 * 301) << key;
        } catch (const Error&) {
          ++refusals;
        }
      }
    }
    EXPECT_GT(refusals, 50) << name;
  }
}

TEST(Architectures, RefuseAQuantisedCacheOfRaggedHeads) {
  EXPECT_TRUE(fails_with("use -ctk f16",
                         [] { describe_model(random_model({.head_size = 80}), {.key_type = CacheType::q8_0}); }));
}

// The transform is orthogonal, so a row that went through it meets an input that did as if neither had.
void rotate_rows(gguf::File& file, const std::string& name, int block) {
  const Matrix matrix = take(file, name);
  const Floats plain = read_floats(*matrix);
  const int64_t width = matrix->columns();
  std::span<const int64_t> signs = file.metadata.integers("prism.hadamard.sign_values");
  for (const int64_t other : file.metadata.integers("prism.hadamard.sign_widths"))
    signs = signs.subspan(other < width ? other : 0);
  Floats rotated(plain.size());
  for (size_t at = 0; at < plain.size(); ++at) {
    const int64_t column = at % width;
    for (int j = 0; j < block; ++j) {
      const int64_t other = column / block * block + j;
      constexpr int stored_heads[] = {0, 2, 4, 1, 3, 5};
      const int64_t source = name.ends_with("ssm_out.weight") ? stored_heads[other / 32] * 32 + other % 32 : other;
      const int sign = std::popcount(static_cast<unsigned>(column & j)) % 2 == 0 ? 1 : -1;
      rotated[at] += sign * signs[other] * plain[at - column + source] / std::sqrt(block);
    }
  }
  put(file, name, width, rotated);
}

double distance(const Floats& a, const Floats& b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) squares += std::pow(a[i] - b.at(i), 2);
  return std::sqrt(squares / a.size());
}

TEST(Rotated, WeightsGiveThePlainModelsLogits) {
  for (const bool tied : {false, true}) {
    gguf::File file = small({.architecture = "qwen35", .tied = tied, .delta_value_heads = 6});
    const Floats expected = logits(file);
    mark_as_rotated(file, 16);
    EXPECT_GT(distance(logits(file), expected), 0.1);
    for (const std::string& name : file.metadata.texts("prism.hadamard.weight_names")) rotate_rows(file, name, 16);
    rotate_rows(file, "token_embd.weight", 16);
    EXPECT_LT(distance(logits(file), expected), 1e-3);
    file.metadata.values.erase("prism.hadamard.gdn_v_grouped");
    EXPECT_GT(distance(logits(file), expected), 0.01);
  }
}

TEST(Rotated, ExpertsGiveThePlainModelsLogits) {
  for (const char* architecture : {"qwen3moe", "qwen35moe"}) {
    for (const bool is_fused : {false, true}) {
      gguf::File file = small({.architecture = architecture, .delta_value_heads = 6, .other_form = is_fused});
      const Floats expected = logits(file);
      mark_as_rotated(file, 16);
      for (const std::string& name : file.metadata.texts("prism.hadamard.weight_names")) rotate_rows(file, name, 16);
      rotate_rows(file, "token_embd.weight", 16);
      ASSERT_TRUE(describe_model(file).plan.all<Experts>().at(0)->down_hadamard);
      EXPECT_LT(distance(logits(file), expected), 1e-3) << architecture << is_fused;
    }
  }
}

TEST(Rotated, Version2NeedsATiedEmbedding) {
  for (const bool tied : {false, true}) {
    gguf::File file = small({.architecture = "qwen35", .tied = tied});
    mark_as_rotated(file, 16);
    const Floats expected = logits(file);
    file.metadata.values["prism.hadamard.version"] = Value::u32(2);
    EXPECT_TRUE(fails_with("version 2 but no rotated embedding", [&] { describe_model(file); }));
    file.metadata.values["prism.hadamard.tied_output"] = Value::boolean(true);
    if (tied) {
      EXPECT_EQ(logits(file), expected);
    } else {
      EXPECT_TRUE(fails_with("version 2 but no rotated embedding", [&] { describe_model(file); }));
    }
  }
}

TEST(Rotated, OnlyTheHiddenBufferCrossesACut) {
  gguf::File file = small({.architecture = "qwen35"});
  mark_as_rotated(file, 32);
  const Plan plan = describe_model(file).plan;
  ASSERT_EQ(plan.cuts.size(), 3);
  for (const int cut : plan.cuts) EXPECT_EQ(std::get<Hadamard>(plan.steps[cut]).input, hidden_buffer);
}

TEST(Rotated, WhatCannotBeUndoneIsRefused) {
  const auto refuses = [](const std::string& key, const Value& value, const std::string& cause) {
    gguf::File file = small({.architecture = "qwen35"});
    mark_as_rotated(file, 16);
    file.metadata.values["prism.hadamard." + key] = value;
    EXPECT_TRUE(fails_with(cause, [&] { describe_model(file); })) << key;
  };
  refuses("version", Value::u32(3), "version 3");
  refuses("block_size", Value::u32(24), "blocks of 24");
  refuses("block_size", Value::u32(64), "blocks of 64 in rows of 32");
  refuses("transform", Value::text("dct"), "the transform 'dct'");
  refuses("sign_mode", Value::text("seeded"), "the sign mode 'seeded'");
  refuses("sign_values", Value::i32s({1, 0}), "signs other than");
  refuses("sign_values", Value::i32s({1, -1}), "fewer signs");
  refuses("sign_widths", Value::i32s({32}), "more signs");
  refuses("weight_names", Value::texts({"blk.7.ffn_up.weight"}), "'blk.7.ffn_up.weight' that it lacks");
  refuses("weight_names", Value::texts({"blk.0.ffn_up.weight"}), "only one of");
  refuses("weight_names", Value::texts({"blk.0.ssm_alpha.weight"}), "'blk.0.ssm_alpha.weight' among them");
  refuses("weight_names", Value::texts({"token_embd.weight", "output.weight"}), "'token_embd.weight' among them");
}

}  // namespace
}  // namespace ochre::test
