#pragma once

// Maps a type id to a `TensorType`. Forks assign ids independently, so one id may denote several types.
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "gguf/metadata.h"
#include "gguf/tensor.h"

namespace ochre::gguf {

// For each type id in a file, the types that match its tensors' extents, upstream's first. No list is empty.
using TypeCandidates = std::map<uint32_t, std::vector<const TensorType*>>;

// Returns the first type with `type_id`. Throws an Error that names `tensor` and the reason if there is none.
const TensorType& get_type_by_id(uint32_t type_id, const Tensor& tensor);

// `tensors` are those of one file, sorted by absolute offset. Throws an Error if no type of an id matches the extents.
TypeCandidates find_type_candidates(std::span<const Tensor> tensors, uint64_t alignment);

// Keeps the `candidates` that also match the split part at `part_path`. Throws an Error if an id has none left.
void intersect_type_candidates(TypeCandidates& candidates, const TypeCandidates& part_candidates,
                               const Path& part_path);

// Sets each tensor's type. Alignment padding can make several types match small tensors; upstream's is then chosen,
// unless `general.file_type` names only another candidate and no tensor of that id has a `.scale` tensor.
void assign_types(const TypeCandidates& candidates, const Metadata& metadata, std::span<Tensor> tensors);

}  // namespace ochre::gguf
