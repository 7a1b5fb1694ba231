#pragma once

#include <map>
#include <string>
#include <vector>

#include "gguf/reader.h"

namespace ochre {

// An importance matrix from llama-imatrix, in its GGUF form or its older one: for each column of a matrix, or of each
// expert, the sum of the squares of the activations that met it. The numbers stay on disk until they are needed.
class ImportanceMatrix {
 public:
  ImportanceMatrix() = default;
  explicit ImportanceMatrix(const Path& path);

  // Keeps the entries whose names contain one of the words, or else none of them.
  void filter(const std::vector<std::string>& words, bool keeps_matches);
  bool empty() const { return entries_.empty(); }
  // Throws an Error if the entry is for a matrix of another shape.
  bool covers(const gguf::Tensor& matrix) const;
  // Positive, with a mean of about one in each expert. Empty if the matrix is not covered.
  std::vector<float> of(const gguf::Tensor& matrix) const;
  // Adds the keys in which llama.cpp records the matrix that a file was made with.
  void describe(gguf::Metadata& metadata) const;

 private:
  void read_gguf();
  void read_older(const std::shared_ptr<const InputFile>& file);

  Path path_;
  std::string dataset_;
  int64_t chunks_ = 0;
  std::map<std::string, gguf::Tensor> entries_;
};

}  // namespace ochre
