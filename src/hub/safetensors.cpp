#include "hub/safetensors.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "hub/json.h"

namespace ochre::hub {
namespace {

constexpr uint64_t largest_header = 100'000'000;  // the format's own limit

gguf::Tensor read_entry(const Json& entry, const std::shared_ptr<const InputFile>& file, uint64_t data_start) {
  const auto impossible = [&](std::string_view what) {
    return Error("{}: the tensor '{}' {}; download the file again", entry.origin(), entry.key(), what);
  };
  const std::vector<Json> offsets = entry["data_offsets"].children();
  if (offsets.size() != 2) throw impossible("has no offsets");
  const int64_t begin = offsets[0].integer();
  const int64_t end = offsets[1].integer();
  if (begin < 0 || end < begin) throw impossible("has impossible offsets");
  if (data_start + end > file->size()) throw impossible("lies past the end of the file, which is truncated");

  gguf::Tensor tensor{.name = entry.key(), .file = file, .offset = data_start + begin};
  int64_t elements = 1;
  for (const Json& extent : entry["shape"].children()) {
    tensor.shape.push_back(extent.integer());
    if (tensor.shape.back() < 0 || __builtin_mul_overflow(elements, tensor.shape.back(), &elements)) {
      throw impossible("has an impossible shape");
    }
  }
  std::ranges::reverse(tensor.shape);
  if (tensor.shape.empty()) tensor.shape = {1};

  const std::string type = entry["dtype"].text();
  if (type == "F32" || type == "F16" || type == "BF16" || type == "U8") {
    tensor.type = gguf::find_type(type == "U8" ? "I8" : type);
    if (elements > end - begin || tensor.type->bytes(elements) != static_cast<uint64_t>(end - begin)) {
      throw impossible("has a size that does not match its shape");
    }
  }
  return tensor;
}

void read_shard(const Path& path, std::map<std::string, gguf::Tensor>& tensors) {
  const auto file = std::make_shared<const InputFile>(path);
  uint64_t length = 0;
  file->read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > largest_header || sizeof length + length > file->size()) {
    throw Error("{}: is not a safetensors file, or is truncated; download it again (after git clone, run git lfs pull)",
                path.string());
  }
  std::string header(length, '\0');
  file->read(sizeof length, std::as_writable_bytes(std::span(header)));
  for (const Json& entry : Json::parse(header, path.string()).children()) {
    if (entry.key() == "__metadata__") continue;
    if (!tensors.emplace(entry.key(), read_entry(entry, file, sizeof length + length)).second) {
      throw Error("{}: the tensor '{}' is also in another shard; download the model again", path.string(), entry.key());
    }
  }
}

}  // namespace

std::vector<std::string> shard_names(const Path& folder) {
  const Json index = Json::load_if_present(folder / weights_index_name);
  if (!index || std::filesystem::exists(folder / single_weights_name)) return {std::string(single_weights_name)};
  std::set<std::string> names;
  for (const Json& entry : index["weight_map"].children()) {
    const std::string name = entry.text();
    if (name.find_first_of("/\\") != std::string::npos) entry.reject("the name of a file in the same folder");
    names.insert(name);
  }
  return {names.begin(), names.end()};
}

std::map<std::string, gguf::Tensor> read_safetensors(const Path& folder) {
  std::map<std::string, gguf::Tensor> tensors;
  for (const std::string& name : shard_names(folder)) read_shard(folder / name, tensors);
  return tensors;
}

}  // namespace ochre::hub
