#include "hub/convert.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/thread_pool.h"
#include "gguf/file_type.h"
#include "gguf/writer.h"
#include "hub/configuration.h"
#include "hub/gguf_kind.h"
#include "hub/progress.h"
#include "hub/tensors.h"
#include "hub/tokenizer_files.h"

namespace ochre::hub {
namespace {

constexpr int64_t weights_per_task = 1 << 18;

// Vectors, biases, routers and convolutions are small and sensitive.
bool stays_exact(const Recipe& recipe) {
  const std::string& name = recipe.name;
  return recipe.shape.size() == 1 || !name.ends_with(".weight") || name.find(".ffn_gate_inp") != std::string::npos ||
         name.ends_with(".ssm_conv1d.weight");
}

// A matrix whose rows are not whole blocks takes the nearest format that loses no more.
const Format& target_format(const Recipe& recipe, const Format& wanted) {
  if (stays_exact(recipe)) return *find_format("F32");
  for (const Format* format : {&wanted, find_format("Q8_0")}) {
    if (recipe.shape[0] % format->type().block_weights == 0) return *format;
  }
  return *find_format("F16");
}

int64_t row_length(const std::vector<int64_t>& shape) {
  return shape.size() == 1 ? 1 : shape[0];
}

int64_t follow(const Recipe::Index& index, int64_t at) {
  return index ? index(at) : at;
}

// `count` of the recipe's rows from `first`, before any transposition. Each has `columns` weights, fit for `format`.
std::vector<float> gather_rows(const Recipe& recipe, const Format& format, int64_t columns, int64_t first,
                               int64_t count) {
  const int64_t length = row_length(recipe.sources[0].shape);
  const int64_t rows_each = recipe.sources[0].elements() / length;
  std::vector<float> weights(count * columns);
  std::vector<float> decoded;
  std::vector<std::byte> bytes;
  for (int64_t row = 0; row < count;) {
    // Rows that lie together are read together.
    const int64_t from = follow(recipe.row, first + row);
    const int64_t limit = std::min({count - row, rows_each - from % rows_each, divide_up(weights_per_task, length)});
    int64_t run = 1;
    while (run < limit && follow(recipe.row, first + row + run) == from + run) ++run;
    const gguf::Tensor& source = recipe.sources[from / rows_each];
    bytes.resize(source.type->bytes(run * length));
    source.file->read(source.offset + source.type->bytes(from % rows_each * length), bytes);

    const std::span<float> into = std::span(weights).subspan(row * columns, run * columns);
    if (recipe.column) {
      decoded.resize(run * length);
      format_of(source).decode(bytes, decoded);
      for (int64_t column = 0; column < columns; ++column) {
        const int64_t place = recipe.column(column);
        for (int64_t at = 0; at < run; ++at) into[at * columns + column] = decoded[at * length + place];
      }
    } else {
      format_of(source).decode(bytes, into);
    }
    if (recipe.value) std::ranges::transform(into, into.begin(), recipe.value);
    require_storable(into, source, format);
    row += run;
  }
  return weights;
}

// `count` rows from `first`, as the format's bytes. If the recipe transposes, they are one whole matrix.
std::vector<std::byte> encode_rows(const Recipe& recipe, const Format& format, int64_t first, int64_t count) {
  const int64_t length = row_length(recipe.shape);
  std::vector<float> weights;
  if (recipe.transposed) {
    const std::vector<float> turned = gather_rows(recipe, format, count, first / count * length, length);
    weights.resize(turned.size());
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t column = 0; column < length; ++column) weights[row * length + column] = turned[column * count + row];
    }
  } else {
    weights = gather_rows(recipe, format, length, first, count);
  }
  std::vector<std::byte> bytes(format.type().bytes(weights.size()));
  format.encode(weights, bytes);
  return bytes;
}

// A checkpoint's byte holds codes 2j and 2j + 1 of a block of 32. GGUF's holds j and j + 16, after the exponent.
std::vector<std::byte> repack_mxfp4(const Recipe& recipe, const gguf::Tensor& exponents, int64_t first, int64_t count) {
  const int64_t blocks = exponents.columns();
  std::vector<std::byte> codes(blocks * 16), scales(blocks), bytes;
  bytes.reserve(count * blocks * 17);
  for (int64_t row = first; row < first + count; ++row) {
    recipe.sources[0].read_rows(recipe.row(row) * blocks, codes);
    exponents.read_rows(recipe.row(row), scales);
    for (int64_t block = 0; block < blocks; ++block) {
      if (scales[block] == std::byte{0xFF}) {
        throw Error("{}: the tensor '{}' holds nan; the model is damaged", exponents.file->path().string(),
                    exponents.name);
      }
      const auto code = [&](int at) { return (codes[block * 16 + at / 2] >> (at % 2 * 4)) & std::byte{0xF}; };
      bytes.push_back(scales[block]);
      for (int at = 0; at < 16; ++at) bytes.push_back(code(at) | (code(at + 16) << 4));
    }
  }
  return bytes;
}

void write_tensor(const Recipe& recipe, const gguf::Tensor& target, ThreadPool& pool, const auto& write) {
  const int64_t rows = target.elements() / row_length(target.shape);
  const int64_t step = recipe.transposed ? target.shape[1] : divide_up(weights_per_task, row_length(target.shape));
  for (int64_t first = 0; first < rows; first += step * pool.size()) {
    std::vector<std::vector<std::byte>> encoded(std::min<int64_t>(pool.size(), divide_up(rows - first, step)));
    pool.for_each(static_cast<int>(encoded.size()), [&](int task, int) {
      const int64_t begin = first + task * step;
      const int64_t count = std::min(step, rows - begin);
      encoded[task] = recipe.exponents ? repack_mxfp4(recipe, *recipe.exponents, begin, count)
                                       : encode_rows(recipe, format_of(target), begin, count);
    });
    for (const std::vector<std::byte>& bytes : encoded) write(bytes);
  }
}

}  // namespace

const Format* writable_format(std::string_view type) {
  const Format* format = find_format(type);
  return format != nullptr && format->encode_block != nullptr && format->type().fork.empty() ? format : nullptr;
}

std::string writable_format_names() {
  std::string names;
  for (const Format* format : formats()) {
    if (writable_format(format->name) != nullptr) names += std::format("{}{}", names.empty() ? "" : ", ", format->name);
  }
  return names;
}

void convert(const Path& folder, const Path& output, std::string_view type) {
  const Format* wanted = writable_format(type);
  if (wanted == nullptr) {
    throw Error("{}: cannot write the type '{}'; choose one of {}", output.string(), type, writable_format_names());
  }
  for (const std::string_view input : {".safetensors", ".json", ".model", ".jinja"}) {
    if (output.extension() == input)
      throw Error("{}: is named like a file to convert; end it in .gguf", output.string());
  }
  check_output(output, make_gguf_policy(GgufKind::model, {}));
  Configuration model = read_configuration(folder);
  const std::vector<Recipe> recipes = match_tensors(folder, model);
  describe_tokenizer(folder, model.vocabulary, model.metadata);
  model.metadata.values["general.quantization_version"] = gguf::Value::u32(2);
  gguf::set_file_type(model.metadata, wanted->name);

  std::vector<gguf::Tensor> targets;
  uint64_t total = 0;
  int widened = 0;
  for (const Recipe& recipe : recipes) {
    const gguf::TensorType* stored = gguf::find_type("MXFP4");  // encoding it anew could only lose or waste bits
    if (recipe.exponents) {
      gguf::set_file_type(model.metadata, "MXFP4_MOE");
    } else {
      stored = &target_format(recipe, *wanted).type();
      if (!stays_exact(recipe) && stored != &wanted->type()) ++widened;
    }
    targets.push_back({.name = recipe.name, .shape = recipe.shape, .type = stored});
    total += targets.back().bytes();
  }
  if (!model.rope_freqs.empty()) {
    targets.push_back(
        {.name = "rope_freqs.weight", .shape = {std::ssize(model.rope_freqs)}, .type = gguf::find_type("F32")});
  }
  if (widened > 0) {
    log("{} matrices are stored as Q8_0 or F16: their rows are not a multiple of {} long, as {} needs", widened,
        wanted->type().block_weights, wanted->name);
  }

  const Interruption interruption;  // Ctrl-C unwinds, so that the temporary file is removed
  gguf::Writer writer(output, model.metadata, targets);
  ThreadPool pool(0);
  Progress progress("converting to " + output.filename().string(), total);
  const auto write = [&](std::span<const std::byte> bytes) {
    if (interruption.requested()) throw Error("{}: the conversion was interrupted", output.string());
    writer.append(bytes);
    progress.advance(bytes.size());
  };
  for (size_t index = 0; index < recipes.size(); ++index) write_tensor(recipes[index], targets[index], pool, write);
  if (!model.rope_freqs.empty()) writer.append(std::as_bytes(std::span(model.rope_freqs)));
  writer.commit();
}

}  // namespace ochre::hub
