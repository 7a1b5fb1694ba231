#include "tools/inspect.h"

#include <algorithm>
#include <format>
#include <functional>

#include "gguf/file_type.h"

namespace ochre {

std::vector<TypeShare> type_shares(const gguf::File& file) {
  std::vector<TypeShare> shares;
  for (const gguf::Tensor& tensor : file.tensors) {
    auto share = std::ranges::find(shares, tensor.type->name, &TypeShare::type);
    if (share == shares.end()) share = shares.insert(share, {tensor.type->name});
    share->tensors += 1;
    share->parameters += tensor.elements();
    share->bytes += tensor.bytes();
  }
  std::ranges::sort(shares, std::greater(), &TypeShare::parameters);
  return shares;
}

std::string parameter_count(uint64_t parameters) {
  const double millions = static_cast<double>(parameters) / 1e6;
  return millions < 1000 ? std::format("{:.2f} M", millions) : std::format("{:.2f} B", millions / 1000);
}

std::string model_label(const gguf::File& file) {
  std::string size = parameter_count(file.parameters());
  std::erase(size, ' ');
  const std::vector<TypeShare> shares = type_shares(file);
  std::string_view type = gguf::file_type_name(file);
  if (type.empty()) type = shares.empty() ? "empty" : shares[0].type;
  return std::format("{} {} {}", file.metadata.text("general.architecture", "unknown"),
                     file.metadata.text("general.size_label", size), type);
}

}  // namespace ochre
