#include "tools/quantize.h"

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "gguf/file_type.h"
#include "gguf/writer.h"
#include "models/model.h"
#include "tools/recode.h"
#include "weights/factors.h"
#include "weights/recoding.h"

namespace ochre {
namespace {

using Entry = Quantization::Entry;
using gguf::Tensor;
using gguf::Value;

std::string name_after_pruning(const std::string& name, const std::set<int>& pruned) {
  const int layer = layer_of(name);
  if (layer < 0 || pruned.empty()) return name;
  const auto earlier = std::distance(pruned.begin(), pruned.lower_bound(layer));
  return std::format("blk.{}{}", layer - earlier, name.substr(std::min(name.find('.', 4), name.size())));
}

bool can_run(const gguf::File& file, std::string& cause) {
  try {
    describe_model(file);
    return true;
  } catch (const Error& error) {
    cause = error.what();
    return false;
  }
}

void prune_layers(const gguf::File& file, const std::set<int>& pruned, Quantization& plan) {
  const std::string prefix = file.metadata.text("general.architecture") + ".";
  const int64_t layers = file.metadata.integer(prefix + "block_count");
  if (*pruned.rbegin() >= layers || std::ssize(pruned) == layers) {
    throw Error("{}: has the layers 0 to {}; prune some of those", file.path.string(), layers - 1);
  }
  plan.metadata.values[prefix + "block_count"] = Value::u32(layers - pruned.size());
  for (auto& [key, value] : plan.metadata.values) {
    auto* each = std::get_if<std::vector<int64_t>>(&value.data);
    if (each == nullptr || std::ssize(*each) != layers || !key.starts_with(prefix) || key.starts_with(prefix + "rope."))
      continue;
    for (auto layer = pruned.rbegin(); layer != pruned.rend(); ++layer) each->erase(each->begin() + *layer);
  }
  std::erase_if(plan.entries, [&](const Entry& entry) { return pruned.contains(layer_of(entry.source.name)); });
  gguf::File result{file.path, file.version, plan.metadata};
  for (Entry& entry : plan.entries) {
    entry.stored.name = name_after_pruning(entry.source.name, pruned);
    result.tensors.push_back(entry.stored);
  }
  if (std::string cause; can_run(file, cause) && !can_run(result, cause))
    throw Error("the layers that are left do not make a model ({}); prune others", cause);
}

// Null leaves the matrix as it is.
const Format* wanted_format(const Tensor& matrix, const Mixer& mixer, const QuantizeOptions& options, bool regroups) {
  if (options.leaves_output && matrix.name == "output.weight") return nullptr;
  if (options.embedding_format != nullptr && mixer.is_embedding(matrix)) return options.embedding_format;
  if (options.output_format != nullptr && matrix.name == "output.weight") return options.output_format;
  if (const Format* named = options.format_by_name ? options.format_by_name(matrix.name) : nullptr) return named;
  if (options.output_format != nullptr && mixer.is_output(matrix)) return options.output_format;
  if (regroups) return can_regroup(format_of(matrix), *options.mix.main) ? options.mix.main : nullptr;
  return options.is_pure ? options.mix.main : &mixer.choose(matrix);
}

void choose_types(const gguf::File& file, const QuantizeOptions& options, Quantization& plan) {
  const Mixer mixer(file, options.mix, !options.importance.empty());
  // A ternary model that only changes its group size keeps every weight, whatever the mix would do.
  const bool regroups = std::ranges::any_of(file.tensors, [&](const Tensor& tensor) {
    return is_quantisable(tensor) && can_regroup(format_of(tensor), *options.mix.main);
  });
  plan.is_lossless = regroups;
  std::set<std::string> folded;
  for (Entry& entry : plan.entries) {
    Tensor& source = entry.source;
    const Format* wanted = is_quantisable(source) ? wanted_format(source, mixer, options, regroups) : nullptr;
    if (wanted == nullptr) continue;
    const Format& format = fitting_format(*wanted, source.columns());
    plan.fallbacks += &format != wanted;
    entry.stored.type = &format.type();
    // Rounded plainly, four bits in place of a searched type would make most of the file's error.
    entry.searches = wanted->encode_block == nullptr && format.name == "Q4_0";
    if (entry.stored.type == source.type || can_regroup(format_of(source), format)) continue;
    if (source.type->block_weights > 1 && !options.allows_requantizing) {
      throw Error(
          "{}: the tensor '{}' is already {}, and quantising it again adds to its errors; start from an F16 or BF16 "
          "file, or add --allow-requantize",
          file.path.string(), source.name, source.type->name);
    }
    plan.is_lossless = false;
    plan.guided += options.importance.covers(source);
    if (!takes_factors(source)) continue;
    source = with_factors(file, source);
    for (const std::string& name : scale_names(source.name)) folded.insert(name);
  }
  std::erase_if(plan.entries, [&](const Entry& entry) { return folded.contains(entry.source.name); });
}

// Parts are named NAME-00001-of-00003.gguf.
int part_of(const Tensor& tensor) {
  const std::string stem = tensor.file->path().stem().string();
  return std::stoi(stem.substr(stem.rfind("-of-") - 5)) - 1;
}

}  // namespace

uint64_t Quantization::bytes() const {
  uint64_t total = 0;
  for (const Entry& entry : entries) total += entry.stored.bytes();
  return total;
}

int64_t Quantization::parameters() const {
  int64_t total = 0;
  for (const Entry& entry : entries) total += entry.stored.elements();
  return total;
}

Quantization plan_quantization(const gguf::File& file, const QuantizeOptions& options) {
  refuse_scale_last(file.metadata);
  Quantization plan{file.metadata};
  for (const Tensor& tensor : file.tensors) plan.entries.push_back({tensor, tensor});
  std::ranges::stable_sort(plan.entries, {}, [](const Entry& entry) { return layer_of(entry.source.name); });
  auto& values = plan.metadata.values;
  std::erase_if(values, [](const auto& entry) { return entry.first.starts_with("split."); });
  if (!options.pruned_layers.empty()) prune_layers(file, options.pruned_layers, plan);
  if (options.mix.main != nullptr) {
    choose_types(file, options, plan);
    gguf::set_file_type(plan.metadata, options.mix.name);
    values["general.quantization_version"] = Value::u32(2);
  }
  if (plan.guided > 0) options.importance.describe(plan.metadata);
  if (values.contains("general.parameter_count"))
    values["general.parameter_count"] = {gguf::ValueType::u64, plan.parameters()};
  for (const auto& [key, value] : options.overrides.values) values.insert_or_assign(key, value);

  std::map<uint32_t, const gguf::TensorType*> types;
  for (const Entry& entry : plan.entries) {
    const gguf::TensorType* type = entry.stored.type;
    if (const gguf::TensorType* other = types.emplace(type->id, type).first->second; other != type)
      throw Error("{} and {} have one type id, so they cannot share a file; choose one", type->name, other->name);
  }
  return plan;
}

std::vector<Path> get_output_paths(const gguf::File& file, const QuantizeOptions& options, const Path& output) {
  const int64_t part_count = options.keeps_split ? file.metadata.integer("split.count", 1) : 1;
  if (part_count <= 1) return {output};
  const Path stem = output.extension() == ".gguf" ? Path(output).replace_extension() : output;
  std::vector<Path> paths(part_count, stem);
  for (int64_t part = 0; part < part_count; ++part)
    paths[part] += std::format("-{:05}-of-{:05}.gguf", part + 1, part_count);
  return paths;
}

void write_quantization(const gguf::File& file, const Quantization& plan, const QuantizeOptions& options,
                        const Path& output, const std::function<void(uint64_t)>& wrote) {
  const std::vector<Path> paths = get_output_paths(file, options, output);
  const int64_t parts = std::ssize(paths);
  ThreadPool pool(options.threads);
  std::deque<gguf::Writer> writers;
  for (int64_t part = 0; part < parts; ++part) {
    gguf::Metadata metadata = part == 0 ? plan.metadata : gguf::Metadata{};
    if (parts > 1) {
      metadata.values.insert({{"split.no", {gguf::ValueType::u16, part}},
                              {"split.count", {gguf::ValueType::u16, parts}},
                              {"split.tensors.count", {gguf::ValueType::i32, std::ssize(plan.entries)}}});
    }
    std::vector<Entry> entries;
    std::vector<Tensor> stored;
    for (const Entry& entry : plan.entries) {
      if (parts > 1 && part_of(entry.source) != part) continue;
      entries.push_back(entry);
      stored.push_back(entry.stored);
    }
    gguf::Writer& writer = writers.emplace_back(paths[part], metadata, stored);
    for (const Entry& entry : entries) {
      const Tensor& source = entry.source;
      const gguf::TensorType& type = *entry.stored.type;
      const std::vector<float> importance = &type != source.type ? options.importance.of(source) : std::vector<float>();
      recode(source, type, {importance, options.stochastic, entry.searches}, pool,
             [&](std::span<const std::byte> bytes) {
               writer.append(bytes);
               wrote(bytes.size());
             });
    }
  }
  for (gguf::Writer& writer : writers) writer.commit();
}

}  // namespace ochre
