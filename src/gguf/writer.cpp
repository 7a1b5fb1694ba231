#include "gguf/writer.h"

#include <algorithm>
#include <stdexcept>

#include "base/error.h"
#include "base/numbers.h"
#include "gguf/header.h"

namespace ochre::gguf {
namespace {

template <class T>
void put(OutputFile& file, T value) {
  file.write(std::as_bytes(std::span(&value, 1)));
}

void put_item(OutputFile& file, ValueType /*type*/, const std::string& text) {
  put<uint64_t>(file, text.size());
  file.write(text);
}

void put_item(OutputFile& file, ValueType type, int64_t integer) {
  file.write(std::as_bytes(std::span(&integer, 1)).first(scalar_bytes(type)));
}

void put_item(OutputFile& file, ValueType type, double real) {
  type == ValueType::f32 ? put(file, static_cast<float>(real)) : put(file, real);
}

template <class T>
void put_value(OutputFile& file, ValueType type, const T& item) {
  put(file, type);
  put_item(file, type, item);
}

template <class T>
void put_value(OutputFile& file, ValueType type, const std::vector<T>& items) {
  put(file, ValueType::array);
  put(file, type);
  put<uint64_t>(file, items.size());
  for (const T& item : items) put_item(file, type, item);
}

}  // namespace

Writer::Writer(const Path& path, const Metadata& metadata, std::span<const Tensor> tensors)
    : file_(path), alignment_(alignment_of(metadata)) {
  put(file_, magic);
  put<uint32_t>(file_, 3);
  put<uint64_t>(file_, tensors.size());
  put<uint64_t>(file_, metadata.values.size());
  for (const auto& [key, value] : metadata.values) {
    put_item(file_, ValueType::string, key);
    std::visit([&](const auto& data) { put_value(file_, value.type, data); }, value.data);
  }
  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    if (tensor.elements() <= 0 || tensor.columns() % tensor.type->block_weights != 0) {
      throw Error("{}: cannot store the tensor '{}' of shape {} in {} blocks; choose another type", path.string(),
                  tensor.name, describe_shape(tensor.shape), tensor.type->name);
    }
    put_item(file_, ValueType::string, tensor.name);
    put<uint32_t>(file_, tensor.shape.size());
    for (const int64_t extent : tensor.shape) put(file_, extent);
    put(file_, tensor.type->id);
    put(file_, offset);
    offset += round_up(tensor.bytes(), alignment_);
    owed_.push_back(tensor.bytes());
  }
  std::ranges::reverse(owed_);
  pad();
}

void Writer::append(std::span<const std::byte> data) {
  while (!data.empty()) {
    if (owed_.empty()) throw std::logic_error("more tensor data than the GGUF header declares");
    const size_t count = std::min<uint64_t>(data.size(), owed_.back());
    file_.write(data.first(count));
    data = data.subspan(count);
    owed_.back() -= count;
    if (owed_.back() == 0) {
      owed_.pop_back();
      pad();
    }
  }
}

void Writer::commit() {
  if (!owed_.empty()) throw std::logic_error("less tensor data than the GGUF header declares");
  file_.commit();
}

void Writer::pad() {
  file_.write(std::string(round_up(file_.size(), alignment_) - file_.size(), '\0'));
}

}  // namespace ochre::gguf
