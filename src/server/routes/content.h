#pragma once

#include <string>

#include "server/routes/field.h"

// Content blocks of every protocol, converted to the text that a model can read.
namespace ochre::server {

struct BlockText {
  std::string text;
  bool is_placeholder = false;  // `text` names the block's type, and its payload may be missing
};

// Throws a Refusal only if `block` is neither an object nor a string, or is a text block without text.
BlockText convert_block(const Field& block);

}  // namespace ochre::server
