#include "server/served_model.h"

#include <algorithm>

#include "text/grammar/grammar.h"
#include "text/grammar/token_trie.h"

namespace ochre::server {
namespace {

constexpr size_t kept_grammars = 8;

}  // namespace

ServedModel::~ServedModel() {
  scheduler.reset();  // its thread uses all the rest
}

std::shared_ptr<Grammar> ServedModel::grammar(const std::string& gbnf, const std::vector<Token>& spelled,
                                              const std::string& cache_namespace) const {
  const auto find = [&]() -> std::shared_ptr<Grammar> {
    const auto is_it = [&](const Compiled& each) {
      return each.gbnf == gbnf && each.spelled == spelled && each.cache_namespace == cache_namespace;
    };
    const auto found = std::ranges::find_if(grammars_, is_it);
    if (found == grammars_.end()) return nullptr;
    grammars_.splice(grammars_.begin(), grammars_, found);
    return found->grammar;
  };

  std::unique_lock lock(grammar_mutex_);
  if (auto known = find()) return known;
  if (!trie_) trie_ = std::make_shared<const TokenTrie>(*tokenizer, engine->model().vocabulary);
  lock.unlock();
  auto compiled = std::make_shared<Grammar>(gbnf, trie_, spelled);
  lock.lock();
  if (auto known = find()) return known;  // another request was quicker
  grammars_.push_front({gbnf, spelled, cache_namespace, compiled});
  if (grammars_.size() > kept_grammars) grammars_.pop_back();
  return compiled;
}

}  // namespace ochre::server
