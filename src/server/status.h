#pragma once

#include <string>

#include "server/exchange.h"
#include "server/library.h"
#include "server/served_model.h"

// The routes that describe the server. None loads a model, or keeps one from being unloaded for idleness.
namespace ochre::server {

// What the command line says of them.
struct Features {
  bool page = true;
  bool slots = true;
  bool metrics = true;
  std::string build;
};

// The part of /props that outlasts the model's unloading.
Json describe(const ServedModel& model);

bool has_failed_device(Library& library);
Json list_models(Library& library);
Json one_model(Library& library, const std::string& name);
// Without a name, these three take the model that was used last.
Json props(Library& library, const std::string& name, const Features& features);
// A slot of another `cache_namespace` appears empty, and cannot be erased.
Json slots(Library& library, const std::string& name, const std::string& cache_namespace);
Json erase_slot(Library& library, const std::string& name, int slot, const std::string& cache_namespace);
// Prometheus's text. Without a name, it covers every loaded model.
std::string metrics(Library& library, const std::string& name);

}  // namespace ochre::server
