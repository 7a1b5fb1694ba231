#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>

#include "base/file.h"

namespace ochre::cli {

constexpr std::string_view card_format = "ochre-bench-card";
constexpr int card_version = 1;

std::string card_as_markdown(const nlohmann::ordered_json& card);
// A table of the fields that differ between two stored cards.
std::string compare_cards(const Path& first, const Path& second);

// Throws an Error that says why `path` is not a card.
void validate_card_file(const Path& path);

}  // namespace ochre::cli
