#pragma once

#include "backends/gpu/cards.h"
#include "cli/json.h"
#include "cli/output.h"

// What `devices` and `doctor` share of their JSON.
namespace ochre::cli {

inline Json identify(const gpu::Card& card) {
  return {{"name", card.gpu ? Json(card.gpu->name) : Json()},
          {"description", card.description},
          {"vendor", vendor_name(card.vendor)},
          {"target", or_null(card.target)},
          {"pci_address", or_null(card.pci_address)}};
}

inline Json explain(std::string_view check, const Finding& finding) {
  return {{"check", check},
          {"detail", finding.detail},
          {"cure", or_null(finding.cure)},
          {"command", or_null(finding.command)}};
}

inline void print_json(const Json& value) {
  print("{}\n", value.dump(2, ' ', true, Json::error_handler_t::replace));
}

}  // namespace ochre::cli
