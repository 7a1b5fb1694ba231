#include "gguf/file_type.h"

#include <algorithm>

namespace ochre::gguf {
namespace {
constexpr const char* file_type_key = "general.file_type";
}

std::span<const FileType> file_types() {
  // clang-format off
  static constexpr FileType types[] = {
      {0, "F32"}, {1, "F16"}, {2, "Q4_0"}, {3, "Q4_1"}, {7, "Q8_0"}, {8, "Q5_0"}, {9, "Q5_1"}, {10, "Q2_K"},
      {11, "Q3_K_S", "Q3_K"}, {12, "Q3_K_M", "Q3_K"}, {13, "Q3_K_L", "Q3_K"}, {14, "Q4_K_S", "Q4_K"},
      {15, "Q4_K_M", "Q4_K"}, {16, "Q5_K_S", "Q5_K"}, {17, "Q5_K_M", "Q5_K"}, {18, "Q6_K"}, {19, "IQ2_XXS"},
      {20, "IQ2_XS"}, {21, "Q2_K_S", "Q2_K"}, {22, "IQ3_XS", "IQ3_S"}, {23, "IQ3_XXS"}, {24, "IQ1_S"}, {25, "IQ4_NL"},
      {26, "IQ3_S"}, {27, "IQ3_M", "IQ3_S"}, {28, "IQ2_S", "IQ2_XS"}, {29, "IQ2_M", "IQ2_S"}, {30, "IQ4_XS"},
      {31, "IQ1_M"}, {32, "BF16"}, {36, "TQ1_0"}, {37, "TQ2_0"}, {38, "MXFP4_MOE", "MXFP4"}, {39, "NVFP4"},
      {40, "Q1_0"}, {41, "Q2_0"}, {42, "F8_E4M3"},
      // PrismML. Its Python package writes 128 to 131.
      {41, "Q2_0_g128"}, {141, "PQ2_0"}, {142, "PQ2_0"}, {143, "PTQ1_0"}, {144, "PQ1_0"}, {146, "PTQ1_G"},
      {128, "PQ2_0"}, {129, "PTQ1_0"}, {130, "PQ1_0"}, {131, "PTQ1_G"},
      // Ollama
      {4, "MXFP4_OLLAMA"},
      // Rock8
      {41, "F8E4M3"}, {42, "F8E5M2"}, {43, "2OF4_FP8"}, {44, "MXFP8"}, {45, "IU4"}, {46, "2OF4_F16"}, {47, "MXFP6"},
      // ROCmFPX
      {100, "Q4_0_ROCMFP4"}, {101, "Q4_0_ROCMFP4_LEAN", "Q4_0_ROCMFP4"}, {102, "Q4_0_ROCMFP4_COHERENT", "Q4_0_ROCMFP4"},
      {103, "Q4_0_ROCMFP4_FAST"}, {104, "Q4_0_ROCMFP4_FAST_COHERENT", "Q4_0_ROCMFP4_FAST"},
      {105, "Q4_0_ROCMFP4_STRIX", "Q4_0_ROCMFP4_FAST"}, {106, "Q4_0_ROCMFP4_STRIX_LEAN", "Q4_0_ROCMFP4_FAST"},
      {110, "Q6_0_ROCMFPX"}, {111, "Q8_0_ROCMFPX"}, {112, "Q3_0_ROCMFPX"}, {113, "Q3_0_ROCMFPX_AGENT", "Q3_0_ROCMFPX"},
      {114, "Q6_0_ROCMFPX_AGENT", "Q6_0_ROCMFPX"}, {115, "Q8_0_ROCMFPX_AGENT", "Q8_0_ROCMFPX"},
      {116, "Q6_0_ROCMFPX_LEAN", "Q6_0_ROCMFPX"}, {117, "Q6_0_ROCMFPX_STRIX_SPEED", "Q4_0_ROCMFP4_FAST"},
      {117, "Q6_0_ROCMFPX_AGENT_LEAN", "Q6_0_ROCMFPX"}, {118, "Q4_0_ROCMI4"},
      {118, "Q6_0_ROCMFPX_STRIX_QUALITY", "Q6_0_ROCMFPX"}, {119, "Q2_0_ROCMFPX"}, {120, "Q5_0_ROCMFPX"},
      {121, "Q5_0_ROCMFPX_AGENT", "Q5_0_ROCMFPX"}, {122, "Q7_0_ROCMFPX"}, {123, "Q7_0_ROCMFPX_AGENT", "Q7_0_ROCMFPX"},
      {124, "Q2_0_ROCMFPX_AGENT", "Q2_0_ROCMFPX"},
  };
  // clang-format on
  return types;
}

std::vector<FileType> get_stated_file_types(const Metadata& metadata) {
  const auto found = metadata.values.find(file_type_key);
  const int64_t* number = found == metadata.values.end() ? nullptr : std::get_if<int64_t>(&found->second.data);
  std::vector<FileType> stated;
  for (const FileType& type : file_types()) {
    if (number != nullptr && type.number == *number) stated.push_back(type);
  }
  return stated;
}

std::string_view file_type_name(const File& file) {
  for (const FileType& type : get_stated_file_types(file.metadata)) {
    const auto is_main = [&](const Tensor& tensor) { return tensor.type->name == type.main_type; };
    if (std::ranges::any_of(file.tensors, is_main)) return type.name;
  }
  return {};
}

void set_file_type(Metadata& metadata, std::string_view name) {
  metadata.values.erase(file_type_key);
  const auto found = std::ranges::find(file_types(), name, &FileType::name);
  if (found != file_types().end()) metadata.values.emplace(file_type_key, Value::u32(found->number));
}

}  // namespace ochre::gguf
