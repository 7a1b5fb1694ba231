#include "models/decoder.h"

namespace ochre {

Decoder::Decoder(Source& file, bool scales_embedding)
    : source(file),
      width(file.count("embedding_length")),
      layers(file.count("block_count") - file.count_or_zero("nextn_predict_layers")),
      epsilon(static_cast<float>(file.real("attention.layer_norm_rms_epsilon"))),
      model_{.layers = layers,
             .vocabulary = file.rows("token_embd.weight"),
             .trained_context = file.count("context_length"),
             .plan = {.widths = {width}}} {
  if (layers < 1) source.refuse("has no layers but those for guessing ahead; name the whole model");
  add(Embed{source.matrix("token_embd.weight", width, vocabulary()),
            scales_embedding ? std::sqrt(static_cast<float>(width)) : 1});
}

Norm Decoder::norm(const std::string& name, int length) {
  return {source.vector(path(name) + ".weight", length), epsilon};
}

Project::Part Decoder::part(const std::string& name, int64_t columns, int64_t rows) {
  return {source.matrix(path(name) + ".weight", columns, rows), read_bias(name, rows)};
}

std::vector<float> Decoder::read_bias(const std::string& name, int64_t length) {
  const std::string tensor = path(name) + ".bias";
  return source.has(tensor) ? source.numbers(tensor, length) : std::vector<float>{};
}

BufferId Decoder::buffer(const std::string& role, int length) {
  std::vector<int>& widths = model_.plan.widths;
  const auto [entry, is_new] = buffers_.try_emplace({role, length}, static_cast<BufferId>(widths.size()));
  if (is_new) widths.push_back(length);
  return entry->second;
}

void Decoder::add(Attend attend) {
  attend.key_type = source.overrides().key_type;
  attend.value_type = attend.latent > 0 ? attend.key_type : source.overrides().value_type;
  if ((attend.key_type != CacheType::f16 || attend.value_type != CacheType::f16) &&
      attend.head_size % cache_group != 0) {
    source.refuse("its heads of {} are not whole groups of {}, which a quantised cache needs; use -ctk f16 -ctv f16",
                  attend.head_size, cache_group);
  }
  steps_->emplace_back(std::move(attend));
}

void Decoder::blend(BufferId from, Norm norm, BufferId to, bool adds, float scale) {
  add(Blend{{from}, {to}, model_.plan.widths[from], std::move(norm), adds, scale});
}

Matrix Decoder::table_or(const std::string& name, const Matrix& fallback) {
  return has(name) ? source.matrix(path(name) + ".weight", width, vocabulary()) : fallback;
}

void Decoder::add_layers(const AddLayer& add_layer, float cap) {
  Plan& plan = model_.plan;
  for (int layer = 0; layer < layers; ++layer) {
    if (layer <= first_tied_) plan.cuts.push_back(static_cast<int>(plan.steps.size()));
    prefix_ = std::format("blk.{}.", layer);
    add_layer(layer);
  }
  plan.cuts.resize(layers + 1, static_cast<int>(plan.steps.size()));
  prefix_.clear();
  add(Score{norm("output_norm"), table_or("output", std::get<Embed>(plan.steps.front()).table), cap, hidden_buffer,
            read_bias("output", vocabulary())});
}

void Decoder::add_draft(const AddLayer& add_layer) {
  prefix_ = std::format("blk.{}.", layers);
  if (!source.overrides().loads_draft || !has("nextn.eh_proj")) return;
  const Plan& plan = model_.plan;
  const auto& score = std::get<Score>(plan.steps.back());
  steps_ = &model_.plan.draft_steps;
  const BufferId embedded = buffer("embedded", width);
  const BufferId pair = buffer("pair", 2 * width);
  add(Embed{table_or("nextn.embed_tokens", std::get<Embed>(plan.steps.front()).table), 1, embedded});
  add(Blend{{embedded}, {pair}, width, norm("nextn.enorm")});
  add(Blend{{hidden_buffer}, {pair, width}, width, norm("nextn.hnorm")});
  add(Project{pair, {}, {part("nextn.eh_proj", 2 * width, width)}, Combine::join, hidden_buffer});
  add_layer(layers);
  add(Score{has("nextn.shared_head_norm") ? norm("nextn.shared_head_norm") : score.norm,
            table_or("nextn.shared_head_head", score.matrix)});
}

Model Decoder::finish() {
  model_.has_classifier_head = source.has("cls.output.weight");
  for (const char* name : {"cls.output.weight", "cls.output.bias"}) source.pass_over(name);
  source.pass_over_layers(layers + (model_.plan.draft_steps.empty() ? 0 : 1), source.count("block_count"));
  return std::move(model_);
}

}  // namespace ochre
