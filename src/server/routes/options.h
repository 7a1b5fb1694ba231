#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/generation_options.h"
#include "server/routes/field.h"
#include "server/served_model.h"

namespace ochre::server {

// The sampling fields of any protocol, over the model's defaults. Refuses the known fields that are not supported.
GenerationOptions read_options(const ServedModel& model, const Field& body);
int read_choices(const Field& body);
// For the protocols whose response has one choice.
void require_single_choice(const Field& body);

// What the answer's content must match: a schema, or else GBNF.
struct ContentFormat {
  std::string field;  // the one that says so; empty if anything goes
  std::optional<Json> schema;
  std::string gbnf;
};
// From `grammar`, `json_schema`, or the protocol's own field for it.
ContentFormat read_content_format(const Field& body);

// One string, or a list of them. Empty ones are dropped.
std::vector<std::string> read_strings(const Field& field);
// A string, or a list of strings and tokens to be joined.
std::vector<Token> read_tokens(const ServedModel& model, const Field& field, EncodeOptions options = {});
// One prompt or a batch, none of them empty or longer than the context.
std::vector<std::vector<Token>> read_prompts(const ServedModel& model, const Field& field, size_t most);
// Spares the tokenizing of a text that is far too long.
void check_bytes(const ServedModel& model, size_t bytes, const std::string& field);
void check_length(const ServedModel& model, const std::vector<Token>& prompt, const std::string& field);

}  // namespace ochre::server
