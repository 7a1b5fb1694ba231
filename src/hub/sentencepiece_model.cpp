#include "hub/sentencepiece_model.h"

#include <cstring>

#include "base/error.h"

namespace ochre::hub {
namespace {

struct Field {
  uint64_t number;
  uint64_t integer = 0;    // of a varint
  std::string_view bytes;  // of any other wire type
};

std::vector<Field> fields(std::string_view message, const Path& path) {
  const auto take = [&](uint64_t count) {
    if (count > message.size()) throw Error("{}: is not a SentencePiece model; download it again", path.string());
    const std::string_view taken = message.substr(0, count);
    message.remove_prefix(count);
    return taken;
  };
  const auto varint = [&] {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const uint64_t byte = static_cast<uint8_t>(take(1)[0]);
      value |= (byte & 0x7F) << shift;
      if (byte < 0x80) break;
    }
    return value;
  };
  std::vector<Field> result;
  while (!message.empty()) {
    const uint64_t tag = varint();
    const uint64_t wire_type = tag & 7;
    Field& field = result.emplace_back(Field{tag >> 3});
    if (wire_type == 0) {
      field.integer = varint();
    } else {
      field.bytes = take(wire_type == 2 ? varint() : wire_type == 5 ? 4 : wire_type == 1 ? 8 : UINT64_MAX);
    }
  }
  return result;
}

}  // namespace

// The numbers are those of sentencepiece_model.proto, whose piece types are also GGUF's.
SentencePieceModel read_sentencepiece_model(const Path& path) {
  enum : uint64_t { pieces = 1, trainer = 2, normalizer = 3 };
  enum : uint64_t { text = 1, score = 2, kind = 3, algorithm = 3, dummy_prefix = 3, bpe = 2 };
  const std::string content = read_file(path);
  SentencePieceModel model;
  bool is_bpe = false;
  for (const Field& part : fields(content, path)) {
    if (part.number > normalizer) continue;
    Piece piece;
    for (const Field& field : fields(part.bytes, path)) {
      if (part.number == trainer && field.number == algorithm) is_bpe = field.integer == bpe;
      if (part.number == normalizer && field.number == dummy_prefix) model.space_prefix = field.integer != 0;
      if (part.number != pieces) continue;
      if (field.number == text) piece.text = field.bytes;
      if (field.number == score && field.bytes.size() == 4) std::memcpy(&piece.score, field.bytes.data(), 4);
      if (field.number == kind) piece.kind = static_cast<TokenKind>(field.integer);
    }
    if (part.number == pieces) model.pieces.push_back(std::move(piece));
  }
  if (!is_bpe) throw Error("{}: only SentencePiece's BPE is supported; choose another model", path.string());
  return model;
}

}  // namespace ochre::hub
