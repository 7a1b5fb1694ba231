#pragma once

#include <string>

#include "engine/options.h"
#include "gguf/reader.h"

// This process's part in a job that mpirun started. Every rank reads the same flags. Rank 0 then does what the command
// does, and the others only run their layers.
namespace ochre::cli {

// These do nothing outside a job.
void join_job();
void leave_job();
void abort_job();

bool is_in_job();
bool follows_in_job();
// "rank 2: ", or nothing.
std::string place_in_job();

// For rank 0: options that spread the model.
EngineOptions with_job(EngineOptions options);
// For the others: serves one such load. False if the job ends instead.
bool follow_in_job(const gguf::File& file, const EngineOptions& options);

}  // namespace ochre::cli
