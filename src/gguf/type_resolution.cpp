#include "gguf/type_resolution.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "gguf/file_type.h"

namespace ochre::gguf {
namespace {

struct UnsupportedType {
  uint32_t id;
  std::string_view name;
  std::string_view reason;
};

constexpr std::string_view cache_only_reason = "which is a KV cache format and not a weight format";
constexpr UnsupportedType unsupported_types[] = {
    {105, "ROCmFPX's TURBO3_0", cache_only_reason},
    {106, "ROCmFPX's TURBO4_0", cache_only_reason},
    {107, "ROCmFPX's legacy 2-bit type",
     "which was written in two layouts of the same size that a reader cannot tell apart (type 111 replaces it)"},
    {145, "PrismML's PQ2_0M", cache_only_reason},
};

// Returns the first tensor with the id of `type` whose extent differs from its size in `type`, or null. An extent may
// lack its alignment padding, as that of the last tensor often does.
const Tensor* find_extent_mismatch(const TensorType& type, std::span<const Tensor> tensors, uint64_t alignment) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (tensor.type->id != type.id) continue;
    const uint64_t extent = (i + 1 < tensors.size() ? tensors[i + 1].offset : tensor.file->size()) - tensor.offset;
    const uint64_t bytes = type.bytes(tensor.elements());
    if (tensor.columns() % type.block_weights != 0 || extent < bytes || extent > round_up(bytes, alignment)) {
      return &tensor;
    }
  }
  return nullptr;
}

std::vector<const TensorType*> find_matching_types(const TensorType& first_type, std::span<const Tensor> tensors,
                                                   uint64_t alignment) {
  const uint32_t type_id = first_type.id;
  if (first_type.fork.empty() && std::ranges::count(tensor_types(), type_id, &TensorType::id) == 1)
    return {&first_type};
  std::vector<const TensorType*> matches;
  const Tensor* last_mismatch = tensors.data();
  std::string type_names;
  for (const TensorType& type : tensor_types()) {
    if (type.id != type_id) continue;
    if (const Tensor* mismatch = find_extent_mismatch(type, tensors, alignment)) {
      last_mismatch = std::max(last_mismatch, mismatch);
    } else {
      matches.push_back(&type);
    }
    type_names += std::format("{}{}", type_names.empty() ? "" : " or ", type.name);
  }
  if (!matches.empty()) return matches;
  throw Error(
      "{}: is damaged or truncated, or from a fork that ochre does not know: the tensor '{}' has the type id {}, but "
      "not the size of {}; download it again, or use another quantisation of this model",
      last_mismatch->file->path().string(), last_mismatch->name, type_id, type_names);
}

bool has_scale_tensor(uint32_t type_id, std::span<const Tensor> tensors) {
  std::set<std::string_view> names;
  for (const Tensor& tensor : tensors) names.insert(tensor.name);
  return std::ranges::any_of(tensors, [&](const Tensor& tensor) {
    return tensor.type->id == type_id && names.contains(scale_names(tensor.name)[0]);
  });
}

const TensorType* select_type(std::span<const TensorType* const> types, const Metadata& metadata,
                              std::span<const Tensor> tensors) {
  if (types.size() == 1 || has_scale_tensor(types[0]->id, tensors)) return types[0];
  const auto stated = std::ranges::find_if(types, [&](const TensorType* type) {
    return std::ranges::any_of(get_stated_file_types(metadata),
                               [&](const FileType& file_type) { return file_type.main_type == type->name; });
  });
  return stated != types.end() ? *stated : types[0];
}

}  // namespace

const TensorType& get_type_by_id(uint32_t type_id, const Tensor& tensor) {
  if (const auto type = std::ranges::find(tensor_types(), type_id, &TensorType::id); type != tensor_types().end())
    return *type;
  const auto* unsupported = std::ranges::find(unsupported_types, type_id, &UnsupportedType::id);
  throw Error("{}: the tensor '{}' has the {}; use another quantisation of this model", tensor.file->path().string(),
              tensor.name,
              unsupported == std::end(unsupported_types)
                  ? std::format("unknown type {}", type_id)
                  : std::format("type {}, {}, {}", type_id, unsupported->name, unsupported->reason));
}

TypeCandidates find_type_candidates(std::span<const Tensor> tensors, uint64_t alignment) {
  TypeCandidates candidates;
  for (const Tensor& tensor : tensors) {
    if (!candidates.contains(tensor.type->id))
      candidates[tensor.type->id] = find_matching_types(*tensor.type, tensors, alignment);
  }
  return candidates;
}

void intersect_type_candidates(TypeCandidates& candidates, const TypeCandidates& part_candidates,
                               const Path& part_path) {
  for (const auto& [type_id, part_types] : part_candidates) {
    std::vector<const TensorType*>& types = candidates.try_emplace(type_id, part_types).first->second;
    const std::string_view earlier_name = types[0]->name;
    std::erase_if(types, [&](const TensorType* type) { return std::ranges::count(part_types, type) == 0; });
    if (!types.empty()) continue;
    throw Error("{}: its type id {} is {}, but that of an earlier part is {}; download all parts of one quantisation",
                part_path.string(), type_id, part_types[0]->name, earlier_name);
  }
}

void assign_types(const TypeCandidates& candidates, const Metadata& metadata, std::span<Tensor> tensors) {
  for (const auto& [type_id, types] : candidates) {
    const TensorType* type = select_type(types, metadata, tensors);
    for (Tensor& tensor : tensors) {
      if (tensor.type->id == type_id) tensor.type = type;
    }
  }
}

}  // namespace ochre::gguf
