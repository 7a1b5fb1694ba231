#pragma once

#include <memory>

#include "ochre.h"
#include "server/served_model.h"

namespace ochre::capi {

std::shared_ptr<const server::ServedModel> served_by(const ochre_model* model);
// The same, or a DeviceError if it can run nothing more.
std::shared_ptr<const server::ServedModel> working(const ochre_model* model);

// The `request` argument of a function, under the server's limits.
server::Json read_request(const char* request);
// The `text` argument, which must be UTF-8.
server::Json read_text(const char* text);
// The same two, for a function whose text stands for one field.
server::Json read_request(const char* request, const char* field, const char* text);

}  // namespace ochre::capi
