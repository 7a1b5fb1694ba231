#pragma once

#include "engine/generation_options.h"
#include "server/exchange.h"
#include "server/served_model.h"

// The routes that need a model. A bad request is a Refusal or an Error, and a full queue is Unavailable.
namespace ochre::server {

// OpenAI's
ModelHandler chat_completions;
ModelHandler completions;
ModelHandler responses;
ModelHandler count_response_tokens;
ModelHandler embeddings;

// Anthropic's
ModelHandler messages;
ModelHandler count_message_tokens;

// llama-server's
ModelHandler native_completion;
ModelHandler native_embeddings;
ModelHandler tokenize;
ModelHandler detokenize;
ModelHandler apply_template;
ModelHandler count_chat_tokens;

// Under the names that a request gives them.
Json describe_options(const GenerationOptions& options);

}  // namespace ochre::server
