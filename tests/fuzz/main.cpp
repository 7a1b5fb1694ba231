// libFuzzer's entry points. FUZZ_SUBJECT names the parser.
#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include "base/host.h"
#include "base/log.h"
#include "fuzz/subjects.h"
#include "text/grammar/small_vocabulary.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);  // NOLINT(readability-identifier-naming)

namespace ochre::fuzz {
namespace {

using Subject = void (*)(const Input&);
using Random = std::minstd_rand;

Subject subject() {
  static const std::map<std::string, Subject> all = {
      {"gguf", gguf_file}, {"safetensors", checkpoint}, {"tokenizers", tokenizer}, {"templates", chat_template},
      {"replies", reply},  {"grammars", grammar},       {"requests", request}};
  static const char* const name = std::getenv("FUZZ_SUBJECT");
  return all.at(name != nullptr ? name : "");
}

std::string mutated(std::string text, size_t growth) {
  const size_t size = text.size();
  text.resize(size + growth + 1);
  text.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(text.data()), size, text.size()));
  return text;
}

// By a walk from the root, so that a long list does not take all the turns.
Json& any_node(Json& root, Random& random) {
  Json* node = &root;
  while (node->is_structured() && !node->empty() && random() % (node == &root ? 20 : 5) != 0)
    node = &*std::next(node->begin(), static_cast<ptrdiff_t>(random() % node->size()));
  return *node;
}

void mutate(Json& root, Random& random) {
  static const Json oddities = Json::parse(R"([null, true, false, 0, 1, -1, 2, 3, 31, 32, 255, 4096, 65536, 16777216,
      2147483647, 2147483648, -2147483649, 9223372036854775807, -9223372036854775808, 18446744073709551615, 0.5, -0.0,
      1e-300, 1e39, 1e308, "", " ", "\u0000", "../a", "#", "é色😀", [], [[]], [null], {}, {"": {}}])");
  Json other = random() % 2 == 0 ? any_node(root, random) : oddities[random() % oddities.size()];
  Json& node = any_node(root, random);
  const unsigned way = random() % 4;
  if (way == 0) {
    node = std::move(other);
  } else if (node.is_string()) {
    node = mutated(node, 40);
  } else if (node.is_number_integer()) {
    const auto value = node.get<uint64_t>();
    node = static_cast<int64_t>(way == 1 ? value + random() % 5 - 2 : way == 2 ? value * 2 : value / 2);
  } else if (node.is_structured() && !node.empty() && way == 1) {
    node.erase(std::next(node.begin(), static_cast<ptrdiff_t>(random() % node.size())));
  } else if (node.is_array()) {
    node.insert(node.begin() + static_cast<ptrdiff_t>(random() % (node.size() + 1)), std::move(other));
  } else if (node.is_object()) {
    const bool grafts = other.is_object() && !other.empty();
    const auto member =
        grafts ? std::next(other.begin(), static_cast<ptrdiff_t>(random() % other.size())) : other.end();
    node[grafts ? member.key() : mutated("", 24)] = grafts ? *member : other;
  } else {
    node = oddities[random() % oddities.size()];
  }
}

}  // namespace

Input::Input(std::string_view bytes)
    : whole(bytes),
      line(bytes.substr(0, bytes.find('\n'))),
      tail(bytes.substr(std::min(line.size() + 1, bytes.size()))),
      tree(Json::value_t::discarded) {
  // The library copies and prints a tree by recursion. Requests meet their own limit before that.
  bool is_deep = false;
  const auto watch = [&](int depth, Json::parse_event_t, Json&) { return !(is_deep |= depth > 120); };
  if (Json parsed = Json::parse(line, watch, false); !is_deep) tree = std::move(parsed);
}

const Path& scratch_folder() {
  static const Path folder = std::filesystem::temp_directory_path() / std::format("ochre-fuzz-{}", process_id());
  [[maybe_unused]] static const bool is_made =
      std::filesystem::create_directories(folder) && std::atexit([] { std::filesystem::remove_all(folder); }) == 0;
  return folder;
}

const Tokenizer& plain_tokenizer() {
  static const Tokenizer made(small_vocabulary({"ab", "\":", "true", "▁{", "12", "é", "</", "\n\n"}));
  return made;
}

}  // namespace ochre::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ochre::fuzz;
  ochre::set_logging(false);
  allowing_refusal([&] { subject()(Input({reinterpret_cast<const char*>(data), size})); });
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace ochre::fuzz;
  Random random(seed);
  if (random() % 10 == 0 || size < 8) return LLVMFuzzerMutate(data, size, most);
  Input input({reinterpret_cast<const char*>(data), size});
  // In a binary header, a change of length only ever gives the same error.
  if (input.tree.is_discarded()) {
    const size_t window = std::min<size_t>(size, 1 + random() % 8);
    LLVMFuzzerMutate(data + random() % (size - window + 1), window, window);
    return size;
  }
  const bool takes_tail =
      input.tree.is_null() || random() % (subject() == chat_template || subject() == reply ? 2 : 8) == 0;
  if (!takes_tail) mutate(input.tree, random);
  const std::string text = input.tree.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n' +
                           (takes_tail ? mutated(std::string(input.tail), 200) : std::string(input.tail));
  if (text.size() > most) return LLVMFuzzerMutate(data, size, most);
  return text.copy(reinterpret_cast<char*>(data), text.size());
}
// NOLINTEND(readability-identifier-naming)
