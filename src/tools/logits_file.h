#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/numbers.h"

// llama-perplexity's --kl-divergence-base file, in native byte order:
//   "_logits_", then int32 chunk length, vocabulary size and chunk count
//   int32 tokens, chunk after chunk
//   for each scored position, a record: float scale, float offset, one uint16 code per token (padded to an even count)
// A token's log-probability is scale * code + offset. Codes span the 16 nats below the likeliest token.
namespace ochre {

// A text in whole chunks, each evaluated from an empty cache. Only the second half of each is scored.
struct Corpus {
  int chunk_length = 0;
  std::vector<Token> tokens;

  static constexpr int shortest_chunk = 3;

  int chunks() const { return static_cast<int>(tokens.size() / chunk_length); }
  std::span<const Token> chunk(int index) const {
    return std::span(tokens).subspan(static_cast<size_t>(index) * chunk_length, chunk_length);
  }
  int first_scored() const { return chunk_length / 2; }
  int scored_per_chunk() const { return chunk_length - 1 - first_scored(); }
  // Keeps at most `count` chunks. Zero or less keeps all.
  void limit(int count);
};

constexpr float coded_nats = 16;

// Records are handled as runs of this many uint16.
constexpr size_t record_words(int vocabulary) {
  return 4 + round_up(static_cast<size_t>(vocabulary), 2);
}

// `log_total` is the logarithm of the softmax's denominator.
void encode_record(std::span<const float> logits, double log_total, std::span<uint16_t> record);

class Record {
 public:
  explicit Record(std::span<const uint16_t> words);

  float log_probability(Token token) const { return scale_ * static_cast<float>(codes_[token]) + offset_; }
  bool plausible() const { return scale_ >= 0 && scale_ < 1 && offset_ <= 0 && offset_ > -1000; }

 private:
  float scale_;
  float offset_;
  std::span<const uint16_t> codes_;
};

// Nothing appears at `path` before `commit`.
class LogitsWriter {
 public:
  LogitsWriter(const Path& path, const Corpus& corpus, int vocabulary);

  void append(std::span<const uint16_t> records) { file_.write(std::as_bytes(records)); }
  void commit() { file_.commit(); }

 private:
  OutputFile file_;
};

class LogitsReader {
 public:
  // Refuses a file that is foreign, cut short, or from a model with another vocabulary size.
  LogitsReader(const Path& path, int vocabulary);

  const Corpus& corpus() const { return corpus_; }
  // Fills `records` from the scored position number `first` on, counted over all chunks.
  void read(size_t first, std::span<uint16_t> records) const;

 private:
  InputFile file_;
  Corpus corpus_;
  size_t record_words_;
  uint64_t records_offset_ = 0;
};

}  // namespace ochre
