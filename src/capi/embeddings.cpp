#include "server/routes/embeddings.h"

#include <memory>
#include <utility>
#include <vector>

#include "capi/boundary.h"
#include "capi/model.h"

namespace ochre::capi {
namespace {

struct Embeddings : ochre_embeddings {
  std::vector<float> rows;
};

class RowWriter : public server::Writer {
 public:
  RowWriter(server::EmbeddingShape shape, Embeddings& into) : shape_(shape), into_(into) {}

  std::string whole(std::span<const server::Answer> answers) override {
    for (const server::Answer& answer : answers) {
      const std::vector<float> row = shape_.apply(answer.embedding);
      into_.rows.insert(into_.rows.end(), row.begin(), row.end());
      into_.width = row.size();
    }
    into_.count = answers.size();
    into_.values = into_.rows.data();
    return {};
  }

 private:
  server::EmbeddingShape shape_;
  Embeddings& into_;
};

std::shared_ptr<Embeddings> embed(const std::shared_ptr<const server::ServedModel>& model, server::Json fields) {
  const server::Request request{.body = std::move(fields), .client_gone = [] { return false; }};
  const server::Field body(request.body);
  auto result = std::make_shared<Embeddings>();
  auto writer = std::make_unique<RowWriter>(server::EmbeddingShape(*model, body), *result);
  server::fulfil(model, request, server::read_embedding_order(*model, body, body["input"]), std::move(writer));
  return result;
}

}  // namespace
}  // namespace ochre::capi

using namespace ochre::capi;

const ochre_error* ochre_embed(const ochre_model* model, const char* text, const char* request,
                               const ochre_embeddings** embeddings) {
  return attempt(embeddings, [&] {
    return hand_out<ochre_embeddings>(embed(working(model), read_request(request, "input", text)));
  });
}
