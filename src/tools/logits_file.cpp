#include "tools/logits_file.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"

namespace ochre {
namespace {

struct Header {
  std::array<char, 8> magic;
  int32_t chunk_length;
  int32_t vocabulary;
  int32_t chunks;
};
static_assert(sizeof(Header) == 20);

constexpr std::array<char, 8> magic = {'_', 'l', 'o', 'g', 'i', 't', 's', '_'};
constexpr const char* cure = "write it again with --kl-divergence-base";

}  // namespace

void Corpus::limit(int count) {
  tokens.resize(static_cast<size_t>(count > 0 ? std::min(count, chunks()) : chunks()) * chunk_length);
}

void encode_record(std::span<const float> logits, double log_total, std::span<uint16_t> record) {
  const auto [least, most] = std::ranges::minmax(logits);
  const float low = std::max(least, most - coded_nats);
  const std::array<float, 2> head = {(most - low) / 65535, static_cast<float>(low - log_total)};
  std::memcpy(record.data(), head.data(), sizeof head);
  const std::span<uint16_t> codes = record.subspan(4);
  std::ranges::fill(codes, 0);
  if (head[0] == 0) return;
  for (size_t token = 0; token < logits.size(); ++token) {
    if (logits[token] > low) codes[token] = std::min(std::lrint((logits[token] - low) / head[0]), 65535L);
  }
}

Record::Record(std::span<const uint16_t> words) : codes_(words.subspan(4)) {
  std::memcpy(&scale_, words.data(), sizeof scale_);
  std::memcpy(&offset_, words.data() + 2, sizeof offset_);
}

LogitsWriter::LogitsWriter(const Path& path, const Corpus& corpus, int vocabulary) : file_(path) {
  const Header header{magic, corpus.chunk_length, vocabulary, corpus.chunks()};
  file_.write(std::as_bytes(std::span(&header, 1)));
  file_.write(std::as_bytes(std::span(corpus.tokens)));
}

LogitsReader::LogitsReader(const Path& path, int vocabulary) : file_(path), record_words_(record_words(vocabulary)) {
  Header header{};
  if (file_.size() >= sizeof header) file_.read(0, std::as_writable_bytes(std::span(&header, 1)));
  if (header.magic != magic) throw Error("{}: is not a file of base logits; {}", path.string(), cure);
  if (header.vocabulary != vocabulary) {
    throw Error("{}: is for a vocabulary of {} tokens, and the model has {}; {}", path.string(), header.vocabulary,
                vocabulary, cure);
  }
  if (header.chunk_length < Corpus::shortest_chunk || header.chunks < 1) {
    throw Error("{}: claims {} chunks of {} tokens; {}", path.string(), header.chunks, header.chunk_length, cure);
  }
  corpus_.chunk_length = header.chunk_length;
  const uint64_t chunk_bytes =
      corpus_.chunk_length * sizeof(Token) + corpus_.scored_per_chunk() * record_words_ * sizeof(uint16_t);
  if ((file_.size() - sizeof header) / chunk_bytes < static_cast<uint64_t>(header.chunks)) {
    throw Error("{}: is truncated: {} bytes do not hold {} chunks of {} tokens; {}", path.string(), file_.size(),
                header.chunks, header.chunk_length, cure);
  }
  corpus_.tokens.resize(static_cast<size_t>(header.chunks) * header.chunk_length);
  file_.read(sizeof header, std::as_writable_bytes(std::span(corpus_.tokens)));
  records_offset_ = sizeof header + corpus_.tokens.size() * sizeof(Token);
  for (const Token token : corpus_.tokens) {
    if (token < 0 || token >= vocabulary) {
      throw Error("{}: holds token {}, which is outside the vocabulary; {}", path.string(), token, cure);
    }
  }
}

void LogitsReader::read(size_t first, std::span<uint16_t> records) const {
  file_.read(records_offset_ + first * record_words_ * sizeof(uint16_t), std::as_writable_bytes(records));
  for (size_t index = 0; index < records.size() / record_words_; ++index) {
    if (!Record(records.subspan(index * record_words_, record_words_)).plausible()) {
      throw Error("{}: record {} is damaged; {}", file_.path().string(), first + index, cure);
    }
  }
}

}  // namespace ochre
