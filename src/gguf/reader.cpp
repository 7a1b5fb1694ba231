#include "gguf/reader.h"

#include <algorithm>

#include "base/error.h"
#include "gguf/header.h"

namespace ochre::gguf {
namespace {

// Parts are named NAME-00001-of-00003.gguf. The extension keeps its letter case.
Path sibling_part(const Path& path, int64_t own_index, int64_t index, int64_t parts) {
  const auto suffix = [&](int64_t part) { return std::format("-{:05}-of-{:05}", part + 1, parts); };
  std::string stem = path.stem().string();
  if (!stem.ends_with(suffix(own_index))) {
    throw Error("{}: is part {} of {}, so its name must end in '{}.gguf'; rename it", path.string(), own_index + 1,
                parts, suffix(own_index));
  }
  stem.resize(stem.size() - suffix(own_index).size());
  const Path sibling = path.parent_path() / (stem + suffix(index) + path.extension().string());
  if (std::error_code unreadable; !std::filesystem::exists(sibling, unreadable) && !unreadable) {
    throw Error("{}: part {} of {} is missing; download it into the same folder", sibling.string(), index + 1, parts);
  }
  return sibling;
}

Header join_parts(const Path& path, int64_t own_index, int64_t parts) {
  Header whole;
  for (int64_t index = 0; index < parts; ++index) {
    Header part = read_header(sibling_part(path, own_index, index, parts));
    if (part.metadata.integer("split.no") != index || part.metadata.integer("split.count") != parts) {
      throw Error("{}: is not part {} of {}; download it again", part.metadata.origin, index + 1, parts);
    }
    if (index == 0) {
      whole = std::move(part);
    } else {
      intersect_type_candidates(whole.type_candidates, part.type_candidates, part.metadata.origin);
      std::ranges::move(part.tensors, std::back_inserter(whole.tensors));
    }
  }
  const int64_t promised = whole.metadata.integer("split.tensors.count", std::ssize(whole.tensors));
  if (promised != std::ssize(whole.tensors)) {
    throw Error("{}: its parts hold {} tensors of {}; download them again", path.string(), whole.tensors.size(),
                promised);
  }
  assign_types(whole.type_candidates, whole.metadata, whole.tensors);
  return whole;
}

}  // namespace

const Tensor* File::find(std::string_view name) const {
  const auto found = std::ranges::lower_bound(tensors, name, std::less(), &Tensor::name);
  return found != tensors.end() && found->name == name ? &*found : nullptr;
}

uint64_t File::tensor_bytes() const {
  uint64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.bytes();
  return bytes;
}

uint64_t File::parameters() const {
  uint64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.elements();
  return count;
}

File read(const Path& path) {
  Header header = read_header(path);
  if (const int64_t parts = header.metadata.integer("split.count", 0); parts > 1) {
    const int64_t index = header.metadata.integer("split.no");
    if (index < 0 || index >= parts) {
      throw Error("{}: is damaged: 'split.no' is {} in a model of {} parts; download it again", path.string(), index,
                  parts);
    }
    header = join_parts(path, index, parts);
  }
  std::ranges::sort(header.tensors, {}, &Tensor::name);
  if (const auto twice = std::ranges::adjacent_find(header.tensors, {}, &Tensor::name); twice != header.tensors.end()) {
    throw Error("{}: is damaged: the tensor '{}' appears twice; download it again", path.string(), twice->name);
  }
  return {path, header.version, std::move(header.metadata), std::move(header.tensors)};
}

}  // namespace ochre::gguf
