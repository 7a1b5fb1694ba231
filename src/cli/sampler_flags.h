#pragma once

#include "cli/flags.h"
#include "engine/generation.h"
#include "gguf/metadata.h"
#include "hub/located.h"

namespace ochre::cli {

// Also gives `options` a random seed, which -s replaces.
void add_sampler_flags(Flags& flags, GenerationOptions& options);

// The preset's parameters, and then the model's general.sampling.* keys, replace the defaults that the user left alone.
void apply_model_defaults(Flags& flags, const gguf::Metadata& metadata, const hub::Preset& preset,
                          GenerationOptions& options);

}  // namespace ochre::cli
