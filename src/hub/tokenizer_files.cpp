#include "hub/tokenizer_files.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "hub/json.h"
#include "hub/sentencepiece_model.h"
#include "text/normalizer.h"
#include "text/pretokenizer_rules.h"

namespace ochre::hub {
namespace {

using gguf::Value;
using Ids = std::unordered_map<std::string_view, int64_t>;

// The steps of a normaliser, a pre-tokenizer or a post-processor. Published sequences do not nest.
std::vector<Json> steps(const Json& stage, std::string_view list) {
  if (!stage) return {};
  return stage["type"].text() == "Sequence" ? stage[list].children() : std::vector{stage};
}

// Returns the regular expression of each step that splits text, or the step's type if it has no equivalent one.
std::vector<std::string> read_split_patterns(const Json& tokenizer) {
  std::vector<std::string> patterns;
  for (const Json& step : steps(tokenizer["pre_tokenizer"], "pretokenizers")) {
    std::string pattern = step["type"].text();
    if (pattern == "ByteLevel" && !step["add_prefix_space"].flag(false)) {
      if (!step["use_regex"].flag(true)) continue;
      pattern = get_byte_level_pattern();
    } else if (pattern == "Digits") {
      pattern = step["individual_digits"].flag(false) ? R"(\p{N})" : R"(\p{N}+)";
    } else if (pattern == "Split") {
      // Each match becomes a word either way.
      const std::string behavior = step["behavior"].text("Isolated");
      if (behavior == "Isolated" || (behavior == "Removed" && step["invert"].flag(false))) {
        pattern = step["pattern"]["Regex"].text(pattern);
      }
    }
    patterns.push_back(replace_substring(replace_substring(pattern, "\r", "\\r"), "\n", "\\n"));
  }
  return patterns;
}

std::string pretokenizer_name(const Json& tokenizer) {
  const std::vector<std::string> patterns = read_split_patterns(tokenizer);
  const std::string_view name = identify_pretokenizer(patterns, tokenizer["model"]["ignore_merges"].flag(false));
  if (name == "inkling2")
    return "gpt-4o";  // gpt-oss sets ignore_merges too, and llama.cpp's converter writes this name
  if (!name.empty()) return std::string(name);

  // The early DeepSeek models list long ranges of characters, so only the start of each pattern is compared.
  const std::pair<std::string, std::vector<std::string>> pattern_prefixes[] = {
      {"deepseek-coder", {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u4E00-\u9FA5", R"(\p{N})"}},
      {"deepseek-llm", {R"([\r\n])", R"(\s?[A-Za-z)", R"(\s?[!-/:-~)", R"(\s+$)", "[\u4E00-\u9FA5", R"(\p{N})"}},
  };
  const auto has_prefix = [](std::string_view pattern, std::string_view prefix) { return pattern.starts_with(prefix); };
  for (const auto& [candidate_name, prefixes] : pattern_prefixes) {
    if (std::ranges::equal(patterns, prefixes, has_prefix)) return candidate_name;
  }
  throw Error("{}: the pre-tokenizer's patterns match no known value of tokenizer.ggml.pre; choose another model",
              tokenizer.origin());
}

// As "left right". Newer files store pairs.
std::vector<std::string> read_merges(const Json& model) {
  std::vector<std::string> merges;
  for (const Json& merge : model["merges"].children()) {
    const std::vector<Json> sides = merge.is_text() ? std::vector<Json>{} : merge.children();
    if (!merge.is_text() && sides.size() != 2) merge.reject("a list of pairs");
    merges.push_back(merge.is_text() ? merge.text() : sides[0].text() + ' ' + sides[1].text());
  }
  return merges;
}

std::vector<Piece> read_pieces(const Json& model, int64_t size) {
  if (model["type"].text("BPE") != "BPE") {
    throw Error("{}: only BPE tokenizers are supported, not {}; choose another model", model.origin(),
                model["type"].text());
  }
  if (!model["vocab"].is_object()) model["vocab"].reject("an object");
  std::vector<Piece> pieces(size);
  for (const Json& entry : model["vocab"].children()) {
    const int64_t id = entry.integer();
    if (id < 0 || id >= size) entry.reject(std::format("an id below the model's vocab_size, {}", size));
    pieces[id].text = entry.key();
  }
  return pieces;
}

// tokenizer.json keeps SentencePiece's merges but not its scores. The earlier a piece is formed, the higher its score.
SentencePieceModel sentencepiece_from_json(const Json& tokenizer, int64_t size) {
  const Json model = tokenizer["model"];
  SentencePieceModel result{read_pieces(model, size), false};
  if (!model["byte_fallback"].flag(false)) {
    throw Error("{}: is neither byte-level BPE nor SentencePiece with byte fallback; choose another model",
                model.origin());
  }
  std::unordered_map<std::string, int> ranks;
  for (std::string& merge : read_merges(model)) {
    if (const size_t space = merge.find(' ', 1); space != std::string::npos) merge.erase(space, 1);
    ranks.try_emplace(merge, ranks.size());
  }
  const std::string unknown = model["unk_token"].text("<unk>");
  for (Piece& piece : result.pieces) {
    const auto rank = ranks.find(piece.text);
    piece.score = rank == ranks.end() ? -1e9F : -static_cast<float>(rank->second);
    if (piece.text.size() == 6 && piece.text.starts_with("<0x") && piece.text.ends_with('>'))
      piece.kind = TokenKind::byte;
    if (piece.text == unknown) piece.kind = TokenKind::unknown;
  }
  for (const Json& step : steps(tokenizer["normalizer"], "normalizers")) {
    result.space_prefix |= step["type"].text() == "Prepend";
  }
  for (const Json& step : steps(tokenizer["pre_tokenizer"], "pretokenizers")) {
    result.space_prefix |= step["type"].text() == "Metaspace" && step["prepend_scheme"].text("always") != "never";
  }
  return result;
}

// Tokens that the embedding has no row for are left out: the model can neither read nor write them.
void add_tokens(const Path& folder, const Json& tokenizer, const Json& settings, std::vector<Piece>& pieces) {
  const auto add = [&](int64_t id, const std::string& text, bool special) {
    if (id < 0 || id >= std::ssize(pieces)) return;
    Piece& piece = pieces[id];
    if (piece.text == text && (piece.kind == TokenKind::unknown || piece.kind == TokenKind::control)) return;
    // Publishers often forget to mark these as special.
    special |= (text.starts_with("<|") && text.ends_with("|>")) || (text.starts_with("<｜") && text.ends_with("｜>"));
    piece.text = text;
    piece.kind = special ? TokenKind::control : TokenKind::user_defined;
    // GGUF matches and prints these as they are, so SentencePiece's sign for a space becomes one.
    for (size_t at = 0; !special && (at = piece.text.find("▁", at)) != std::string::npos;)
      piece.text.replace(at, 3, " ");
  };
  for (const Json& token : Json::load_if_present(folder / "added_tokens.json").children()) {
    add(token.integer(), token.key(), false);
  }
  for (const Json& token : settings["added_tokens_decoder"].children()) {
    add(Json::parse(token.key(), token.origin()).integer(), token["content"].text(), token["special"].flag(false));
  }
  for (const Json& token : tokenizer["added_tokens"].children()) {
    add(token["id"].integer(), token["content"].text(), token["special"].flag(false));
  }
}

// Gemma 3's spare tokens are not marked as special. Gemma 4's marks around thoughts and tool calls are, but whoever
// reads the answer has to see them.
void correct_gemma_kinds(bool gemma4, std::vector<Piece>& pieces) {
  constexpr std::string_view marks[] = {"<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
                                        "<|tool_response>", "<tool_response|>", "<|\"|>"};
  for (Piece& piece : pieces) {
    const bool spare = piece.text == "<mask>" || piece.text.starts_with("<unused");
    if (!gemma4 && spare && piece.kind == TokenKind::user_defined) piece.kind = TokenKind::control;
    if (gemma4 && std::ranges::count(marks, piece.text) > 0) piece.kind = TokenKind::user_defined;
  }
}

// llama.cpp needs every token to be spelled, and no two alike. Of two that are, the added one is the later.
Ids fill_gaps(std::vector<Piece>& pieces) {
  Ids ids;
  for (int64_t id = std::ssize(pieces) - 1; id >= 0; --id) {
    Piece& piece = pieces[id];
    if (piece.text.empty() || ids.contains(piece.text)) piece = {std::format("[PAD{}]", id), -1e9F, TokenKind::unused};
    ids.emplace(piece.text, id);
  }
  return ids;
}

std::vector<int64_t> listed_ids(const Json& value) {
  std::vector<int64_t> ids;
  for (const Json& id : value.is_array() || !value ? value.children() : std::vector{value}) ids.push_back(id.integer());
  return ids;
}

void describe_roles(const Path& folder, const Json& settings, const Ids& ids, int64_t size, gguf::Metadata& metadata) {
  const Json config = Json::load(folder / "config.json");
  const Json map = Json::load_if_present(folder / "special_tokens_map.json");
  const auto assign = [&](std::string_view role, int64_t id) {
    return id >= 0 && id < size &&
           metadata.values.try_emplace(std::format("tokenizer.ggml.{}_token_id", role), Value::u32(id)).second;
  };
  for (const auto& [source, role] :
       {std::pair{"bos", "bos"}, std::pair{"eos", "eos"}, std::pair{"unk", "unknown"}, std::pair{"pad", "padding"}}) {
    const std::string key = std::format("{}_token", source);
    for (const Json& token : {settings[key], map[key]}) {
      const auto found = ids.find((token.is_object() ? token["content"] : token).text(""));
      if (found != ids.end()) assign(role, found->second);
    }
    for (const Json& part : {config, config["text_config"]}) {
      for (const int64_t id : listed_ids(part[key + "_id"])) assign(role, id);
    }
  }
  // GGUF has room for three of the tokens that end generation.
  for (const int64_t id : listed_ids(Json::load_if_present(folder / "generation_config.json")["eos_token_id"])) {
    for (const std::string_view role : {"eos", "eot", "eom"}) {
      if (metadata.integer(std::format("tokenizer.ggml.{}_token_id", role), -1) == id || assign(role, id)) break;
    }
  }
}

void describe_added_ends(const Json& tokenizer, const Json& settings, gguf::Metadata& metadata) {
  bool bos = !tokenizer;  // a bare SentencePiece model starts with it
  bool eos = false;
  for (const Json& step : steps(tokenizer["post_processor"], "processors")) {
    const std::vector<Json> form = step["single"].children();
    if (form.empty()) continue;
    bos = static_cast<bool>(form.front()["SpecialToken"]);
    eos = static_cast<bool>(form.back()["SpecialToken"]);
  }
  metadata.values["tokenizer.ggml.add_bos_token"] = Value::boolean(settings["add_bos_token"].flag(bos));
  metadata.values["tokenizer.ggml.add_eos_token"] = Value::boolean(settings["add_eos_token"].flag(eos));
}

void describe_chat(const Path& folder, const Json& settings, gguf::Metadata& metadata) {
  const std::string key = "tokenizer.chat_template";
  const Json source = settings["chat_template"] ? settings["chat_template"]
                                                : Json::load_if_present(folder / "chat_template.json")["chat_template"];
  if (std::filesystem::exists(folder / "chat_template.jinja")) {
    std::string text = read_text(folder / "chat_template.jinja");
    std::erase(text, '\r');
    metadata.values[key] = Value::text(std::move(text));
  } else if (source.is_text()) {
    metadata.values[key] = Value::text(source.text());
  } else {
    for (const Json& variant : source.children()) {
      const std::string name = variant["name"].text();
      metadata.values[name == "default" ? key : std::format("{}.{}", key, name)] =
          Value::text(variant["template"].text());
    }
  }
}

}  // namespace

void describe_tokenizer(const Path& folder, int64_t size, gguf::Metadata& metadata) {
  const Json tokenizer = Json::load_if_present(folder / "tokenizer.json");
  const Json settings = Json::load_if_present(folder / "tokenizer_config.json");
  const bool has_model = std::filesystem::exists(folder / "tokenizer.model");
  if (!tokenizer && !has_model) {
    throw Error("{}: has neither tokenizer.json nor tokenizer.model; add the model's tokenizer", folder.string());
  }
  const bool byte_level = std::ranges::any_of(steps(tokenizer["pre_tokenizer"], "pretokenizers"),
                                              [](const Json& step) { return step["type"].text() == "ByteLevel"; });
  const std::string architecture = metadata.text("general.architecture");
  const bool gemma4 = architecture == "gemma4" && tokenizer && !byte_level;
  auto& values = metadata.values;
  values["tokenizer.ggml.model"] = Value::text(byte_level ? "gpt2" : gemma4 ? "gemma4" : "llama");
  if (!gemma4) values["tokenizer.ggml.pre"] = Value::text(byte_level ? pretokenizer_name(tokenizer) : "default");
  if (byte_level || gemma4) values["tokenizer.ggml.merges"] = Value::texts(read_merges(tokenizer["model"]));

  std::vector<Piece> pieces;
  if (byte_level) {
    for (const Json& step : steps(tokenizer["normalizer"], "normalizers")) {
      if (step["type"].text() == "NFC") continue;  // GGUF cannot ask for it, and typed text is in that form already
      throw Error("{}: the normaliser '{}' is not supported; choose another model", step.origin(), step["type"].text());
    }
    pieces = read_pieces(tokenizer["model"], size);
  } else {
    SentencePieceModel model = has_model && !gemma4 ? read_sentencepiece_model(folder / "tokenizer.model")
                                                    : sentencepiece_from_json(tokenizer, size);
    if (std::ssize(model.pieces) > size) {
      throw Error("{}: the tokenizer has {} tokens but the model has {}; use the model's own tokenizer",
                  folder.string(), model.pieces.size(), size);
    }
    pieces = std::move(model.pieces);
    pieces.resize(size);
    values["tokenizer.ggml.add_space_prefix"] = Value::boolean(settings["add_prefix_space"].flag(model.space_prefix));
  }
  add_tokens(folder, tokenizer, settings, pieces);
  if (architecture.starts_with("gemma")) correct_gemma_kinds(gemma4, pieces);
  describe_roles(folder, settings, fill_gaps(pieces), size, metadata);
  describe_added_ends(tokenizer, settings, metadata);
  if (gemma4)
    values["tokenizer.ggml.add_bos_token"] = Value::boolean(true);  // its tokenizer leaves that to the template
  describe_chat(folder, settings, metadata);

  std::vector<std::string> texts;
  std::vector<int64_t> kinds;
  std::vector<double> scores;
  for (Piece& piece : pieces) {
    texts.push_back(std::move(piece.text));
    kinds.push_back(static_cast<int64_t>(piece.kind));
    scores.push_back(piece.score);
  }
  values["tokenizer.ggml.tokens"] = Value::texts(std::move(texts));
  values["tokenizer.ggml.token_type"] = Value::i32s(std::move(kinds));
  if (!byte_level) values["tokenizer.ggml.scores"] = Value::f32s(std::move(scores));
}

}  // namespace ochre::hub
