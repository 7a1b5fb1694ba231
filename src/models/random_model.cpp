#include "models/random_model.h"

#include <algorithm>

#include "gguf/writer.h"
#include "models/random_outline.h"
#include "weights/random.h"

namespace ochre {
namespace {

using gguf::Value;

// Byte-level BPE: the 256 bytes, one merge, filler, and an end token.
void add_vocabulary(int size, gguf::Metadata& metadata) {
  std::vector<std::string> tokens;
  tokens.reserve(size);
  int next_stand_in = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const int letter = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173) ? byte : next_stand_in++;
    const std::string two_bytes = {static_cast<char>(0xC0 | letter >> 6), static_cast<char>(0x80 | (letter & 63))};
    tokens.push_back(letter < 128 ? std::string(1, static_cast<char>(letter)) : two_bytes);
  }
  tokens.emplace_back("th");
  while (std::ssize(tokens) < size - 1) tokens.push_back(std::format("w{}", tokens.size()));
  tokens.emplace_back("<|endoftext|>");
  std::vector<int64_t> kinds(size, 1);
  kinds.back() = 3;
  metadata.values.insert({{"tokenizer.ggml.model", Value::text("gpt2")},
                          {"tokenizer.ggml.pre", Value::text("qwen2")},
                          {"tokenizer.ggml.tokens", Value::texts(tokens)},
                          {"tokenizer.ggml.token_type", Value::i32s(kinds)},
                          {"tokenizer.ggml.merges", Value::texts({"t h"})},
                          {"tokenizer.ggml.bos_token_id", Value::u32(size - 1)},
                          {"tokenizer.ggml.eos_token_id", Value::u32(size - 1)}});
}

using Sink = std::function<void(std::span<const std::byte>)>;

// A large matrix repeats a run of fresh blocks. The run is longer than the count of rows (in a stack of matrices, of
// one's rows), and one block short of a whole number of them, so no two rows start at the same place in it.
void random_matrix(const gguf::Tensor& tensor, const Format& format, std::mt19937& random, const Sink& sink) {
  constexpr int64_t least_fresh_weights = 1 << 20;
  const int64_t fresh_weights = std::max(least_fresh_weights, tensor.shape[1] * tensor.type->block_weights);
  const int64_t fresh_rows = std::min(tensor.rows(), fresh_weights / tensor.columns() + 2);
  const std::vector<std::byte> fresh = random_blocks(format, tensor.columns(), fresh_rows, random);
  const uint64_t run = fresh.size() - (fresh_rows == tensor.rows() ? 0 : tensor.type->block_bytes);
  for (uint64_t at = 0; at < tensor.bytes(); at += run)
    sink(std::span(fresh).first(std::min(run, tensor.bytes() - at)));
}

void random_data(const Outline::Entry& entry, std::mt19937& random, const Sink& sink) {
  if (!entry.value) return random_matrix(entry.tensor, *find_format(entry.tensor.type->name), random, sink);
  std::vector<float> values(entry.tensor.elements());
  std::normal_distribution<float> normal;
  for (int index = 0; index < std::ssize(values); ++index) values[index] = entry.value(index, normal(random));
  sink(std::as_bytes(std::span(values)));
}

}  // namespace

gguf::File random_model(const ModelShape& shape) {
  std::mt19937 random(shape.seed);
  const Outline outline = outline_of(shape);
  gguf::File file{"built-in model", 3, outline.metadata};
  if (shape.edit) shape.edit(file.metadata);
  for (const Outline::Entry& entry : outline.entries) {
    std::vector<std::byte> data;
    random_data(entry, random, [&](auto piece) { data.insert(data.end(), piece.begin(), piece.end()); });
    file.tensors.push_back(tensor_in_memory(entry.tensor, std::move(data)));
  }
  std::ranges::sort(file.tensors, {}, &gguf::Tensor::name);
  return file;
}

void write_random_model(const Path& path, const ModelShape& shape) {
  std::mt19937 random(shape.seed);
  Outline outline = outline_of(shape);
  add_vocabulary(shape.vocabulary, outline.metadata);
  if (shape.edit) shape.edit(outline.metadata);
  std::vector<gguf::Tensor> tensors(outline.entries.size());
  std::ranges::transform(outline.entries, tensors.begin(), &Outline::Entry::tensor);
  gguf::Writer writer(path, outline.metadata, tensors);
  for (const Outline::Entry& entry : outline.entries) {
    random_data(entry, random, [&](auto piece) { writer.append(piece); });
  }
  writer.commit();
}

}  // namespace ochre
