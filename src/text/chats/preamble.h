#pragma once

#include <string>
#include <vector>

namespace ochre {

struct Message {
  std::string role;
  std::string content;
};

// What a model's publisher puts before every conversation.
struct Preamble {
  std::string system;  // unless the conversation opens with its own
  std::vector<Message> examples;
};

}  // namespace ochre
