// Tensor data is left out of the inputs, and reads as zeros.
#include <fstream>

#include "engine/engine.h"
#include "fuzz/subjects.h"
#include "gguf/writer.h"
#include "hub/convert.h"
#include "hub/ollama/manifest.h"

namespace ochre::fuzz {
namespace {

constexpr uint64_t most_data_bytes = 8 << 20;

Path write(const Path& path, std::string_view start, uint64_t zeros = 0) {
  std::ofstream(path, std::ios::binary) << start;
  std::filesystem::resize_file(path, start.size() + zeros);
  return path;
}

void write_safetensors(const Path& path, const Json& header, const std::string& text) {
  uint64_t end = 0;
  for (const Json& entry : header) {
    const Json::json_pointer last("/data_offsets/1");
    if (entry.contains(last) && entry[last].is_number_unsigned()) end = std::max(end, entry[last].get<uint64_t>());
  }
  const uint64_t length = text.size();
  write(path, std::string(reinterpret_cast<const char*>(&length), sizeof length) + text,
        std::min(end, most_data_bytes));
}

}  // namespace

// A header, which may be the first of two parts. The model that it describes then reads a prompt and draws a token.
void gguf_file(const Input& input) {
  if (const Path second = scratch_folder() / "m-00002-of-00002.gguf"; !std::filesystem::exists(second)) {
    gguf::Metadata keys;
    keys.values = {{"split.no", gguf::Value::u32(1)}, {"split.count", gguf::Value::u32(2)}};
    gguf::Writer(second, keys, {}).commit();
  }
  const uint64_t zeros = input.whole.size() % 32 == 0 ? most_data_bytes : 0;
  const gguf::File file = gguf::read(write(scratch_folder() / "m-00001-of-00002.gguf", input.whole, zeros));
  allowing_refusal([&] { describe_model(file, {.key_type = CacheType::q8_0, .loads_draft = true}); });
  Engine engine(file, {.device = "cpu", .context = 8, .batch_rows = 2, .threads = 1});
  const Sampling sampling;
  engine.append(0, std::vector<Token>{0, 0}, Phase::prompt, Want::nothing);
  engine.append(0, std::vector<Token>{0}, Phase::decode, Want::token, &sampling);
}

// The JSON holds a folder's files by name, with a safetensors file as its header. The tail is tokenizer.model.
void checkpoint(const Input& input) {
  const Path folder = scratch_folder() / "checkpoint";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directory(folder);
  allowing_refusal([&] { hub::parse_manifest(input.line, "manifest"); });
  if (!input.tree.is_object()) return;
  for (const char* name : {"config.json", "tokenizer.json", "tokenizer_config.json", "generation_config.json",
                           "model.safetensors.index.json", "model.safetensors", "a.safetensors", "b.safetensors"}) {
    if (!input.tree.contains(name)) continue;
    const Json& content = input.tree[name];
    if (content.is_string()) {
      write(folder / name, content.get<std::string>());
    } else if (std::string_view(name).ends_with(".json")) {
      write(folder / name, content.dump());
    } else {
      write_safetensors(folder / name, content, content.dump());
    }
  }
  if (!input.tail.empty()) write(folder / "tokenizer.model", input.tail);
  hub::convert(folder, scratch_folder() / "m.gguf", "F32");
  const gguf::File file = gguf::read(scratch_folder() / "m.gguf");
  allowing_refusal([&] { describe_model(file); });
  Tokenizer(file.metadata).encode("abc d");
}

}  // namespace ochre::fuzz
