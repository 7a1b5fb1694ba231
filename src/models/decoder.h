#pragma once

#include <functional>
#include <map>
#include <string>

#include "models/source.h"

namespace ochre {

// Builds the plan of a stack of layers between an embedding and an output matrix. Within a layer, tensors are named
// without their "blk.N." and their ".weight".
class Decoder {
 public:
  using AddLayer = std::function<void(int layer)>;

  // Starts with the embedding. Layers for guessing ahead do not count in `layers`, and are passed over until asked for.
  explicit Decoder(Source& file, bool scales_embedding = false);

  Source& source;
  const int width;
  const int layers;
  const float epsilon;

  int vocabulary() const { return model_.vocabulary; }
  bool has(const std::string& name) const { return source.has(path(name) + ".weight"); }
  std::string path(const std::string& name) const { return prefix_ + name; }
  Norm norm(const std::string& name, int length);
  Norm norm(const std::string& name) { return norm(name, width); }
  // With its bias, if the file has one.
  Project::Part part(const std::string& name, int64_t columns, int64_t rows);
  // Empty if the file has none.
  std::vector<float> read_bias(const std::string& name, int64_t length);
  // The same role and width give the same buffer.
  BufferId buffer(const std::string& role, int length);

  void add(Step step) { steps_->push_back(std::move(step)); }
  // Checks the shape, and gives it the chosen cache types.
  void add(Attend attend);
  // The whole of one buffer, under a norm, into another of its width.
  void blend(BufferId from, Norm norm, BufferId to, bool adds, float scale = 1);

  // Later layers need more from this one than the hidden buffer, so no cut may follow its start. -1 is the embedding.
  void tie_from(int layer) { first_tied_ = std::min(first_tied_, layer); }
  // Adds the layers and Score.
  void add_layers(const AddLayer& add_layer, float cap = 0);
  // Adds the multi-token prediction head around one more layer, if the overrides ask for it.
  void add_draft(const AddLayer& add_layer);
  Model finish();

 private:
  Matrix table_or(const std::string& name, const Matrix& fallback);

  Model model_;
  std::vector<Step>* steps_ = &model_.plan.steps;
  std::string prefix_;
  std::map<std::pair<std::string, int>, BufferId> buffers_;
  int first_tied_ = layers;
};

}  // namespace ochre
