#pragma once

#include <string>
#include <vector>

#include "base/file.h"
#include "text/vocabulary.h"

namespace ochre::hub {

struct Piece {
  std::string text;
  float score = 0;
  TokenKind kind = TokenKind::normal;
};

struct SentencePieceModel {
  std::vector<Piece> pieces;
  bool space_prefix = true;
};

// Reads tokenizer.model, a protocol buffer. Any algorithm but BPE is an Error.
SentencePieceModel read_sentencepiece_model(const Path& path);

}  // namespace ochre::hub
