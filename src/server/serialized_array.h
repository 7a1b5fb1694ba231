#pragma once

#include <utility>

#include "server/exchange.h"

namespace ochre::server {

// A JSON array that is stored as text, in a fraction of the memory of a tree of values.
class SerializedArray {
 public:
  void push_back(const Json& element) {
    if (text_.size() > 1) text_.push_back(',');
    const std::string element_text = to_text(element);
    text_.insert(text_.end(), element_text.begin(), element_text.end());
  }

  // Returns a binary value, which `to_text` writes as the array. Its elements cannot be accessed.
  Json to_json() && {
    text_.push_back(']');
    return Json::binary(std::move(text_));
  }

 private:
  Json::binary_t::container_type text_{'['};
};

}  // namespace ochre::server
