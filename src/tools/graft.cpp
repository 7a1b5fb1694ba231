#include "tools/graft.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "gguf/reader.h"
#include "gguf/writer.h"
#include "tools/mixes.h"
#include "tools/recode.h"
#include "weights/factors.h"

namespace ochre {
namespace {

using gguf::Tensor;
using Integers = std::vector<int64_t>;
using Shapes = std::map<std::string, Integers>;

constexpr std::string_view architectures[] = {"qwen35", "qwen35moe", "qwen3next"};

// The head will run with the target's values of these. Its other sizes are checked on the tensors themselves.
constexpr std::string_view shared_settings[] = {
    "embedding_length",     "attention.head_count", "attention.head_count_kv",
    "rope.dimension_count", "rope.freq_base",       "attention.layer_norm_rms_epsilon",
    "expert_count",         "expert_used_count"};
// A file may give these once, or for each layer.
constexpr std::string_view per_layer_keys[] = {"attention.head_count", "attention.head_count_kv", "feed_forward_length",
                                               "attention.recurrent_layers"};

std::string layer_prefix(int64_t layer) {
  return std::format("blk.{}.", layer);
}

// A model, and the layer of it that matters: the donor's head, or the target's last layer of the same kind.
struct Side {
  gguf::File file;
  std::string architecture = file.metadata.text("general.architecture");
  int64_t layer = -1;

  std::string name() const { return file.path.string(); }
  std::string key(std::string_view suffix) const { return std::format("{}.{}", architecture, suffix); }
  int64_t blocks() const { return file.metadata.integer(key("block_count")); }
  int64_t heads() const { return file.metadata.integer(key("nextn_predict_layers"), 0); }

  // The layer's tensors, named without its prefix.
  std::vector<Tensor> tensors() const {
    const std::string prefix = layer_prefix(layer);
    std::vector<Tensor> found;
    for (const Tensor& tensor : file.tensors) {
      if (tensor.name.starts_with(prefix)) found.emplace_back(tensor).name.erase(0, prefix.size());
    }
    return found;
  }

  // Zero if the file lacks it.
  float setting(std::string_view suffix) const {
    const auto found = file.metadata.values.find(key(suffix));
    if (found == file.metadata.values.end()) return 0;
    if (const auto* each = std::get_if<Integers>(&found->second.data)) {
      if (std::ssize(*each) == blocks()) return (*each)[layer];
      throw Error("{}: is damaged: '{}' has {} values for {} layers; download it again", name(), found->first,
                  each->size(), blocks());
    }
    const auto* integer = std::get_if<int64_t>(&found->second.data);
    return integer != nullptr ? *integer : file.metadata.real(found->first);
  }
};

Side read_target(const Path& path) {
  Side target{gguf::read(path)};
  if (std::ranges::count(architectures, target.architecture) == 0) {
    throw Error("{}: the architecture '{}' takes no MTP layer; use a qwen35, qwen35moe or qwen3next model",
                target.name(), target.architecture);
  }
  target.layer = target.blocks();
  if (target.heads() != 0 || !target.tensors().empty()) {
    throw Error("{}: already has an MTP layer; use it as it is, or start from a file without one", target.name());
  }
  if (target.layer <= std::ssize(target.file.tensors)) {
    while (--target.layer >= 0) {
      if (target.file.find(layer_prefix(target.layer) + "attn_output.weight") != nullptr) return target;
    }
  }
  throw Error("{}: has no attention layer to check the MTP layer against; use a complete model", target.name());
}

Side read_donor(const Path& path) {
  Side donor{gguf::read(path)};
  donor.layer = std::max<int64_t>(donor.blocks(), 1) - 1;
  if (donor.heads() > 1) {
    throw Error("{}: has {} MTP layers; use a donor with one", donor.name(), donor.heads());
  }
  if (donor.heads() < 1 || donor.tensors().empty()) {
    throw Error("{}: has no MTP layer in llama.cpp's form; use a donor whose 'nextn_predict_layers' is 1",
                donor.name());
  }
  return donor;
}

[[noreturn]] void refuse(const Side& target, const Side& donor, const std::string& cause) {
  throw Error("{}: its MTP layer does not fit {}, since {}; use the model that the target was made from", donor.name(),
              target.name(), cause);
}

void compare_settings(const Side& target, const Side& donor) {
  if (donor.architecture != target.architecture) {
    refuse(target, donor, std::format("its architecture is {}, not {}", donor.architecture, target.architecture));
  }
  for (const std::string_view key : shared_settings) {
    const float ours = target.setting(key), theirs = donor.setting(key);
    if (ours != theirs) refuse(target, donor, std::format("its '{}' is {}, not {}", key, theirs, ours));
  }
}

void compare_vocabularies(const Side& target, const Side& donor) {
  const auto ours = target.file.metadata.texts("tokenizer.ggml.tokens");
  const auto theirs = donor.file.metadata.texts("tokenizer.ggml.tokens");
  if (ours.size() != theirs.size()) {
    refuse(target, donor, std::format("it has {} tokens, not {}", theirs.size(), ours.size()));
  }
  // Tuned models rename control and unused tokens, which does the head no harm.
  const auto is_text = [](const Side& side, size_t token) {
    constexpr std::string_view key = "tokenizer.ggml.token_type";
    if (!side.file.metadata.has(key)) return true;
    const auto kinds = side.file.metadata.integers(key);
    return token >= kinds.size() || kinds[token] == 1;
  };
  for (size_t token = 0; token < ours.size(); ++token) {
    if (ours[token] == theirs[token] || (!is_text(target, token) && !is_text(donor, token))) continue;
    refuse(target, donor, std::format("its token {} is '{}', not '{}'", token, theirs[token], ours[token]));
  }
}

// Without what may differ between two files of one model: extents of one, fused matrices and quantisers' scales.
Shapes shapes_of(const Side& side) {
  Shapes shapes;
  for (Tensor& tensor : side.tensors()) {
    while (tensor.shape.size() > 1 && tensor.shape.back() == 1) tensor.shape.pop_back();
    if (tensor.name == "ffn_gate_up_exps.weight" && tensor.shape.size() == 3 && tensor.shape[1] % 2 == 0) {
      tensor.shape[1] /= 2;
      shapes["ffn_gate_exps.weight"] = shapes["ffn_up_exps.weight"] = tensor.shape;
    } else if (!tensor.name.ends_with("scale")) {
      shapes[tensor.name] = tensor.shape;
    }
  }
  if (const auto fused = shapes.extract("attn_qkv.weight")) {
    Integers shape = fused.mapped();
    const auto kv_rows =
        static_cast<int64_t>(side.setting("attention.head_count_kv") * side.setting("attention.key_length"));
    shapes["attn_k.weight"] = shapes["attn_v.weight"] = {shape.front(), kv_rows};
    shape.back() -= 2 * kv_rows;
    shapes["attn_q.weight"] = shape;
  }
  return shapes;
}

void compare_shapes(const Side& target, const Side& donor) {
  const int64_t width = target.file.metadata.integer(target.key("embedding_length"));
  const int64_t tokens = std::ssize(target.file.metadata.texts("tokenizer.ggml.tokens"));
  const Shapes found = shapes_of(donor);
  Shapes wanted = shapes_of(target);
  wanted["nextn.eh_proj.weight"] = {width + width, width};
  wanted["nextn.enorm.weight"] = wanted["nextn.hnorm.weight"] = {width};
  for (const auto& [name, shape] : wanted) {
    if (!found.contains(name)) refuse(target, donor, std::format("it lacks '{}'", name));
  }
  // These are optional.
  wanted["nextn.shared_head_norm.weight"] = {width};
  wanted["nextn.embed_tokens.weight"] = wanted["nextn.shared_head_head.weight"] = {width, tokens};
  for (const auto& [name, shape] : found) {
    if (!wanted.contains(name)) refuse(target, donor, std::format("the target's layers have no '{}'", name));
    if (shape == wanted[name]) continue;
    refuse(
        target, donor,
        std::format("its '{}' is {}, not {}", name, gguf::describe_shape(shape), gguf::describe_shape(wanted[name])));
  }
}

// Metadata that lists tensors says how to read them, as for Hadamard-rotated weights. It would be left behind.
void require_plain_head(const Side& donor) {
  const std::string prefix = layer_prefix(donor.layer);
  for (const auto& [key, value] : donor.file.metadata.values) {
    const auto* names = std::get_if<std::vector<std::string>>(&value.data);
    if (names != nullptr && std::ranges::any_of(*names, [&](const auto& name) { return name.starts_with(prefix); })) {
      throw Error("{}: its MTP layer depends on the key '{}'; use a donor with plain weights", donor.name(), key);
    }
  }
}

// A matrix that changes its type takes its scale into its weights.
void fold_factors(const Side& donor, const Format& format, std::vector<Tensor>& head) {
  std::set<std::string> folded;
  for (Tensor& tensor : head) {
    if (!is_quantisable(tensor) || tensor.type == &format.type() || !takes_factors(tensor)) continue;
    tensor.factors = with_factors(donor.file, *donor.file.find(layer_prefix(donor.layer) + tensor.name)).factors;
    for (const std::string& name : scale_names(tensor.name)) folded.insert(name);
  }
  std::erase_if(head, [&](const Tensor& tensor) { return folded.contains(tensor.name); });
}

gguf::Metadata grafted_metadata(const Side& target, std::span<const Tensor> tensors) {
  gguf::Metadata metadata = target.file.metadata;
  std::erase_if(metadata.values, [](const auto& entry) { return entry.first.starts_with("split."); });
  metadata.values[target.key("block_count")] = gguf::Value::u32(target.blocks() + 1);
  metadata.values[target.key("nextn_predict_layers")] = gguf::Value::u32(1);
  for (const std::string_view key : per_layer_keys) {
    const auto found = metadata.values.find(target.key(key));
    auto* each = found == metadata.values.end() ? nullptr : std::get_if<Integers>(&found->second.data);
    if (each != nullptr) each->push_back(target.setting(key));
  }
  if (const auto total = metadata.values.find("general.parameter_count"); total != metadata.values.end()) {
    int64_t parameters = 0;
    for (const Tensor& tensor : tensors) parameters += tensor.elements();
    total->second = {gguf::ValueType::u64, parameters};
  }
  return metadata;
}

}  // namespace

void graft_mtp(const Path& target_path, const Path& donor_path, const Path& output, const Format* format) {
  const Side target = read_target(target_path), donor = read_donor(donor_path);
  compare_settings(target, donor);
  compare_vocabularies(target, donor);
  compare_shapes(target, donor);
  require_plain_head(donor);

  std::vector<Tensor> sources = target.file.tensors, stored = sources;
  std::vector<Tensor> head = donor.tensors();
  if (format != nullptr) fold_factors(donor, *format, head);
  for (Tensor& tensor : head) {
    sources.push_back(tensor);
    if (format != nullptr && is_quantisable(tensor)) tensor.type = &format->type();
    // Publishers gave some type numbers two meanings, and one file can have only one.
    for (const Tensor& other : target.file.tensors) {
      if (other.type->id != tensor.type->id || other.type == tensor.type) continue;
      throw Error("{}: its {} weights cannot share a file with the target's {}; add --type q8_0", donor.name(),
                  tensor.type->name, other.type->name);
    }
    tensor.name.insert(0, layer_prefix(target.blocks()));
    stored.push_back(std::move(tensor));
  }
  gguf::Writer writer(output, grafted_metadata(target, stored), stored);
  ThreadPool pool(0);
  for (size_t index = 0; index < sources.size(); ++index)
    recode(sources[index], *stored[index].type, {}, pool, [&](auto bytes) { writer.append(bytes); });
  writer.commit();
}

}  // namespace ochre
