#pragma once

#include <map>
#include <string>

#include "server/routes/conversation.h"

// Reads a request of OpenAI's Responses. Nothing is stored, so each request carries the whole conversation.
namespace ochre::server {

// Templates know plain functions alone. A custom tool becomes a function of one string, and a namespace a prefix.
struct ResponseTool {
  std::string name;
  std::string space;
  bool is_custom = false;
};
using ResponseTools = std::map<std::string, ResponseTool>;  // by the name that the model sees

Conversation read_response_request(const ServedModel& model, const Field& body, ResponseTools& tools);
// The settings that a response repeats from `body`, completed to the shapes that OpenAI's types require.
Json describe_response_settings(const Field& body);

}  // namespace ochre::server
