#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "capi/boundary.h"
#include "capi/model.h"

using namespace ochre;
using namespace ochre::capi;

namespace {

template <class View, class Items>
const View* hand_out_items(Items items) {
  struct Owner : View {
    Items owned;
  };
  auto owner = std::make_shared<Owner>(View{}, std::move(items));
  owner->items = owner->owned.data();
  owner->count = owner->owned.size();
  return hand_out<View>(std::move(owner));
}

}  // namespace

const ochre_error* ochre_tokenize(const ochre_model* model, const char* text, size_t text_bytes, uint32_t options,
                                  const ochre_tokens** tokens) {
  return attempt(tokens, [&] {
    if (text == nullptr && text_bytes > 0) throw Error("text: is NULL");
    if (options > (OCHRE_ADD_SPECIAL | OCHRE_PARSE_SPECIAL)) throw Error("options: {} has unknown bits", options);
    const EncodeOptions how{(options & OCHRE_ADD_SPECIAL) != 0, (options & OCHRE_PARSE_SPECIAL) != 0};
    return hand_out_items<ochre_tokens>(served_by(model)->tokenizer->encode({text, text_bytes}, how));
  });
}

const ochre_error* ochre_detokenize(const ochre_model* model, const int32_t* tokens, size_t count,
                                    const ochre_bytes** text) {
  return attempt(text, [&] {
    if (tokens == nullptr && count > 0) throw Error("tokens: is NULL");
    const auto served = served_by(model);
    const Tokenizer& tokenizer = *served->tokenizer;
    std::string spelled;
    for (const Token token : std::span(tokens, count)) {
      if (token < 0 || token >= tokenizer.size()) {
        throw Error("tokens: {} is not from 0 to {}", token, tokenizer.size() - 1);
      }
      spelled += tokenizer.piece(token, true);
    }
    return hand_out_items<ochre_bytes>(std::move(spelled));
  });
}
