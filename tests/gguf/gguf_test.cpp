#include <gtest/gtest.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "base/error.h"
#include "gguf/file_type.h"
#include "gguf/header.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "support/files.h"

namespace ochre::test {
namespace {

using gguf::Metadata;
using gguf::Tensor;
using gguf::Value;
using gguf::ValueType;
using Tensors = std::vector<Tensor>;

Tensor tensor(std::string name, std::vector<int64_t> shape, std::string_view type = "F32") {
  return {std::move(name), std::move(shape), gguf::find_type(type)};
}

// A tensor's bytes follow from its name.
std::vector<std::byte> content(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  std::minstd_rand random(std::hash<std::string>()(tensor.name));
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random() >> 8); });
  return bytes;
}

std::vector<std::byte> stored(const Tensor& tensor) {
  std::vector<std::byte> bytes(tensor.bytes());
  tensor.read_rows(0, bytes);
  return bytes;
}

void expect_tensors(const gguf::File& file, const Tensors& tensors) {
  ASSERT_EQ(file.tensors.size(), tensors.size());
  for (const Tensor& expected : tensors) {
    const Tensor* found = file.find(expected.name);
    ASSERT_NE(found, nullptr) << expected.name;
    EXPECT_EQ(found->shape, expected.shape);
    EXPECT_EQ(found->type->name, expected.type->name);
    EXPECT_TRUE(stored(*found) == content(expected)) << expected.name;
  }
}

template <class T>
std::string bytes_of(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string text(std::string_view letters) {
  return bytes_of<uint64_t>(letters.size()).append(letters);
}

class Gguf : public ::testing::Test {
 protected:
  // Data goes in pieces that straddle the tensors.
  static void write(const Path& to, const Metadata& metadata, const Tensors& tensors) {
    gguf::Writer writer(to, metadata, tensors);
    std::vector<std::byte> data;
    for (const Tensor& each : tensors) std::ranges::copy(content(each), std::back_inserter(data));
    for (size_t at = 0; at < data.size(); at += 37) {
      writer.append(std::span(data).subspan(at, std::min<size_t>(37, data.size() - at)));
    }
    writer.commit();
  }

  gguf::File read(std::string_view bytes) const {
    std::filesystem::remove(path);
    std::ofstream(path, std::ios::binary) << bytes;
    return gguf::read(path);
  }

  std::string sample() const {
    write(path, every_kind, mixed);
    return read_file(path);
  }

  Path part(int number) const { return folder / std::format("m-{:05}-of-00003.GGUF", number); }

  void write_parts(int promised = 4) const {
    for (int index = 0; index < 3; ++index) {
      Metadata metadata = index == 0 ? every_kind : Metadata{};
      metadata.values.insert({{"split.no", {ValueType::u16, int64_t{index}}},
                              {"split.count", {ValueType::u16, int64_t{3}}},
                              {"split.tensors.count", {ValueType::i32, int64_t{promised}}}});
      // As with real splits, the first part may hold only metadata.
      write(part(index + 1), metadata, index == 0 ? Tensors{} : Tensors{mixed[index - 1], mixed[index + 1]});
    }
  }

  TemporaryFolder folder;
  Path path = folder / "model.gguf";
  Metadata every_kind{.values = {{"u8", {ValueType::u8, int64_t{255}}},
                                 {"i8", {ValueType::i8, int64_t{-128}}},
                                 {"u16", {ValueType::u16, int64_t{65535}}},
                                 {"i16", {ValueType::i16, int64_t{-2}}},
                                 {"u32", Value::u32(UINT32_MAX)},
                                 {"u64", {ValueType::u64, int64_t{1} << 40}},
                                 {"i64", {ValueType::i64, INT64_MIN}},
                                 {"f32", Value::f32(0.1F)},
                                 {"f64", {ValueType::f64, 0.1}},
                                 {"flag", Value::boolean(true)},
                                 {"text", Value::text({"a\0\xFF", 3})},
                                 {"integers", Value::i32s({-1, 2})},
                                 {"reals", Value::f32s({})},
                                 {"texts", Value::texts({"", "two"})}}};
  Tensors mixed = {tensor("z", {3}), tensor("b", {32, 3}, "Q8_0"), tensor("m", {128, 32}, "Q2_0_g128"),
                   tensor("a", {2, 2, 2, 2}, "F16")};
};

TEST_F(Gguf, ReadsBackWhatItWroteAtAnyAlignment) {
  every_kind.values["long"] = Value::texts(std::vector<std::string>(9, std::string(100001, 'x')));
  for (const uint32_t alignment : {1, 8, 32, 64}) {
    every_kind.values["general.alignment"] = Value::u32(alignment);
    write(path, every_kind, mixed);
    const gguf::File file = gguf::read(path);
    EXPECT_TRUE(file.metadata.values == every_kind.values);
    expect_tensors(file, mixed);
    for (const Tensor& each : file.tensors) EXPECT_EQ(each.offset % alignment, 0);
    EXPECT_EQ(file.parameters(), 3 + 96 + 4096 + 16);
    EXPECT_EQ(file.tensor_bytes(), 12 + 102 + 1088 + 32);
    EXPECT_EQ(file.find("c"), nullptr);
  }
}

// Spelt out from the specification, so that the reader and the writer cannot share a mistake.
TEST_F(Gguf, HasTheSpecifiedBytesInVersionsTwoAndThree) {
  const Tensor expected = tensor("t", {4, 2});
  const auto file = [&](uint32_t version) {
    std::string bytes = "GGUF" + bytes_of(version) + bytes_of<uint64_t>(1) + bytes_of<uint64_t>(1);
    bytes += text("k") + bytes_of(9) + bytes_of(5) + bytes_of<uint64_t>(1) + bytes_of(-7);
    bytes += text("t") + bytes_of(2) + bytes_of<uint64_t>(4) + bytes_of<uint64_t>(2) + bytes_of(0);
    bytes += bytes_of<uint64_t>(0);
    bytes.resize(96);
    return bytes.append(reinterpret_cast<const char*>(content(expected).data()), 32);
  };
  for (const uint32_t version : {2, 3}) {
    const gguf::File found = read(file(version));
    EXPECT_EQ(found.version, version);
    EXPECT_EQ(found.metadata.integers("k")[0], -7);
    expect_tensors(found, {expected});
  }
  write(path, {.values = {{"k", Value::i32s({-7})}}}, {expected});
  EXPECT_EQ(read_file(path), file(3));

  const auto refused = [&](std::string_view words, size_t at, const std::string& bytes) {
    return fails_with(words, [&] { read(file(3).replace(at, bytes.size(), bytes)); });
  };
  EXPECT_TRUE(refused("model.gguf: is not a GGUF file", 0, "ggml"));
  EXPECT_TRUE(refused("has GGUF version 1", 4, bytes_of(1)));
  EXPECT_TRUE(refused("is big-endian", 4, bytes_of(3 << 24)));
  EXPECT_TRUE(refused("tensors do not fit", 8, bytes_of(UINT64_MAX)));
  EXPECT_TRUE(refused("keys do not fit", 16, bytes_of(int64_t{1} << 61)));
  EXPECT_TRUE(refused("bytes of a string do not fit", 24, bytes_of(UINT64_MAX)));
  EXPECT_TRUE(refused("unusable value type 13", 33, bytes_of(13)));
  EXPECT_TRUE(refused("unusable value type 9", 37, bytes_of(9)));
  EXPECT_TRUE(refused("items of 'k' do not fit", 41, bytes_of(int64_t{1} << 62)));
  EXPECT_TRUE(refused("has 5 dimensions", 62, bytes_of(5)));
  EXPECT_TRUE(refused("impossible extent 0", 66, bytes_of<int64_t>(0)));
  EXPECT_TRUE(refused("impossible extent", 66, bytes_of(int64_t{1} << 32) + bytes_of(int64_t{1} << 32)));
  EXPECT_TRUE(refused("ends at byte 144 of 128", 74, bytes_of(3)));
  EXPECT_TRUE(refused("'t' has the unknown type 99", 82, bytes_of(99)));
  EXPECT_TRUE(refused("not whole Q8_0 blocks", 82, bytes_of(8)));
  EXPECT_TRUE(refused("misaligned", 86, bytes_of(4)));
  EXPECT_TRUE(refused("past the end", 86, bytes_of<int64_t>(-32)));
}

TEST_F(Gguf, RefusesRepeatsOverlapsAndOddAlignments) {
  write(path, {.values = {{"key1", Value::u32(24)}, {"key2", Value::u32(1)}, {"general.alignmenT", Value::u32(24)}}},
        {tensor("first", {8}), tensor("later", {8})});
  const std::string bytes = read_file(path);
  const auto refused = [&](std::string_view words, const std::string& from, const std::string& to) {
    return fails_with(words, [&] { read(std::string(bytes).replace(bytes.find(from), to.size(), to)); });
  };
  EXPECT_TRUE(refused("the key 'key1' appears twice", "key2", "key1"));
  EXPECT_TRUE(refused("the tensor 'first' appears twice", "later", "first"));
  EXPECT_TRUE(refused("'first' and 'later' overlap", "first", "first" + bytes_of(1) + bytes_of(9)));
  EXPECT_TRUE(refused("alignment of 24", "alignmenT", "alignment"));
}

TEST_F(Gguf, GettersNameTheFileAndTheKey) {
  const Metadata metadata = read(sample()).metadata;
  EXPECT_EQ(metadata.real("u8"), 255);
  EXPECT_EQ(metadata.integer("u16", 7), 65535);
  EXPECT_EQ(metadata.integer("absent", 7), 7);
  EXPECT_EQ(metadata.text("absent", "none"), "none");
  EXPECT_TRUE(metadata.flag("flag", false));
  EXPECT_TRUE(fails_with("model.gguf: the key 'absent' is missing", [&] { metadata.real("absent"); }));
  EXPECT_TRUE(fails_with("'f32' should hold one integer", [&] { metadata.integer("f32", 1); }));
  EXPECT_TRUE(fails_with("'text' should hold an array of strings", [&] { metadata.texts("text"); }));
}

TEST_F(Gguf, TellsTheGroupSizesOfQ2ApartByExtents) {
  for (const char* type : {"Q2_0", "Q2_0_g128"}) {
    SCOPED_TRACE(type);
    // The first tensor fits both sizes, and the last decides.
    const Tensors tensors = {tensor("tiny", {128}, type), tensor("norm", {5}), tensor("last", {128, 35}, type)};
    write(path, {}, tensors);
    const std::string bytes = read_file(path);
    const gguf::File file = read(bytes);
    expect_tensors(file, tensors);
    const size_t end = file.find("last")->offset + tensors.back().bytes();
    ASSERT_LT(end, bytes.size());
    expect_tensors(read(bytes.substr(0, end)), tensors);
    EXPECT_TRUE(fails_with("'last' has the type id 42, but not the size of Q2_0 or Q2_0_g128",
                           [&] { read(bytes.substr(0, end - 1)); }));
  }
  write(path, {}, {tensor("tie", {128}, "Q2_0_g128")});
  EXPECT_EQ(gguf::read(path).tensors[0].type->name, "Q2_0");
  write(path, {}, {tensor("a", {128, 32}, "Q2_0"), tensor("b", {128, 32}, "Q2_0_g128")});
  EXPECT_TRUE(fails_with("'b' has the type id 42", [&] { gguf::read(path); }));
}

TEST_F(Gguf, DistinguishesUpstreamAndRock8Fp8ByExtents) {
  for (const char* type : {"F8_E4M3", "F8E4M3"}) {
    for (const uint32_t alignment : {8, 32, 256}) {
      SCOPED_TRACE(std::format("{}, alignment {}", type, alignment));
      const Tensors tensors = {tensor("tiny", {32}, type), tensor("norm", {5}), tensor("last", {96, 45}, type)};
      write(path, {.values = {{"general.alignment", Value::u32(alignment)}}}, tensors);
      const std::string bytes = read_file(path);
      const gguf::File file = read(bytes);
      expect_tensors(file, tensors);
      const size_t unpadded_size = file.find("last")->offset + tensors.back().bytes();
      expect_tensors(read(bytes.substr(0, unpadded_size)), tensors);
      EXPECT_TRUE(fails_with("'last' has the type id 43, but not the size of F8_E4M3 or F8E4M3",
                             [&] { read(bytes.substr(0, unpadded_size - 1)); }));
    }
  }
  const Tensors partial_blocks = {tensor("matrix", {33, 3}, "F8_E4M3")};
  write(path, {}, partial_blocks);
  expect_tensors(gguf::read(path), partial_blocks);
}

TEST_F(Gguf, ResolvesAmbiguousExtentsByScaleTensorThenFileType) {
  const auto resolve_type = [&](uint32_t file_type, const std::string& second_name) {
    write(path, {.values = {{"general.alignment", Value::u32(128)}, {"general.file_type", Value::u32(file_type)}}},
          {tensor("m.weight", {32, 2}, "F8E4M3"), tensor(second_name, {1})});
    return gguf::read(path).find("m.weight")->type->name;
  };
  EXPECT_EQ(resolve_type(41, "m.bias"), "F8E4M3");
  EXPECT_EQ(resolve_type(41, "m.scale"), "F8_E4M3");
  EXPECT_EQ(resolve_type(42, "m.bias"), "F8_E4M3");
  EXPECT_EQ(resolve_type(1, "m.bias"), "F8_E4M3");
}

TEST_F(Gguf, ResolvesATypeIdOverAllPartsOfASplitModel) {
  const auto write_split = [&](const Tensors& tensors) {
    for (int index = 0; index < 3; ++index) {
      write(part(index + 1),
            {.values = {{"general.alignment", Value::u32(128)},
                        {"split.no", Value::u32(index)},
                        {"split.count", Value::u32(3)}}},
            {tensors[index]});
    }
  };
  for (const char* type : {"F8_E4M3", "F8E4M3", "Q2_0", "Q2_0_g128"}) {
    SCOPED_TRACE(type);
    // Only the second part's extent is unambiguous.
    const int64_t column_count = type[0] == 'F' ? 32 : 128;
    const Tensors tensors = {tensor("a", {column_count}, type), tensor("b", {128, 128}, type),
                             tensor("c", {column_count, 2}, type)};
    write_split(tensors);
    for (int number = 1; number <= 3; ++number) expect_tensors(gguf::read(part(number)), tensors);
  }
  write_split({tensor("a", {128, 128}, "F8_E4M3"), tensor("b", {5}), tensor("c", {128, 128}, "F8E4M3")});
  EXPECT_TRUE(fails_with("m-00003-of-00003.GGUF: its type id 43 is F8E4M3, but that of an earlier part is F8_E4M3",
                         [&] { gguf::read(part(1)); }));
}

TEST_F(Gguf, NamesTheReasonForAnUnsupportedForkType) {
  for (const auto& [type_id, reason] : {std::pair{105U, "type 105, ROCmFPX's TURBO3_0, which is a KV cache format"},
                                        {106, "TURBO4_0, which is a KV cache format"},
                                        {145, "PQ2_0M, which is a KV cache format"},
                                        {107, "written in two layouts"}}) {
    const gguf::TensorType type{"unsupported", type_id, 32, 10};
    write(path, {}, {{"t", {32}, &type}});
    EXPECT_TRUE(fails_with(reason, [&] { gguf::read(path); }));
  }
}

TEST_F(Gguf, SummarizesAHeaderWithoutItsDataOrKnownTypes) {
  const gguf::TensorType unknown_type{"unknown", 99, 1, 1};
  write(path, {.values = {{"key", Value::u32(7)}}}, {{"first", {64}, &unknown_type}, tensor("second", {16})});
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 128);
  const gguf::HeaderSummary summary = gguf::read_header_summary(path);
  EXPECT_EQ(summary.metadata.integer("key"), 7);
  EXPECT_EQ(summary.tensor_names, (std::vector<std::string>{"first", "second"}));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 32);
  EXPECT_TRUE(fails_with("truncated", [&] { gguf::read_header_summary(path); }));
}

TEST_F(Gguf, TrustsAForksIdOnlyIfItsBlocksReproduceTheOffsets) {
  for (const gguf::TensorType& known : gguf::tensor_types()) {
    if (known.fork.empty()) continue;
    SCOPED_TRACE(known.name);
    Tensors tensors = {tensor("first", {256, 32}, known.name), tensor("norm", {5})};
    write(path, {}, tensors);
    expect_tensors(gguf::read(path), tensors);
    // Another publisher's type under the same id. The known one would fit inside the larger.
    for (const int change : {-1, 1}) {
      const gguf::TensorType other{"other", known.id, known.block_weights, known.block_bytes + change};
      tensors[0].type = &other;
      write(path, {}, tensors);
      EXPECT_TRUE(
          fails_with(std::format("the tensor 'first' has the type id {},", known.id), [&] { gguf::read(path); }));
    }
  }
}

TEST_F(Gguf, NamesARecipeOnlyIfTheTensorsBearItOut) {
  const auto name = [](Value stated, std::string_view type) {
    return gguf::file_type_name(
        {.metadata = {.values = {{"general.file_type", stated}}}, .tensors = {tensor("t", {256}, type)}});
  };
  EXPECT_EQ(name(Value::u32(15), "Q4_K"), "Q4_K_M");
  EXPECT_EQ(name(Value::u32(28), "IQ2_XS"), "IQ2_S");
  for (const char* type : {"Q2_0", "Q2_0_g128", "F8E4M3"}) EXPECT_EQ(name(Value::u32(41), type), type);
  for (const char* type : {"F8_E4M3", "F8E5M2"}) EXPECT_EQ(name(Value::u32(42), type), type);
  EXPECT_EQ(name(Value::u32(118), "Q4_0_ROCMI4"), "Q4_0_ROCMI4");
  EXPECT_EQ(name(Value::u32(118), "Q6_0_ROCMFPX"), "Q6_0_ROCMFPX_STRIX_QUALITY");
  for (const uint32_t number : {131, 146}) EXPECT_EQ(name(Value::u32(number), "PTQ1_G"), "PTQ1_G");
  EXPECT_EQ(name(Value::u32(1), "Q4_K"), "");
  EXPECT_EQ(name(Value::text("15"), "Q4_K"), "");
  for (const gguf::FileType& recipe : gguf::file_types()) EXPECT_NE(gguf::find_type(recipe.main_type), nullptr);
}

TEST_F(Gguf, JoinsASplitModelFromAnyPart) {
  write_parts();
  for (int number = 1; number <= 3; ++number) {
    const gguf::File file = gguf::read(part(number));
    EXPECT_EQ(file.metadata.integer("u8"), 255);
    expect_tensors(file, mixed);
  }
}

TEST_F(Gguf, NamesThePartThatIsMissingOrWrong) {
  write_parts(5);
  EXPECT_TRUE(fails_with("hold 4 tensors of 5", [&] { gguf::read(part(1)); }));
  write_parts();
  std::filesystem::rename(part(2), path);
  EXPECT_TRUE(fails_with("m-00002-of-00003.GGUF: part 2 of 3 is missing", [&] { gguf::read(part(3)); }));
  EXPECT_TRUE(fails_with("must end in '-00002-of-00003.gguf'", [&] { gguf::read(path); }));
  std::filesystem::create_symlink(part(2), part(2));
  EXPECT_TRUE(fails_with("m-00002-of-00003.GGUF: cannot open", [&] { gguf::read(part(1)); }));
  std::filesystem::rename(part(3), part(2));
  EXPECT_TRUE(fails_with("m-00002-of-00003.GGUF: is not part 2 of 3", [&] { gguf::read(part(1)); }));
}

TEST_F(Gguf, RefusesAFileCutAtAnyLength) {
  for (size_t length = sample().size(); length-- > 0;) {
    std::filesystem::resize_file(path, length);
    ASSERT_TRUE(fails_with(length < 4 ? "model.gguf: is not a GGUF" : "model.gguf: is damaged or truncated", [&] {
      gguf::read(path);
    })) << length;
  }
}

TEST_F(Gguf, AChangedHeaderGivesAnErrorOrTensorsThatCanBeRead) {
  const std::string original = sample();
  const uint64_t header_bytes = read(original).find("z")->offset;
  std::mt19937 random(1);
  int accepted = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    std::string bytes = original;
    for (int change = 0; change <= trial % 3; ++change) {
      const uint32_t choices[] = {0, 0x80, 0xFF, static_cast<uint32_t>(random() % 48), static_cast<uint32_t>(random())};
      bytes[random() % header_bytes] = static_cast<char>(choices[random() % 5]);
    }
    gguf::File file;
    try {
      file = read(bytes);
    } catch (const Error& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
      continue;
    }
    ++accepted;
    ASSERT_LE(file.tensor_bytes(), bytes.size()) << trial;
    for (const Tensor& each : file.tensors) ASSERT_EQ(stored(each).size(), each.rows() * each.row_bytes()) << trial;
  }
  EXPECT_GT(accepted, 400);
  EXPECT_LT(accepted, 3600);
}

TEST_F(Gguf, AWriterThatCannotFinishLeavesNothing) {
  EXPECT_THROW(gguf::Writer(path, {}, mixed).commit(), std::logic_error);
  EXPECT_THROW(gguf::Writer(path, {}, mixed).append(std::vector<std::byte>(9999)), std::logic_error);
  EXPECT_TRUE(fails_with("'t' of shape [48, 2] in Q8_0", [&] { write(path, {}, {tensor("t", {48, 2}, "Q8_0")}); }));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace ochre::test
