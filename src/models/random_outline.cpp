#include "models/random_outline.h"

#include <utility>

#include "base/error.h"
#include "weights/format.h"

namespace ochre {
namespace {

const gguf::TensorType& type_named(const std::string& name) {
  const Format* format = find_format(name);
  if (format == nullptr) throw Error("ochre cannot make random {} weights; choose a format that it runs", name);
  return format->type();
}

}  // namespace

Outline::Outline(const ModelShape& dimensions) : shape(dimensions), expert_width(shape.expert_width) {
  if (!shape.format_of) {
    for (const std::string& name : shape.formats) expert_width = round_up(expert_width, type_named(name).block_weights);
  }
  metadata.values = {{"general.architecture", gguf::Value::text(shape.architecture)},
                     {"general.name", gguf::Value::text("test model (random weights)")}};
}

void Outline::set(const std::string& key, gguf::Value value) {
  metadata.values.insert_or_assign(shape.architecture + "." + key, std::move(value));
}

void Outline::each_layer(int first, int end, const std::function<void(int)>& add) {
  for (layer_ = first; layer_ < end; ++layer_) {
    prefix_ = std::format("blk.{}.", layer_);
    add(layer_);
  }
  prefix_.clear();
}

void Outline::matrix(const std::string& name, std::vector<int64_t> extents) {
  const gguf::TensorType* type = &type_named(shape.format_of ? shape.format_of(name.substr(name.rfind('.') + 1), layer_)
                                                             : shape.formats[turn_++ % shape.formats.size()]);
  if (const int64_t columns = extents[0]; columns % type->block_weights != 0) {
    // A test whose main widths do not suit its formats would otherwise test other formats unawares.
    if (!shape.format_of && (columns == shape.width || columns == shape.feed_forward)) {
      throw Error("{} columns are not whole {} blocks", columns, type->name);
    }
    type = &fitting_format(*find_format(type->name), columns).type();
  }
  entries.push_back({{prefix_ + name + ".weight", std::move(extents), type}});
}

void Outline::norm(const std::string& name, int length, float mean) {
  normal(name + ".weight", {length}, mean, 0.2F * mean);
}

void Outline::floats(const std::string& name, std::vector<int64_t> extents, Element value) {
  entries.push_back({{prefix_ + name, std::move(extents), &type_named("F32")}, std::move(value)});
}

void Outline::normal(const std::string& name, std::vector<int64_t> extents, float mean, float spread) {
  floats(name, std::move(extents), [=](int, float draw) { return mean + spread * draw; });
}

}  // namespace ochre
