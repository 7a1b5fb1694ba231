#pragma once

#include "models/source.h"

namespace ochre {

Model describe_llama(Source& source);
Model describe_mistral3(Source& source);
Model describe_qwen2(Source& source);
Model describe_qwen3(Source& source);
// Also qwen35moe and qwen3next.
Model describe_qwen35(Source& source);
Model describe_deepseek2(Source& source);
Model describe_gemma3(Source& source);
Model describe_gemma4(Source& source);
Model describe_gpt_oss(Source& source);

}  // namespace ochre
