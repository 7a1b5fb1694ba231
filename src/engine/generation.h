#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "engine/engine.h"
#include "engine/generation_options.h"
#include "engine/speculation.h"
#include "text/tokenizer.h"

namespace ochre {

struct GenerationListener {
  std::function<void(std::string_view)> on_text = [](std::string_view) {};  // valid UTF-8, never empty
  std::function<bool()> cancelled = [] { return false; };                   // asked before each batch
};

struct Generation : Progress {
  std::string text;
};

// Continues `prompt`, which is the whole text so far. The part of the sequence that agrees with it is reused, and the
// rest is forgotten. An empty prompt, or one longer than the context, is an Error that leaves the sequence alone.
Generation generate(Engine& engine, const Tokenizer& tokenizer, int sequence, std::span<const Token> prompt,
                    const GenerationOptions& options, const GenerationListener& listener = {},
                    Speculation* speculation = nullptr);

}  // namespace ochre
