#include "server/routes/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <iterator>
#include <limits>
#include <map>
#include <random>

#include "server/routes/limits.h"
#include "server/routes/routes.h"

namespace ochre::server {
namespace {

constexpr double unbounded = std::numeric_limits<double>::max();

// Many clients send every setting that they know, so a value that switches the feature off must pass.
void refuse_unsupported(const Field& body) {
  struct Neutral {
    std::string_view key;
    double least, most, usual;
  };
  constexpr Neutral numbers[] = {
      {"mirostat", 0, 0, 0},
      {"mirostat_mode", 0, 0, 0},
      {"xtc_probability", -unbounded, 0, 0},
      {"typical_p", 1, unbounded, 1},
      {"tfs_z", 1, unbounded, 1},
      {"top_a", 0, 0, 0},
      {"top_n_sigma", -unbounded, 0, -1},
      {"dynatemp_range", -unbounded, 0, 0},
      {"adaptive_target", -unbounded, -std::numeric_limits<double>::min(), -1},
      {"min_keep", 0, 1, 0},
      {"min_tokens", 0, 0, 0},
      {"n_indent", 0, 0, 0},
      {"min_new_tokens", 0, 0, 0},
      {"no_repeat_ngram_size", 0, 0, 0},
      {"smoothing_factor", 0, 0, 0},
      {"t_max_predict_ms", -unbounded, 0, -1},
  };
  for (const auto& [key, least, most, usual] : numbers) {
    const Field field = body[key];
    if (!field) continue;
    if (!field.json().is_number()) field.expected("a number");
    const double value = field.json().get<double>();
    if (value < least || value > most) field.refuse(std::format("is not supported; leave it out, or send {}", usual));
  }

  constexpr std::pair<std::string_view, std::string_view> others[] = {
      {"echo", "leave it out"},
      {"suffix", "write the model's own infill tokens into the prompt"},
      {"input_prefix", "write the model's own infill tokens into the prompt"},
      {"input_suffix", "write the model's own infill tokens into the prompt"},
      {"image_data", "send text alone"},
      {"audio", "ask for text alone"},
      {"grammar_lazy", "use tools, or a grammar for the whole answer"},
      {"functions", "use tools"},
      {"stop_token_ids", "use stop"},
      {"include_stop_str_in_output", "leave it out"},
      {"bad_words", "use logit_bias"},
      {"allowed_token_ids", "use grammar"},
      {"truncate_prompt_tokens", "shorten the prompt"},
      {"chat_template", "start the server with --chat-template-file"},
      {"use_beam_search", "leave it out"},
      {"guided_json", "use json_schema"},
      {"guided_regex", "use grammar"},
      {"guided_choice", "use grammar"},
      {"guided_grammar", "use grammar"},
      {"structured_outputs", "use json_schema or grammar"},
      {"structural_tag", "use tools or grammar"},
      {"regex", "use grammar"},
      {"ebnf", "use grammar"},
      {"input_extra", "write the text into the prompt"},
      {"documents", "write them into a message, or into chat_template_kwargs"},
      {"prompt_embeds", "send text or tokens"},
      {"prompt_logprobs", "only generated tokens have log-probabilities"},
      {"logprob_token_ids", "use top_logprobs"},
      {"return_token_ids", "use logprobs, whose entries have an id"},
      {"return_tokens_as_token_ids", "use logprobs, whose entries have an id"},
      {"return_prompt_text", "use /apply-template"},
      {"preserved_tokens", "start the server with --special"},
      {"logits_processors", "use logit_bias or grammar"},
      {"repetition_detection", "use dry_multiplier"},
      {"reasoning_control", "leave it out"},
      {"moderation", "leave it out"},
  };
  for (const auto& [key, cure] : others) {
    if (const Field field = body[key]; !field.blank()) field.refuse(std::format("is not supported; {}", cure));
  }
  if (const Field skips = body["skip_special_tokens"]; !skips.flag(true)) {
    skips.refuse("false is not supported; start the server with --special");
  }
  if (const Field adds = body["add_special_tokens"]; body["prompt"] && !adds.flag(true)) {
    adds.refuse("false is not supported; send the prompt as tokens");
  }
  if (const Field prewarm = body["prompt_cache_options"]["prewarm"]; prewarm.flag(false)) {
    prewarm.refuse("is not supported; every prompt is cached, so ask for one token");
  }
  for (const Field& adapter : body["lora"].items()) {
    if (adapter["scale"].json() != 0) adapter.refuse("adapters are not supported; merge it into the model's file");
  }
}

// As in llama-server, a sampler that the list leaves out is off. The place of one that does nothing does not matter.
void read_sampler_order(const Field& field, GenerationOptions& options) {
  if (!field) return;
  SamplerSettings& sampler = options.sampler;
  constexpr std::string_view order = "edkpmt";
  constexpr std::pair<std::string_view, char> names[] = {
      {"penalties", 'e'}, {"dry", 'd'},   {"top_k", 'k'}, {"top-k", 'k'}, {"top_p", 'p'},       {"top-p", 'p'},
      {"nucleus", 'p'},   {"min_p", 'm'}, {"min-p", 'm'}, {"temp", 't'},  {"temperature", 't'}, {"infill", 'i'},
  };
  std::string letters;
  if (field.json().is_string()) {
    letters = field.text();
  } else {
    for (const Field& name : field.items(most_strings)) {
      const auto* found = std::ranges::find(names, name.text(), &std::pair<std::string_view, char>::first);
      if (found != std::end(names)) letters += found->second;
    }
  }
  const auto lacks = [&](char letter) { return letters.find(letter) == std::string::npos; };
  if (!lacks('i')) field.refuse("the infill sampler is not supported; leave it out");
  if (lacks('e')) {
    sampler.repeat_penalty = 1;
    sampler.presence_penalty = sampler.frequency_penalty = 0;
  }
  if (lacks('d')) options.dry.multiplier = 0;
  if (lacks('k')) sampler.top_k = 0;
  if (lacks('p')) sampler.top_p = 1;
  if (lacks('m')) sampler.min_p = 0;
  if (lacks('t')) sampler.temperature = 1;

  const bool penalises = sampler.repeat_penalty != 1 || sampler.presence_penalty != 0 || sampler.frequency_penalty != 0;
  const bool acts[] = {penalises,           options.dry.multiplier != 0, (sampler.top_k > 0),
                       (sampler.top_p < 1), (sampler.min_p > 0),         sampler.temperature != 1};
  size_t next = 0;
  for (const char letter : letters) {
    const size_t place = order.find(letter);
    if (place == std::string_view::npos || !acts[place]) continue;
    if (place < next) field.refuse("the only supported order is penalties, dry, top_k, top_p, min_p, temperature");
    next = place + 1;
  }
}

uint32_t read_seed(const ServedModel& model, const Field& field) {
  if (!field) return model.fixes_seed ? model.defaults.sampler.seed : std::random_device()();
  // OpenAI's seeds have 64 bits. -1 asks for a new one, in either width.
  const uint64_t bits = field.json().is_number_integer() ? field.json().get<uint64_t>() : field.integer(-1);
  if (bits == UINT64_MAX || bits == UINT32_MAX) return std::random_device()();
  return static_cast<uint32_t>(bits + (bits >> 32) * 0x9E3779B9);
}

Token read_token(const ServedModel& model, const Field& field) {
  return field.integer(0, model.tokenizer->size() - 1);
}

// {"15": 1, "word": false}, [[15, 1], ["word", false]], or [{"token": 15, "bias": 1}] as describe_options writes it.
std::vector<Bias> read_biases(const ServedModel& model, const Field& field) {
  std::map<Token, float> sums;
  const auto add = [&](const Field& target, const Field& amount) {
    const float bias = amount.json() == false ? -INFINITY : static_cast<float>(amount.real(-1e30, 1e30));
    if (target.json().is_string()) {
      if (target.text().size() > longest_string) target.refuse(std::format("has a text over {} bytes", longest_string));
      for (const Token token : read_tokens(model, target, {.add_special = false, .parse_special = false})) {
        sums[token] += bias;
      }
    } else {
      sums[read_token(model, target)] += bias;
    }
    if (sums.size() > most_biases) field.refuse(std::format("names more tokens than the limit of {}", most_biases));
  };
  if (field.json().is_object()) {
    if (field.json().size() > most_biases) field.refuse(std::format("has more entries than {}", most_biases));
    for (const auto& [key, amount] : field.json().get_ref<const Json::object_t&>()) {
      int64_t number = 0;
      const auto [end, fault] = std::from_chars(key.data(), key.data() + key.size(), number);
      const Json target = fault == std::errc() && end == key.data() + key.size() ? Json(number) : Json(key);
      add(Field(target, field.name()), Field(amount, field.name()));
    }
  } else {
    for (const Field& entry : field.items(most_biases)) {
      if (entry.json().is_object()) {
        add(entry["token"], entry["bias"]);
      } else {
        if (!entry.json().is_array() || entry.json().size() != 2) entry.expected("a pair of a token and its bias");
        add(entry.item(0), entry.item(1));
      }
    }
  }
  std::vector<Bias> biases;
  biases.reserve(sums.size());
  for (const auto& [token, amount] : sums) biases.push_back({token, amount});
  return biases;
}

void read_dry(const Field& body, DrySettings& dry) {
  body["dry_multiplier"].read(dry.multiplier, 0, 1000);
  float base = 0;
  body["dry_base"].read(base, 0, 1000);
  if (base >= 1) dry.base = base;
  body["dry_allowed_length"].read(dry.allowed_length, 0);
  body["dry_penalty_last_n"].read(dry.window, -1);
  if (const Field breakers = body["dry_sequence_breakers"]) dry.breakers = read_strings(breakers);
}

// `logprobs` is a switch in a chat, and a count in a completion.
int read_alternatives(const Field& body) {
  const Field logprobs = body["logprobs"];
  int count = 0;
  body["n_probs"].read(count, 0, most_alternatives);
  if (count == 0 && logprobs.json().is_number()) return logprobs.integer(0, most_alternatives);
  body["top_logprobs"].read(count, 0, most_alternatives);
  return count > 0 || logprobs.flag(false) ? count : -1;
}

}  // namespace

GenerationOptions read_options(const ServedModel& model, const Field& body) {
  refuse_unsupported(body);
  GenerationOptions options = model.defaults;
  SamplerSettings& sampler = options.sampler;
  body["temperature"].read(sampler.temperature, -1, 1000);
  body["top_k"].read(sampler.top_k, -1);
  body["top_p"].read(sampler.top_p, 0, 1);
  body["min_p"].read(sampler.min_p, 0, 1);
  body.any_of({"repeat_penalty", "repetition_penalty"}).read(sampler.repeat_penalty, 0.001, 1000);
  body["presence_penalty"].read(sampler.presence_penalty, -1000, 1000);
  body["frequency_penalty"].read(sampler.frequency_penalty, -1000, 1000);
  body["repeat_last_n"].read(options.penalty_window, -1);
  sampler.seed = read_seed(model, body["seed"]);
  read_dry(body, options.dry);
  read_sampler_order(body["samplers"], options);
  if (const Field biases = body["logit_bias"]) options.biases = read_biases(model, biases);

  int limit = -1;
  body.any_of({"n_predict", "max_completion_tokens", "max_output_tokens", "max_tokens"}).read(limit, -1);
  if (limit >= 0) options.max_tokens = limit;
  options.ban_end = body["ignore_eos"].flag(options.ban_end);
  std::vector<std::string> stops = read_strings(body["stop"]);
  std::ranges::move(read_strings(body["stop_sequences"]), std::back_inserter(stops));
  if (!stops.empty()) options.stops = std::move(stops);
  options.reuses_cache = body["cache_prompt"].flag(options.reuses_cache);
  options.cache_namespace = body["cache_salt"].text("");

  options.alternatives = read_alternatives(body);
  if (const Field after = body["post_sampling_probs"]; after.flag(false) && options.alternatives >= 0) {
    after.refuse("is not supported; probabilities are the model's own, before any sampler");
  }
  return options;
}

int read_choices(const Field& body) {
  int choices = 1;
  body.any_of({"n_cmpl", "n"}).read(choices, 1, most_choices);
  if (const Field best = body["best_of"]; best && best.integer(1) > choices) {
    best.refuse("is not supported; ask for n choices with logprobs, and pick one");
  }
  return choices;
}

void require_single_choice(const Field& body) {
  if (read_choices(body) > 1) body.any_of({"n_cmpl", "n"}).refuse("must be 1, since this route returns one choice");
}

ContentFormat read_content_format(const Field& body) {
  ContentFormat format;
  const auto claim = [&](const Field& field) {
    if (!format.field.empty()) field.refuse(std::format("cannot be used with {}; send one of them", format.field));
    format.field = field.name();
  };
  const auto take_schema = [&](const Field& schema) {
    claim(schema);
    format.schema = schema.json().is_boolean() ? schema.json() : schema.object();
  };
  if (const Field gbnf = body["grammar"]; !gbnf.text("").empty()) {
    claim(gbnf);
    format.gbnf = gbnf.text();
  }
  if (const Field schema = body["json_schema"]) take_schema(schema);

  // Chat completions, Responses, and Messages in its present and its earlier form.
  for (const Field& wrapper :
       {body["response_format"], body["text"]["format"], body["output_config"]["format"], body["output_format"]}) {
    const std::string_view type = wrapper["type"].word({"text", "json_object", "json_schema"}, "text");
    if (type == "text") continue;
    const Field schema = wrapper["json_schema"] ? wrapper["json_schema"]["schema"] : wrapper["schema"];
    if (schema) {
      take_schema(schema);
    } else if (type == "json_schema") {
      schema.expected("a schema");
    } else if (!format.schema) {
      claim(wrapper);
      format.schema = Json{{"type", "object"}};
    }
  }
  return format;
}

std::vector<std::string> read_strings(const Field& field) {
  if (field && !field.json().is_string() && !field.json().is_array()) field.expected("a string or a list of strings");
  std::vector<std::string> strings;
  for (const Field& each : field.json().is_string() ? std::vector{field} : field.items(most_strings)) {
    if (each.text().size() > longest_string) each.refuse(std::format("is longer than {} bytes", longest_string));
    if (!each.text().empty()) strings.push_back(each.text());
  }
  return strings;
}

std::vector<Token> read_tokens(const ServedModel& model, const Field& field, EncodeOptions options) {
  const Tokenizer& tokenizer = *model.tokenizer;
  size_t bytes = 0;
  const auto encode = [&](std::string_view text) {
    check_bytes(model, bytes += text.size(), field.name());
    return tokenizer.encode(text, options);
  };
  if (field.json().is_string()) return encode(field.text());
  if (!field.json().is_array()) field.expected("a string or a list of tokens");
  std::vector<Token> tokens;
  for (size_t index = 0; index < field.json().size(); ++index) {
    const Json& part = field.json()[index];
    if (part.is_string()) {
      const std::vector<Token> more = encode(part.get_ref<const std::string&>());
      tokens.insert(tokens.end(), more.begin(), more.end());
    } else if (part.is_number_integer() && part.get<uint64_t>() < static_cast<uint64_t>(tokenizer.size())) {
      tokens.push_back(part.get<Token>());  // the usual case makes no name
    } else {
      tokens.push_back(read_token(model, field.item(index)));
    }
    options.add_special = false;
  }
  return tokens;
}

std::vector<std::vector<Token>> read_prompts(const ServedModel& model, const Field& field, size_t most) {
  const Json& value = field.json();
  const bool is_batch = value.is_array() && !value.empty() && std::ranges::none_of(value, &Json::is_number);
  std::vector<std::vector<Token>> prompts;
  for (const Field& each : is_batch ? field.items(most) : std::vector{field}) {
    const bool is_wrapped = each.json().is_object();
    if (is_wrapped && !each["multimodal_data"].blank()) each["multimodal_data"].refuse("only text is supported");
    prompts.push_back(read_tokens(model, is_wrapped ? each["prompt_string"] : each));
    check_length(model, prompts.back(), each.name());
  }
  return prompts;
}

void check_bytes(const ServedModel& model, size_t bytes, const std::string& field) {
  const size_t context = model.engine->get_max_sequence_length();
  const size_t most = std::max(least_prompt_limit, context * bytes_for_position);
  if (bytes <= most) return;
  throw Refusal(400, field,
                std::format("prompt is too long: {} bytes > {} maximum. It exceeds the available context size; "
                            "shorten it, or {}",
                            bytes, most, model.engine->suggest_longer_context("--ctx-size")),
                "exceed_context_size_error", {{"n_ctx", context}});
}

void check_length(const ServedModel& model, const std::vector<Token>& prompt, const std::string& field) {
  if (prompt.empty()) throw Refusal(400, field, "is empty, and this model has no start token to begin from");
  const size_t context = model.engine->get_max_sequence_length();
  if (prompt.size() <= context) return;
  // Agents shorten their history when they see Anthropic's phrase or llama-server's, so both are here.
  throw Refusal(400, field,
                std::format("prompt is too long: {} tokens > {} maximum. It exceeds the available context size; "
                            "shorten it, or {}",
                            prompt.size(), context, model.engine->suggest_longer_context("--ctx-size")),
                "exceed_context_size_error", {{"n_prompt_tokens", prompt.size()}, {"n_ctx", context}});
}

Json describe_options(const GenerationOptions& options) {
  const SamplerSettings& sampler = options.sampler;
  Json biases = Json::array();
  for (const auto& [token, amount] : options.biases) {
    biases.push_back({{"bias", std::isinf(amount) ? Json(false) : Json(amount)}, {"token", token}});
  }
  return {
      {"seed", sampler.seed},
      {"temperature", sampler.temperature},
      {"top_k", sampler.top_k},
      {"top_p", sampler.top_p},
      {"min_p", sampler.min_p},
      {"repeat_last_n", options.penalty_window},
      {"repeat_penalty", sampler.repeat_penalty},
      {"presence_penalty", sampler.presence_penalty},
      {"frequency_penalty", sampler.frequency_penalty},
      {"dry_multiplier", options.dry.multiplier},
      {"dry_base", options.dry.base},
      {"dry_allowed_length", options.dry.allowed_length},
      {"dry_penalty_last_n", options.dry.window},
      {"dry_sequence_breakers", options.dry.breakers},
      {"stop", options.stops},
      {"max_tokens", options.max_tokens},
      {"n_predict", options.max_tokens},
      {"ignore_eos", options.ban_end},
      {"logit_bias", std::move(biases)},
      {"n_probs", std::max(options.alternatives, 0)},
      {"samplers", {"penalties", "dry", "top_k", "top_p", "min_p", "temperature"}},
  };
}

}  // namespace ochre::server
