#include "cli/variables.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/printable.h"
#include "base/program.h"
#include "cli/flags.h"

namespace ochre::cli {
namespace {

// The variables of all commands. A test compares the list with each command's help.
constexpr std::string_view command_variables =
    "ALIAS ALLOWED_HOSTS API_KEY API_KEY_FILE API_PREFIX BACKEND_SAMPLING BATCH CACHE_IDLE_SLOTS CACHE_PROMPT "
    "CACHE_RAM CACHE_REUSE CACHE_TYPE_K CACHE_TYPE_V CHAT_TEMPLATE CHAT_TEMPLATE_FILE CHAT_TEMPLATE_KWARGS "
    "CONTEXT_SHIFT CONT_BATCHING CORS_ORIGINS CPU_MOE CTX_CHECKPOINTS CTX_SIZE DEFRAG_THOLD DEVICE DIO DRAFT_MAX "
    "EMBEDDINGS ENDPOINT_METRICS ENDPOINT_PROPS ENDPOINT_SLOTS FIT FIT_CTX FIT_TARGET FLASH_ATTN FREQUENCY_PENALTY "
    "HF_FILE HF_REPO HOST IMAGE_MAX_TOKENS IMAGE_MIN_TOKENS JINJA KV_OFFLOAD KV_UNIFIED LOAD_MODE LOG_COLORS "
    "LOG_FILE LOG_PREFIX LOG_TIMESTAMPS LOG_VERBOSITY MAIN_GPU MIN_P MLOCK MMAP MMPROJ MMPROJ_AUTO MMPROJ_OFFLOAD "
    "MODEL MODELS_AUTOLOAD MODELS_DIR MODELS_MAX NO_HOST NUMA N_CPU_MOE N_GPU_LAYERS N_GPU_LAYERS_DRAFT N_PARALLEL "
    "N_PREDICT OFFLINE OVERRIDE_TENSOR PERF POOLING PORT PREFILL_ASSISTANT PRESENCE_PENALTY REASONING "
    "REASONING_EFFORT REPACK REPEAT_PENALTY RERANKING ROPE_FREQ_BASE ROPE_FREQ_SCALE ROPE_SCALE ROPE_SCALING_TYPE "
    "RPC SHOW_TIMINGS SLOT_SAVE_PATH SPEC_DRAFT_MODEL SPEC_DRAFT_N_MAX SPEC_DRAFT_N_MIN SPEC_DRAFT_P_MIN SPEC_TYPE "
    "SPLIT_MODE SSL_CERT_FILE SSL_KEY_FILE STATIC_PATH SWA_FULL TEMPERATURE TENSOR_SPLIT THINK THINK_BUDGET THREADS "
    "THREADS_HTTP TIMEOUT TOP_K TOP_P UBATCH UI UI_CONFIG UI_CONFIG_FILE YARN_ORIG_CTX";

// llama.cpp's variables for logging, placement, speed, and features that need a further flag or request.
constexpr std::string_view ineffective_variables =
    "CACHE_DISK CACHE_DISK_MAX_SIZE CACHE_DISK_MIN_TOKENS CHECKPOINT_MIN_SPACING_NT CORS_CREDENTIALS CORS_HEADERS "
    "CORS_METHODS FIT_ESTIMATE KV_UNIFIED_PER_SLOT KV_UNIFIED_PREEMPT LAZY_MODE LOG_JSONL MEDIA_ALLOW_PRIVATE_URLS "
    "MMPROJ_URL MODELS_MEMORY_MARGIN MOE_CACHE_CPU_SHARE MOE_CACHE_FIT MOE_CACHE_MIB MTMD_BATCH_MAX_TOKENS N_CPU_FFN "
    "REUSE_PORT SPEC_DRAFT_BACKEND_SAMPLING SPEC_DRAFT_CACHE_TYPE_K SPEC_DRAFT_CACHE_TYPE_V SPEC_DRAFT_CPU_MOE "
    "SPEC_DRAFT_HF_REPO SPEC_DRAFT_N_CPU_MOE SPEC_DRAFT_N_UBATCH SPEC_DRAFT_P_SPLIT SPEC_DRAFT_SAMPLING "
    "SSE_PING_INTERVAL TAGS THINK_BUDGET_MESSAGE UI_MCP_PROXY UI_MCP_PROXY_ALLOW_PRIVATE_URLS VIDEO_FFMPEG_DIR "
    "VIDEO_FPS VIDEO_TIMESTAMP_INTERVAL WEBUI";

bool contains_variable(std::string_view list, const std::string& name) {
  return std::ranges::count(split(list, ' '), name) > 0;
}

}  // namespace

std::vector<std::string> check_unhandled_variables(const std::set<std::string>& handled_names) {
  constexpr std::string_view prefix = "LLAMA_ARG_", negation = "NO_";
  std::vector<std::string> notes;
  for (const std::string_view entry : environment()) {
    const std::string_view variable = entry.substr(0, entry.find('='));
    if (!variable.starts_with(prefix) || variable.size() + 1 >= entry.size()) continue;
    const std::string name(variable.substr(prefix.size()));
    if (handled_names.contains(name) || contains_variable(command_variables, name)) continue;
    const std::string positive_name = name.starts_with(negation) ? name.substr(negation.size()) : name;
    if (handled_names.contains(positive_name))
      throw Error("{}: {}{} takes a value and cannot be negated; unset it", variable, prefix, positive_name);
    if (contains_variable(command_variables, positive_name)) continue;
    if (!contains_variable(ineffective_variables, positive_name))
      throw Error("{}: unknown or unsupported variable; unset it, or use one that `--help` names", printable(variable));
    notes.push_back(std::format("{}: has no effect: ochre has no such setting", variable));
  }
  return notes;
}

}  // namespace ochre::cli
