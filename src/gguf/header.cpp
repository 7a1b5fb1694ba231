#include "gguf/header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace ochre::gguf {
namespace {

// A count must also fit in what is left of the file, so memory grows no faster than the file does.
constexpr uint64_t most_header_bytes = 64 << 20;
constexpr uint64_t most_keys = 1 << 16;
constexpr uint64_t most_tensors = 1 << 17;
constexpr uint64_t most_array_items = 1 << 22;  // in all arrays together
constexpr uint64_t most_name_bytes = 1 << 16;
constexpr int64_t most_elements = int64_t{1} << 48;

class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file_(file) {}

  uint64_t position() const { return position_; }

  template <class... Args>
  [[noreturn]] void damaged(std::format_string<Args...> text, Args&&... args) const {
    throw Error("{}: is damaged or truncated: {}; download it again", file_.path().string(),
                std::format(text, std::forward<Args>(args)...));
  }

  template <class T>
  T take() {
    T value;
    std::memcpy(&value, advance(sizeof value), sizeof value);
    return value;
  }

  uint64_t take_count(std::string_view what, uint64_t limit, uint64_t least_item_bytes) {
    const auto count = take<uint64_t>();
    if (count > (file_.size() - position_) / least_item_bytes) {
      damaged("{} {} do not fit in its {} bytes", count, what, file_.size());
    }
    if (count > limit) damaged("{} {} are over the limit of {}", count, what, limit);
    return count;
  }

  std::string take_text(uint64_t limit = most_header_bytes) {
    const uint64_t length = take_count("bytes of a string", limit, 1);
    return {reinterpret_cast<const char*>(advance(length)), length};
  }

 private:
  const std::byte* advance(uint64_t bytes) {
    if (bytes > file_.size() - position_) damaged("the header ends early, at byte {}", file_.size());
    if (position_ + bytes > most_header_bytes) damaged("the header is over the limit of {} bytes", most_header_bytes);
    if (position_ + bytes > window_start_ + window_.size()) {
      window_start_ = position_;
      window_.resize(std::min(std::max<uint64_t>(bytes, 1 << 18), file_.size() - position_));
      file_.read(window_start_, window_);
    }
    return window_.data() + (std::exchange(position_, position_ + bytes) - window_start_);
  }

  const InputFile& file_;
  uint64_t position_ = 0;
  uint64_t window_start_ = 0;
  std::vector<std::byte> window_;
};

int64_t take_integer(Cursor& cursor, ValueType type) {
  switch (type) {
    case ValueType::i8:
      return cursor.take<int8_t>();
    case ValueType::u16:
      return cursor.take<uint16_t>();
    case ValueType::i16:
      return cursor.take<int16_t>();
    case ValueType::u32:
      return cursor.take<uint32_t>();
    case ValueType::i32:
      return cursor.take<int32_t>();
    case ValueType::u64:
    case ValueType::i64:
      return cursor.take<int64_t>();
    default:
      return cursor.take<uint8_t>();
  }
}

Value take_value(Cursor& cursor, std::string_view key, uint64_t& array_items_left) {
  auto type = cursor.take<ValueType>();
  const bool is_array = type == ValueType::array;
  if (is_array) type = cursor.take<ValueType>();
  if (type > ValueType::f64 || type == ValueType::array) {
    cursor.damaged("the key '{}' has the unusable value type {}", key, static_cast<uint32_t>(type));
  }
  const auto gather = [&](auto take_one) -> Value {
    if (!is_array) return {type, take_one()};
    const int least_bytes = type == ValueType::string ? 8 : scalar_bytes(type);
    std::vector<decltype(take_one())> items(
        cursor.take_count(std::format("items of '{}'", key), array_items_left, least_bytes));
    array_items_left -= items.size();
    std::ranges::generate(items, take_one);
    return {type, std::move(items)};
  };
  if (type == ValueType::string) return gather([&] { return cursor.take_text(); });
  if (type == ValueType::f32) return gather([&] { return double{cursor.take<float>()}; });
  if (type == ValueType::f64) return gather([&] { return cursor.take<double>(); });
  return gather([&] { return take_integer(cursor, type); });
}

// `tensor.type` is null.
struct TensorInfo {
  Tensor tensor;
  uint32_t type_id;
};

TensorInfo take_tensor(Cursor& cursor, const std::shared_ptr<const InputFile>& file) {
  Tensor tensor{.name = cursor.take_text(most_name_bytes), .file = file};
  const auto dimensions = cursor.take<uint32_t>();
  if (dimensions > 4) cursor.damaged("the tensor '{}' has {} dimensions", tensor.name, dimensions);
  int64_t elements = 1;
  for (uint32_t axis = 0; axis < dimensions; ++axis) {
    const auto extent = cursor.take<int64_t>();
    if (extent <= 0 || extent > most_elements / elements) {
      cursor.damaged("the tensor '{}' has the impossible extent {}", tensor.name, extent);
    }
    elements *= extent;
    tensor.shape.push_back(extent);
  }
  if (tensor.shape.empty()) tensor.shape = {1};
  const auto type_id = cursor.take<uint32_t>();
  tensor.offset = cursor.take<uint64_t>();
  return {std::move(tensor), type_id};
}

void locate_tensors(const Cursor& cursor, Header& header, uint64_t file_bytes) {
  const std::span<Tensor> tensors = header.tensors;
  const uint64_t alignment = alignment_of(header.metadata);
  const uint64_t data_start = round_up(cursor.position(), alignment);
  for (Tensor& tensor : tensors) {
    if (tensor.offset % alignment != 0) cursor.damaged("the offset of the tensor '{}' is misaligned", tensor.name);
    if (tensor.offset > file_bytes || data_start + tensor.offset > file_bytes) {
      cursor.damaged("the tensor '{}' has the offset {}, past the end of the file", tensor.name, tensor.offset);
    }
    tensor.offset += data_start;
  }
  std::ranges::sort(tensors, {}, &Tensor::offset);
  header.type_candidates = find_type_candidates(tensors, alignment);
  assign_types(header.type_candidates, header.metadata, tensors);
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& tensor = tensors[i];
    if (tensor.columns() % tensor.type->block_weights != 0) {
      cursor.damaged("rows of the tensor '{}' are not whole {} blocks", tensor.name, tensor.type->name);
    }
    const uint64_t end = tensor.offset + tensor.bytes();
    if (end > file_bytes) cursor.damaged("the tensor '{}' ends at byte {} of {}", tensor.name, end, file_bytes);
    if (i + 1 < tensors.size() && end > tensors[i + 1].offset) {
      cursor.damaged("the tensors '{}' and '{}' overlap", tensor.name, tensors[i + 1].name);
    }
  }
}

uint32_t take_version(Cursor& cursor, const InputFile& file) {
  const std::string name = file.path().string();
  if (file.size() < sizeof magic || cursor.take<uint32_t>() != magic) {
    throw Error("{}: is not a GGUF file; name a .gguf model, or make one with `ochre convert`", name);
  }
  const auto version = cursor.take<uint32_t>();
  if (version != 0 && version % 0x10000 == 0) throw Error("{}: is big-endian; use a little-endian file", name);
  if (version != 2 && version != 3) {
    throw Error("{}: has GGUF version {}, and ochre reads 2 and 3; convert the model again", name, version);
  }
  return version;
}

// Reads everything before the tensor list into `header`, and returns the tensor count.
uint64_t take_metadata(Cursor& cursor, const InputFile& file, Header& header) {
  header.version = take_version(cursor, file);
  header.metadata.origin = file.path().string();
  const uint64_t tensor_count = cursor.take_count("tensors", most_tensors, 24);
  const uint64_t key_count = cursor.take_count("keys", most_keys, 13);
  uint64_t array_items_left = most_array_items;
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string key = cursor.take_text(most_name_bytes);
    if (!header.metadata.values.emplace(key, take_value(cursor, key, array_items_left)).second) {
      cursor.damaged("the key '{}' appears twice", key);
    }
  }
  return tensor_count;
}

}  // namespace

Header read_header(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  Cursor cursor(*file);
  Header header{};
  const uint64_t tensor_count = take_metadata(cursor, *file, header);
  for (uint64_t i = 0; i < tensor_count; ++i) {
    auto [tensor, type_id] = take_tensor(cursor, file);
    tensor.type = &get_type_by_id(type_id, tensor);
    header.tensors.push_back(std::move(tensor));
  }
  locate_tensors(cursor, header, file->size());
  return header;
}

HeaderSummary read_header_summary(const Path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  Cursor cursor(*file);
  Header header{};
  const uint64_t tensor_count = take_metadata(cursor, *file, header);
  HeaderSummary summary{std::move(header.metadata)};
  for (uint64_t i = 0; i < tensor_count; ++i) summary.tensor_names.push_back(take_tensor(cursor, file).tensor.name);
  return summary;
}

uint64_t alignment_of(const Metadata& metadata) {
  const auto alignment = static_cast<uint64_t>(metadata.integer("general.alignment", 32));
  if (!std::has_single_bit(alignment) || alignment > (1 << 24)) {
    throw Error("{}: is damaged: its alignment of {} is not a small power of two; download it again", metadata.origin,
                alignment);
  }
  return alignment;
}

int scalar_bytes(ValueType type) {
  constexpr std::array bytes = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
  return bytes.at(static_cast<size_t>(type));
}

}  // namespace ochre::gguf
