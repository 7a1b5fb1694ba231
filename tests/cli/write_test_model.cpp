// Writes a small model with random weights, for the pytest files.
//
// usage: write_test_model PATH [NAME KIND VALUE]...
// NAME is architecture, format, seed or vocabulary, or else a metadata key. KIND is str, int, float or bool.
#include <cstdio>
#include <exception>
#include <map>
#include <string>

#include "support/models.h"

namespace {

using ochre::gguf::Value;

Value parse(const std::string& kind, const std::string& text) {
  if (kind == "int") return Value::u32(std::stoul(text));
  if (kind == "float") return Value::f32(std::stof(text));
  return kind == "bool" ? Value::boolean(text == "True") : Value::text(text);
}

}  // namespace

int main(int count, char** words) try {
  ochre::test::ModelShape shape;
  std::map<std::string, Value> keys;
  for (int index = 2; index + 2 < count; index += 3) {
    const std::string name = words[index];
    const std::string text = words[index + 2];
    if (name == "architecture") {
      shape.architecture = text;
    } else if (name == "format") {
      shape.formats = {text};
    } else if (name == "seed") {
      shape.seed = std::stoul(text);
    } else if (name == "vocabulary") {
      shape.vocabulary = std::stoi(text);
    } else {
      keys.emplace(name, parse(words[index + 1], text));
    }
  }
  shape.edit = [&](ochre::gguf::Metadata& metadata) {
    for (const auto& [key, value] : keys) metadata.values.insert_or_assign(key, value);
  };
  ochre::test::write_model(words[1], shape);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
