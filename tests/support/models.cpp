#include "support/models.h"

#include <numeric>
#include <set>

namespace ochre::test {

gguf::File write_model(const Path& path, const ModelShape& shape) {
  write_random_model(path, shape);
  return gguf::read(path);
}

void mark_as_rotated(gguf::File& file, int block) {
  using gguf::Value;
  std::vector<std::string> names;
  std::set<int64_t> widths;
  for (const gguf::Tensor& tensor : file.tensors) {
    const auto is = [&](const char* kind) { return tensor.name.find(kind) != std::string::npos; };
    if (tensor.shape.size() < 2 ||
        std::ranges::any_of(std::array{"embd", "alpha", "beta", "conv", "gate_inp", ".bias"}, is))
      continue;
    names.push_back(tensor.name);
    widths.insert(tensor.columns());
  }
  std::vector<int64_t> signs(std::accumulate(widths.begin(), widths.end(), int64_t{0}));
  for (size_t i = 0; i < signs.size(); ++i) signs[i] = (i * i * 2654435761U >> 13 & 1) != 0 ? 1 : -1;
  const auto set = [&](const std::string& key, Value value) {
    file.metadata.values["prism.hadamard." + key] = std::move(value);
  };
  set("version", Value::u32(1));
  set("block_size", Value::u32(block));
  set("transform", Value::text("normalized-sylvester-walsh-hadamard"));
  set("axis", Value::text("input-last-dimension"));
  set("sign_mode", Value::text("explicit"));
  set("sign_widths", Value::i32s({widths.begin(), widths.end()}));
  set("sign_values", Value::i32s(signs));
  set("weight_names", Value::texts(names));
  set("inverse_weight_names", Value::texts({"token_embd.weight"}));
  set("gdn_v_grouped", Value::boolean(true));
}

}  // namespace ochre::test
