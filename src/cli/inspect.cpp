#include "tools/inspect.h"

#include <algorithm>
#include <span>
#include <string>
#include <variant>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "cli/model_flags.h"
#include "cli/output.h"
#include "engine/text_stream.h"
#include "models/model.h"

namespace ochre::cli {
namespace {

std::string describe(int64_t value) {
  return std::to_string(value);
}

std::string describe(double value) {
  return std::format("{:.7g}", value);
}

std::string describe(const std::string& text) {
  constexpr size_t longest = 72;
  const std::string start = printable(CharacterStream().push(std::string_view(text).substr(0, longest)));
  return text.size() <= longest ? std::format("\"{}\"", start)
                                : std::format("\"{}...\" ({} bytes)", start, text.size());
}

template <class Element>
std::string describe(const std::vector<Element>& values) {
  constexpr size_t longest = 4;
  std::string text;
  for (const Element& value : std::span(values).first(std::min(values.size(), longest))) {
    text += (text.empty() ? "" : ", ") + describe(value);
  }
  return values.size() <= longest ? "[" + text + "]" : std::format("[{}, ...] ({} values)", text, values.size());
}

void print_model(const gguf::File& file) {
  try {
    const Model model = describe_model(file);
    print("layers:      {}\nwidth:       {}\nvocabulary:  {}\ncontext:     {}\n", model.layers,
          model.plan.hidden_width(), model.vocabulary, model.trained_context);
    print("per token:   reads {} of weights, adds {} of cache\n", byte_count(model.plan.weight_bytes_per_token()),
          byte_count(model.plan.cache_bytes_per_position()));
  } catch (const Error& error) {
    print("cannot run:  {}\n", printable(error.what()));
  }
}

}  // namespace

void inspect_command(Arguments arguments) {
  ModelSource source;
  bool lists_tensors = false;
  Flags flags("inspect FILE [FLAGS]", "Describes a GGUF file, and says whether ochre can run it. Loads no weights.");
  add_source_flags(flags, source);
  flags.section("Output");
  flags.add_switch("--tensors", "List every tensor", lists_tensors);
  flags.parse(arguments, {"-m"});

  const gguf::File file = source.open();
  print("file:        {} (GGUF version {})\nmodel:       {}\n", printable(file.path.string()), file.version,
        printable(model_label(file)));
  print("weights:     {} parameters in {}\n", parameter_count(file.parameters()), byte_count(file.tensor_bytes()));
  print_model(file);

  print("\n{:<18}{:>8}{:>12}{:>12}{:>13}\n", "type", "tensors", "parameters", "size", "bits/weight");
  for (const TypeShare& share : type_shares(file)) {
    const double bits = 8.0 * static_cast<double>(share.bytes) / static_cast<double>(share.parameters);
    print("{:<18}{:>8}{:>12}{:>12}{:>13.3f}\n", share.type, share.tensors, parameter_count(share.parameters),
          byte_count(share.bytes), bits);
  }

  print("\n");
  for (const auto& [key, value] : file.metadata.values) {
    const std::string text = std::visit([](const auto& data) { return describe(data); }, value.data);
    const bool is_flag = value.type == gguf::ValueType::boolean && std::holds_alternative<int64_t>(value.data);
    print("{} = {}\n", printable(key), is_flag ? (text == "0" ? "false" : "true") : text);
  }

  if (!lists_tensors) return;
  print("\n");
  for (const gguf::Tensor& tensor : file.tensors) {
    print("{:<40} {:<10} {:<20} {:>12}\n", printable(tensor.name), tensor.type->name,
          gguf::describe_shape(tensor.shape), byte_count(tensor.bytes()));
  }
}

}  // namespace ochre::cli
