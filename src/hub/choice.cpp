#include "hub/choice.h"

#include <algorithm>
#include <cctype>
#include <format>
#include <map>

#include "hub/gguf_kind.h"
#include "hub/settings.h"

namespace ochre::hub {
namespace {

constexpr std::string_view split_form = "-#####-of-#####.gguf";

bool is_split(std::string_view path) {
  return path.size() >= split_form.size() &&
         std::ranges::equal(
             lower_case(path.substr(path.size() - split_form.size())), split_form,
             [](unsigned char c, unsigned char form) { return form == '#' ? std::isdigit(c) != 0 : c == form; });
}

// A whole word: F16 is not in BF16, nor Q4_K in Q4_K_M.
bool is_named_after(const std::string& path, const std::string& quant) {
  const std::string name = '/' + lower_case(path);
  for (size_t at = 0; (at = name.find(quant, at + 1)) != std::string::npos;) {
    const char after = name[at + quant.size()];
    if (std::isalnum(static_cast<unsigned char>(name[at - 1])) == 0 && (after == '.' || after == '-' || after == '/'))
      return true;
  }
  return false;
}

// Lower is preferred; `no_match` excludes the path. Auxiliary names rank lower only to save requests for headers.
constexpr int no_match = 100;

int rank_candidate(const std::string& path, const std::string& quant) {
  const std::string name = lower_case(path), word = lower_case(quant);
  if (path == quant) return 0;
  if (!quant.empty() && (name == word || model_stem(name) == word)) return 1;
  if (!quant.empty() && !is_named_after(path, word)) return no_match;
  if (name.find("mmproj") != std::string::npos) return 8;
  const int rank = !quant.empty() || is_named_after(path, "q4_k_m") ? 2 : is_named_after(path, "q8_0") ? 4 : 6;
  return rank + (has_auxiliary_name(path) ? 1 : 0);
}

}  // namespace

std::vector<std::string> list_parts(const std::string& path) {
  if (!is_split(path)) return {path};
  const size_t number = path.size() - split_form.size() + 1;
  std::vector<std::string> parts(std::max(1, std::stoi(path.substr(path.size() - 10, 5))), path);
  for (size_t part = 0; part < parts.size(); ++part) parts[part].replace(number, 5, std::format("{:05}", part + 1));
  return parts;
}

std::vector<std::string> list_ggufs(std::span<const std::string> paths) {
  std::vector<std::string> ggufs;
  for (const std::string& path : paths) {
    const std::string name = lower_case(path);
    if (name.ends_with(".gguf") && (!is_split(name) || name.compare(name.size() - split_form.size(), 6, "-00001") == 0))
      ggufs.push_back(path);
  }
  std::ranges::sort(ggufs);
  return ggufs;
}

std::string model_stem(const std::string& path) {
  return path.substr(0, std::min(path.rfind("-00001-of-"), path.rfind('.')));
}

std::vector<std::string> choose_gguf(std::span<const std::string> paths, const std::string& quant,
                                     const std::string& file, const ModelPredicate& is_model) {
  if (!file.empty()) {
    auto found = std::ranges::find(paths, file);
    if (found == paths.end()) found = std::ranges::find(paths, lower_case(file), lower_case);
    return found == paths.end() ? std::vector<std::string>{} : list_parts(*found);
  }
  std::multimap<int, std::string> candidates;
  for (const std::string& path : list_ggufs(paths)) candidates.emplace(rank_candidate(path, quant), path);
  candidates.erase(no_match);
  for (const auto& [rank, path] : candidates) {
    if (is_model(path)) return list_parts(path);
  }
  return {};
}

}  // namespace ochre::hub
