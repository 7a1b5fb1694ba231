#include "server/catalog.h"

#include <algorithm>
#include <set>
#include <utility>

#include "hub/choice.h"
#include "hub/folders.h"
#include "hub/gguf_kind.h"
#include "hub/inventory.h"
#include "hub/settings.h"
#include "server/exchange.h"

namespace ochre::server {
namespace {

std::vector<std::string> names_in(const Path& folder) {
  std::vector<std::string> names;
  for (const Path& entry : hub::entries_of(folder)) names.push_back(entry.filename().string());
  return names;
}

std::vector<std::string> list_model_files(const Path& directory) {
  std::vector<std::string> files = hub::list_ggufs(names_in(directory));
  std::erase_if(files, [&](const std::string& file) { return !hub::is_model_gguf(directory / file); });
  return files;
}

void add_directory(const Path& directory, std::vector<Offer>& offers) {
  for (const std::string& file : list_model_files(directory)) {
    offers.push_back({{hub::model_stem(file)}, directory / file});
  }
  for (const std::string& subdirectory : names_in(directory)) {
    const std::vector<std::string> files = list_model_files(directory / subdirectory);
    for (const std::string& file : files) {
      Offer& offer = offers.emplace_back(Offer{.path = directory / subdirectory / file});
      if (files.size() == 1) offer.names.push_back(subdirectory);
      offer.names.push_back(subdirectory + '/' + hub::model_stem(file));
    }
  }
}

void add_stored_models(std::vector<Offer>& offers) {
  std::set<std::string> ollama_names;
  for (hub::Stored& item : hub::list_stored()) {
    if (item.path.empty()) continue;
    if (!item.is_ollama) {
      offers.push_back({std::move(item.names), item.path});
    } else if (ollama_names.insert(hub::lower_case(item.names[0])).second) {  // of several stores, the newest is first
      offers.push_back({.names = item.names, .ollama_name = item.names[0]});
    }
  }
}

// A name stays with the first offer that has it. An offer with no name left gets its first one with a suffix: "a~2".
void assign_unique_names(std::vector<Offer>& offers) {
  std::set<std::string> used_names;
  std::vector<std::pair<Offer*, std::string>> unnamed_offers;
  for (Offer& offer : offers) {
    const std::vector<std::string> candidates = std::exchange(offer.names, {});
    for (const std::string& candidate : candidates) {
      if (std::string name = sanitize_name(candidate); used_names.insert(name).second) {
        offer.names.push_back(std::move(name));
      }
    }
    if (offer.names.empty()) unnamed_offers.emplace_back(&offer, sanitize_name(candidates[0]));
  }
  for (auto& [offer, base_name] : unnamed_offers) {
    for (int suffix = 2; offer->names.empty(); ++suffix) {
      const std::string name = std::format("{}~{}", base_name, suffix);
      if (used_names.insert(name).second) offer->names.push_back(name);
    }
  }
}

}  // namespace

std::vector<Offer> find_models(const Path& directory) {
  std::vector<Offer> offers;
  if (!directory.empty()) add_directory(directory, offers);
  add_stored_models(offers);
  assign_unique_names(offers);
  return offers;
}

const Offer* find_offer(std::span<const Offer> offers, const std::string& name) {
  constexpr size_t max_name_bytes = 4096;
  if (name.size() > max_name_bytes) return nullptr;
  const std::string exact_name = sanitize_name(name);
  const std::string lower_case_name = hub::lower_case(exact_name);
  const Offer* inexact_match = nullptr;
  for (const Offer& offer : offers) {
    for (const std::string& offered_name : offer.names) {
      if (offered_name == exact_name) return &offer;
      if (inexact_match == nullptr && hub::lower_case(offered_name) == lower_case_name) inexact_match = &offer;
    }
  }
  return inexact_match;
}

}  // namespace ochre::server
