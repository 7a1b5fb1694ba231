#include "engine/drafters.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"

namespace ochre {
namespace {

class LookupDrafter final : public Drafter {
 public:
  std::vector<Token> guess(int /*sequence*/, std::span<const Token> text, int most,
                           const Sampling& /*sampling*/) override {
    constexpr size_t shortest = 3;  // shorter matches are mostly chance
    constexpr size_t longest = 16;  // bounds the cost on repetitive text
    size_t best_length = shortest - 1;
    size_t best_end = 0;
    for (size_t end = text.size(); end-- > shortest && best_length < longest;) {
      size_t length = 0;
      while (length < std::min(end, longest) && text[end - 1 - length] == text[text.size() - 1 - length]) ++length;
      if (length <= best_length) continue;
      best_length = length;
      best_end = end;
    }
    std::vector<Token> guesses;
    // A match near the end is a cycle, which the guesses carry on.
    const std::span<const Token> sequel = text.subspan(best_end);
    for (int i = 0; best_end > 0 && i < most; ++i) guesses.push_back(sequel[i % sequel.size()]);
    return guesses;
  }
};

class ModelDrafter final : public Drafter {
 public:
  explicit ModelDrafter(std::unique_ptr<Engine> draft) : draft_(std::move(draft)) {}

  void read(std::span<const Token> text, bool checkpoints) override {
    if (const auto unread = rewind(text); !unread.empty()) draft_->append(0, unread, Phase::prompt, Want::nothing);
    if (checkpoints) draft_->checkpoint(0);
  }

  std::vector<Token> guess(int /*sequence*/, std::span<const Token> text, int most, const Sampling& given) override {
    Sampling sampling = given;
    std::erase_if(sampling.adjustments,
                  [&](const Adjustment& each) { return each.token >= draft_->model().vocabulary; });
    std::span<const Token> unread = rewind(text);
    most = std::min(most, draft_->context() - static_cast<int>(text.size()) + 1);
    std::vector<Token> guesses;
    while (!unread.empty() && std::ssize(guesses) < most) {
      const Phase phase = unread.size() <= most_decode_rows ? Phase::decode : Phase::prompt;
      guesses.push_back(draft_->append(0, unread, phase, Want::token, &sampling).tokens[0]);
      unread = std::span(guesses).last(1);
    }
    return guesses;
  }

  void clear_cache() override { draft_->reset_cache(); }
  const Engine* own_engine() const override { return draft_.get(); }

 private:
  // Forgets what disagrees with the text, and returns the rest of it, or nothing if the model cannot read the text.
  std::span<const Token> rewind(std::span<const Token> text) {
    const std::span<const Token> unread = text.subspan(draft_->keep_start_of(0, text));
    const bool readable =
        std::ssize(text) <= draft_->context() && std::ranges::max(unread) < draft_->model().vocabulary;
    return readable ? unread : std::span<const Token>();
  }

  std::unique_ptr<Engine> draft_;
};

class HeadDrafter final : public Drafter {
 public:
  explicit HeadDrafter(Engine& engine) : engine_(engine) {}

  std::vector<Token> guess(int sequence, std::span<const Token> text, int most, const Sampling& sampling) override {
    return engine_.guess(sequence, text.back(), most, sampling);
  }

 private:
  Engine& engine_;
};

}  // namespace

std::unique_ptr<Drafter> make_head_drafter(Engine& engine) {
  return std::make_unique<HeadDrafter>(engine);
}

std::unique_ptr<Drafter> make_lookup_drafter() {
  return std::make_unique<LookupDrafter>();
}

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Engine> draft) {
  return std::make_unique<ModelDrafter>(std::move(draft));
}

void require_same_vocabulary(const gguf::File& target, const Tokenizer& ours, const gguf::File& draft) {
  constexpr int most_padding = 512;  // models of one family pad their vocabularies to different sizes
  const Tokenizer theirs(draft.metadata);
  const auto refuse = [&](const std::string& cause) {
    throw Error("{}: cannot draft for {}, since {}; use a model of the same family", draft.path.string(),
                target.path.string(), cause);
  };
  if (std::abs(ours.size() - theirs.size()) > most_padding) {
    refuse(std::format("it has {} tokens, not {}", theirs.size(), ours.size()));
  }
  for (Token token = 0; token < std::min(ours.size(), theirs.size()); ++token) {
    // Control and unused tokens have no text, and a family's base and chat models often name them differently.
    const std::string ours_text = ours.piece(token);
    const std::string theirs_text = theirs.piece(token);
    if (ours_text == theirs_text || ours_text.empty() || theirs_text.empty()) continue;
    refuse(std::format("its token {} is '{}', not '{}'", token, theirs_text, ours_text));
  }
}

}  // namespace ochre
