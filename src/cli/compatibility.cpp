#include "cli/compatibility.h"

#include <algorithm>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"

namespace ochre::cli {
namespace {

// What becomes of a value that does not describe what ochre does anyway.
enum Otherwise : uint8_t {
  noted,          // the result is the same without it
  refused,        // the result would differ
  changes_speed,  // refused where speed is the result, and noted elsewhere
};

struct Rule {
  std::string_view spec;
  std::string_view accepted;  // values, separated by spaces; a switch is "on" or "off"
  Otherwise otherwise;
  std::string_view reason;
  std::string_view variable;
};

constexpr std::string_view nothing;

constexpr std::string_view loading = "ochre reads weights once, into its own layout";
constexpr std::string_view placing = "-ngl and --n-cpu-moe decide where weights live";
constexpr std::string_view cache_place = "each layer's cache lives with the layer";
constexpr std::string_view scaling = "rotation scaling comes from the model's file";
constexpr std::string_view samplers = "ochre samples with penalties, top-k, top-p, min-p, then temperature";
constexpr std::string_view plain = "ochre prints plain text";
constexpr std::string_view grammars = "a grammar belongs in a request to `ochre serve`";
constexpr std::string_view scheduling = "ochre leaves thread placement to the system";
constexpr std::string_view text_alone = "ochre reads text alone";
constexpr std::string_view one_cache = "all slots share one cache, of -c positions";
constexpr std::string_view reuse = "a prompt reuses the longest start of it that the cache holds";
constexpr std::string_view own_page = "the page keeps its settings in the browser";
constexpr std::string_view by_proxy = "ochre leaves that to a reverse proxy";
constexpr std::string_view own_kernels = "ochre has one way to run each step";
constexpr std::string_view own_log = "the log is plain lines on stderr";
constexpr std::string_view fitting = "ochre leaves 1 GiB of a card free, and `ochre fit` says what fits";
constexpr std::string_view drafting = "ochre times its guesses, and they never change the answer";
constexpr std::string_view no_shift = "an answer ends when the context is full";
constexpr std::string_view no_adapters = "ochre has no adapters, so merge them into the model";

// Spelt alike in llama-bench and the other programs. -mla and -amb are ik_llama.cpp's.
constexpr Rule shared_rules[] = {
    {"-fa --flash-attn [MODE]", "on enabled true 1 auto -1", noted, "flash attention is always on", "FLASH_ATTN"},
    {"-lm --load-mode MODE", "none", noted, loading, "LOAD_MODE"},
    {"-ot --override-tensor PATTERN", nothing, changes_speed, placing, "OVERRIDE_TENSOR"},
    {"-rpc --rpc HOSTS", nothing, refused,
     "ochre spreads a model over hosts with `mpirun -n N ochre ...`, as docs/hosts.md says", "RPC"},
    {"--numa MODE", nothing, changes_speed, scheduling, "NUMA"},
    {"--prio N", "0", noted, scheduling},
    {"--poll N", "50", noted, scheduling},
    {"-C --cpu-mask MASK", "0", changes_speed, scheduling},
    {"--cpu-strict 0|1", "0", changes_speed, scheduling},
    {"-fitt --fit-target MIB", "1024", noted, fitting, "FIT_TARGET"},
    {"-fitc --fit-ctx N", nothing, noted, fitting, "FIT_CTX"},
    {"-mla --mla-use N", nothing, noted, own_kernels},
    {"-amb --attention-max-batch MIB", nothing, noted, own_kernels},
};

constexpr Rule bench_rules[] = {
    {"-mmp --mmap 0|1", "0", noted, loading},
    {"-dio --direct-io 0|1", "0", noted, loading},
    {"--no-host 0|1", "0", noted, loading},
    {"-nopo --no-op-offload 0|1", "0", refused, own_kernels},
    {"-nkvo --no-kv-offload 0|1", "0", refused, cache_place},
    {"-embd --embeddings 0|1", "0", refused, "bench does not time embeddings"},
    {"-fmoe --fused-moe 0|1", "1", noted, own_kernels},
    {"-rtr --run-time-repack 0|1", "1", noted, loading},
};

constexpr Rule engine_rules[] = {
    {"-b --batch-size N", nothing, noted, "results do not depend on batches, and -ub sets their size", "BATCH"},
    {"--mmap / --no-mmap", "off", noted, loading, "MMAP"},
    {"-dio --direct-io / -ndio --no-direct-io", "off", noted, loading, "DIO"},
    {"--repack -rtr --run-time-repack / -nr --no-repack", "on", noted, loading, "REPACK"},
    {"--no-host", "off", noted, loading, "NO_HOST"},
    {"--check-tensors", "off", noted, "ochre checks every tensor's shape, and every answer's logits"},
    {"--mlock", "off", noted, "ochre does not lock memory", "MLOCK"},
    {"--warmup / --no-warmup", "off", noted, "ochre needs no warm-up"},
    {"--perf / --no-perf", "on", noted, "timing costs nothing", "PERF"},
    {"-kvo --kv-offload / -nkvo --no-kv-offload", "on", changes_speed, cache_place, "KV_OFFLOAD"},
    {"--op-offload / --no-op-offload", "on", changes_speed, own_kernels},
    {"-fmoe --fused-moe / -no-fmoe --no-fused-moe", "on", noted, own_kernels},
    {"-no-fa --no-flash-attn", "off", noted, "flash attention is always on"},
    {"-kvu --kv-unified / -no-kvu --no-kv-unified", "on", noted, one_cache, "KV_UNIFIED"},
    {"--swa-full", "off", noted, "checkpoints let a model with a window go back", "SWA_FULL"},
    {"-dt --defrag-thold X", nothing, noted, "a cache of pages does not fragment", "DEFRAG_THOLD"},
    {"--kv-mean-center FILE", nothing, noted, "ochre spreads keys before it quantises them, and needs no bias"},
    {"-tb --threads-batch N", nothing, noted, "-t serves prompts too"},
    {"-Cr --cpu-range RANGE", nothing, changes_speed, scheduling},
    {"--log-colors MODE", "off", noted, own_log, "LOG_COLORS"},
    {"--log-file FILE", nothing, noted, own_log, "LOG_FILE"},
    {"--log-prefix / --no-log-prefix", "off", noted, own_log, "LOG_PREFIX"},
    {"--log-timestamps / --no-log-timestamps", "off", noted, own_log, "LOG_TIMESTAMPS"},
    {"-lv --verbosity --log-verbosity N", nothing, noted, "-v says more, and --log-disable less", "LOG_VERBOSITY"},
    {"--lora FILE", nothing, refused, no_adapters},
    {"--lora-scaled FILE", nothing, refused, no_adapters},
    {"--override-kv KEY=TYPE:VALUE", nothing, refused, "metadata comes from the model's file"},
    {"--rope-scaling TYPE", nothing, refused, scaling, "ROPE_SCALING_TYPE"},
    {"--rope-scale X", nothing, refused, scaling, "ROPE_SCALE"},
    {"--rope-freq-scale X", "0", refused, scaling, "ROPE_FREQ_SCALE"},
    {"--yarn-orig-ctx N", "0", refused, scaling, "YARN_ORIG_CTX"},
};

constexpr Rule one_sequence_rules[] = {
    {"-np --parallel N", "1 -1", changes_speed, "this command runs one sequence", "N_PARALLEL"},
};

constexpr Rule generation_rules[] = {
    {"--jinja / --no-jinja", "on", refused, "chat templates are always Jinja", "JINJA"},
    {"--context-shift / --no-context-shift", "off", refused, no_shift, "CONTEXT_SHIFT"},
    {"--keep N", "0", noted, no_shift},
    {"-cram --cache-ram N", "0", noted, one_cache, "CACHE_RAM"},
    {"-bs --backend-sampling", "on", noted, "sampling is always on the device", "BACKEND_SAMPLING"},
    {"--typical --typical-p X", "1", refused, samplers},
    {"--top-nsigma --top-n-sigma X", "-1", refused, samplers},
    {"--xtc-probability X", "0", refused, samplers},
    {"--dynatemp-range X", "0", refused, samplers},
    {"--mirostat N", "0", refused, samplers},
    {"--samplers LIST", nothing, refused, samplers},
    {"-l --logit-bias BIAS", nothing, refused, samplers},
    {"--grammar TEXT", nothing, refused, grammars},
    {"--grammar-file FILE", nothing, refused, grammars},
    {"-j --json-schema SCHEMA", nothing, refused, grammars},
    {"--spec-draft-n-min N", "0", noted, drafting, "SPEC_DRAFT_N_MIN"},
    {"--spec-draft-p-min --draft-p-min X", "0", noted, drafting, "SPEC_DRAFT_P_MIN"},
    {"--draft --draft-n --draft-max N", nothing, refused, "as in llama.cpp, it is now --spec-draft-n-max", "DRAFT_MAX"},
    {"-mm --mmproj FILE", nothing, noted, text_alone, "MMPROJ"},
    {"--mmproj-auto / --no-mmproj --no-mmproj-auto", "off", noted, text_alone, "MMPROJ_AUTO"},
    {"--mmproj-offload / --no-mmproj-offload", "off", noted, text_alone, "MMPROJ_OFFLOAD"},
    {"--image-min-tokens N", nothing, noted, text_alone, "IMAGE_MIN_TOKENS"},
    {"--image-max-tokens N", nothing, noted, text_alone, "IMAGE_MAX_TOKENS"},
};

constexpr Rule run_rules[] = {
    {"--reasoning-format FORMAT", "none auto", noted, "reasoning stays in the answer", "THINK"},
    {"-co --color [MODE]", "off auto", noted, plain},
    {"--simple-io", "on", noted, plain},
    {"-mli --multiline-input", "off", noted, "a line that ends in a backslash continues"},
    {"--image --audio FILE", nothing, refused, text_alone},
};

constexpr Rule server_rules[] = {
    {"-cb --cont-batching / -nocb --no-cont-batching", "on", noted, "answers always share batches", "CONT_BATCHING"},
    {"--cache-idle-slots / --no-cache-idle-slots", "on", noted, one_cache, "CACHE_IDLE_SLOTS"},
    {"--cache-reuse N", "0", noted, reuse, "CACHE_REUSE"},
    {"-sps --slot-prompt-similarity X", nothing, noted, reuse},
    {"--slot-save-path FOLDER", nothing, noted, "slots can be erased, but not saved", "SLOT_SAVE_PATH"},
    {"--threads-http N", "-1", noted, "each connection has a thread", "THREADS_HTTP"},
    {"--embedding --embeddings", "on", noted, "every model gives embeddings", "EMBEDDINGS"},
    {"--rerank --reranking", "off", refused, "ochre does not rank documents", "RERANKING"},
    {"--props", "off", refused, "the server's settings are fixed at its start", "ENDPOINT_PROPS"},
    {"--models-autoload / --no-models-autoload", "on", refused, "a request loads its model", "MODELS_AUTOLOAD"},
    {"--ui-config --webui-config JSON", nothing, noted, own_page, "UI_CONFIG"},
    {"--ui-config-file --webui-config-file FILE", nothing, noted, own_page, "UI_CONFIG_FILE"},
    {"--path FOLDER", nothing, refused, "ochre serves its own page alone", "STATIC_PATH"},
    {"--api-prefix PREFIX", nothing, refused, by_proxy, "API_PREFIX"},
    {"--ssl-key-file FILE", nothing, refused, by_proxy, "SSL_KEY_FILE"},
    {"--ssl-cert-file FILE", nothing, refused, by_proxy, "SSL_CERT_FILE"},
};

// "1.0" is the value "1".
std::string plain_number(const std::string& text) {
  char* end = nullptr;
  const double value = std::strtod(text.c_str(), &end);
  return !text.empty() && *end == '\0' ? std::format("{}", value) : text;
}

void add_rule(Flags& flags, const Rule& rule, Dialect dialect) {
  const bool measures = dialect == Dialect::bench || dialect == Dialect::sweep;
  const bool refuses = rule.otherwise == refused || (rule.otherwise == changes_speed && measures);
  const auto check = [&flags, &rule, refuses](const std::string& text) {
    if (rule.accepted != nothing && is_one_of(plain_number(text), rule.accepted)) return;
    if (refuses) throw Error("not supported: {}; leave it out", rule.reason);
    flags.note(std::format("has no effect: {}", rule.reason));
  };
  const std::string verdict = !refuses                   ? "No effect"
                              : rule.accepted == nothing ? "Refused"
                                                         : "Only " + split(rule.accepted, ' ')[0];
  std::string help = std::format("{}: {}", verdict, rule.reason);
  if (dialect == Dialect::bench) {
    flags.add(rule.spec, std::move(help), [check](const std::string& list) {
      for (const std::string& text : split(list, ',')) check(text);
    });
  } else if (split(rule.spec, ' ').back().starts_with('-')) {
    flags.add_switch(
        rule.spec, std::move(help), [check](bool on) { check(on ? "on" : "off"); }, std::string(rule.variable));
  } else {
    flags.add(rule.spec, std::move(help), check, std::string(rule.variable));
  }
}

}  // namespace

void add_compatibility_flags(Flags& flags, Dialect dialect) {
  const auto add = [&](std::span<const Rule> rules) {
    for (const Rule& rule : rules) add_rule(flags, rule, dialect);
  };
  flags.section("Other llama.cpp flags");
  add(shared_rules);
  if (dialect == Dialect::bench) return add(bench_rules);
  add(engine_rules);
  if (dialect != Dialect::fit && dialect != Dialect::server) add(one_sequence_rules);
  if (dialect == Dialect::generation || dialect == Dialect::server) add(generation_rules);
  if (dialect == Dialect::generation) add(run_rules);
  if (dialect == Dialect::server) add(server_rules);
}

}  // namespace ochre::cli
