#pragma once

#include <span>
#include <vector>

#include "server/routes/order.h"

namespace ochre::server {

// `input` is one text or several. Pooling type `none`, which gives a vector for each token, is refused unless
// `allows_unpooled`.
Order read_embedding_order(const ServedModel& model, const Field& body, const Field& input,
                           bool allows_unpooled = false);

// The width and the norm that a request asks for.
class EmbeddingShape {
 public:
  EmbeddingShape(const ServedModel& model, const Field& body);

  // Truncates and normalizes one vector. As in llama-server, an unpooled vector is not normalized.
  std::vector<float> apply(std::span<const float> embedding) const;

 private:
  int width_;
  int norm_ = 2;
};

}  // namespace ochre::server
