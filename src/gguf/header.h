#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/file.h"
#include "gguf/metadata.h"
#include "gguf/tensor.h"
#include "gguf/type_resolution.h"

namespace ochre::gguf {

constexpr uint32_t magic = 0x46554747;  // "GGUF"

// One file of a model, with every tensor known to lie inside it and to overlap no other.
struct Header {
  uint32_t version;
  Metadata metadata;
  std::vector<Tensor> tensors;
  TypeCandidates type_candidates;  // the other parts of a split model may exclude some
};

// The metadata and tensor names of one file. Type ids and offsets are not validated, so the file may end after its
// header.
struct HeaderSummary {
  Metadata metadata;
  std::vector<std::string> tensor_names;
};

Header read_header(const Path& path);
HeaderSummary read_header_summary(const Path& path);

uint64_t alignment_of(const Metadata& metadata);
// Bytes of a scalar; zero for strings and arrays.
int scalar_bytes(ValueType type);

}  // namespace ochre::gguf
