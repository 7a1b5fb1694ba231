#pragma once

#include "server/admission.h"
#include "server/http.h"
#include "server/library.h"
#include "server/status.h"

namespace ochre::server {

// Admits a request, and gives it to its route. Whatever fails becomes an error response in the route's dialect.
struct Router {
  Library& library;
  Access access;
  Features features;

  void operator()(Call& call) const;
};

}  // namespace ochre::server
