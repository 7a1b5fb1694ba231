// The C interface of ochre, which runs GGUF language models. docs/library.md is its manual.
//
// - A function that can fail returns an error, or NULL if it succeeded. After an error, its last argument holds NULL.
// - Whatever a function hands out, errors included, is read-only and lives until it is given to ochre_free.
// - The library allocates every struct, and later versions only add fields at the end. `size` is its size in the
//   library that runs, so a program can tell whether a field exists. Kinds of errors and events may be added too.
// - Strings are UTF-8, end with a zero byte, and are never NULL in a struct.
// - Any function may be called from any thread, at the same time as any other.
#ifndef OCHRE_H
#define OCHRE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum {
  OCHRE_ERROR_INVALID = 1,    // an argument, flag, file or request is refused, or the model does not fit
  OCHRE_ERROR_TOO_LONG = 2,   // the prompt exceeds the model's max_sequence_length
  OCHRE_ERROR_BUSY = 3,       // the slots and the queue are full; try again
  OCHRE_ERROR_CANCELLED = 4,  // by ochre_cancel
  OCHRE_ERROR_MEMORY = 5,     // the host's ran out; a loaded model remains usable
  OCHRE_ERROR_FAILED = 6,     // the device or the engine is at fault
};

typedef struct ochre_error {
  size_t size;
  int32_t kind;
  const char* message;  // for the user: the cause and, if there is one, the cure
} ochre_error;

// Such as "0.1.0". It is not to be freed.
const char* ochre_version(void);
// Takes NULL too.
void ochre_free(const void* object);
// Whether notes, such as where a model's weights lie, go to stderr. At first they do.
void ochre_set_logging(int is_on);

typedef struct ochre_device {
  size_t size;
  const struct ochre_device* next;  // NULL in the last
  const char* name;                 // for --device: "ROCm0", "Vulkan0", "CPU". Empty if it is unusable
  const char* description;
  const char* target;     // "gfx1151", "avx2"
  const char* problem;    // why it is unusable; otherwise empty
  uint64_t memory_bytes;  // this and the next are zero for the CPU
  uint64_t free_bytes;
} ochre_device;

// The usable GPUs, the CPU, then the unusable GPUs. Freeing the first frees them all.
const ochre_error* ochre_list_devices(const ochre_device** first);

typedef struct ochre_model {
  size_t size;
  const char* placement;  // devices, and the bytes on each, in words
  uint64_t parameters;
  int32_t context;  // positions, which all answers in progress share
  int32_t slots;    // answers at once
  int32_t vocabulary;
  int32_t embedding_width;
  int32_t can_chat;  // it has a template
  int32_t uses_gpu;
  int32_t max_sequence_length;  // tokens in one request: `context`, capped at the model's trained length
} ochre_model;

// `flags` are those of `ochre serve` that concern a model, such as {"-c", "4096", "--device", "ROCm0"}.
// A model that is freed stays in memory until its streams have ended.
const ochre_error* ochre_load(const char* path, const char* const* flags, size_t flag_count, const ochre_model** model);

typedef struct ochre_tokens {
  size_t size;
  const int32_t* items;
  size_t count;
} ochre_tokens;

typedef struct ochre_bytes {
  size_t size;
  const char* items;  // a zero byte follows them
  size_t count;
} ochre_bytes;

enum {
  OCHRE_ADD_SPECIAL = 1,    // add the start and end tokens that the vocabulary asks for
  OCHRE_PARSE_SPECIAL = 2,  // the text of a control token stands for that token
};

// `options` is a sum of the above.
const ochre_error* ochre_tokenize(const ochre_model* model, const char* text, size_t text_bytes, uint32_t options,
                                  const ochre_tokens** tokens);
// Control tokens are spelled out. The result may begin or end within a character.
const ochre_error* ochre_detokenize(const ochre_model* model, const int32_t* tokens, size_t count,
                                    const ochre_bytes** text);

// In the next three functions, `request` is a JSON object with the fields of the HTTP route, and NULL is an empty one.
// `text` spares a caller the escaping, and may be NULL.

typedef struct ochre_embeddings {
  size_t size;
  const float* values;  // `count` rows of `width`
  size_t count;
  size_t width;
} ochre_embeddings;

// As /v1/embeddings, with the pooling type of the file or of --pooling. `text` is its "input".
const ochre_error* ochre_embed(const ochre_model* model, const char* text, const char* request,
                               const ochre_embeddings** embeddings);

// An answer in progress, which runs on the model's own thread. Freeing it cancels it.
typedef struct ochre_stream ochre_stream;

// As /v1/completions. `text` is its "prompt".
const ochre_error* ochre_generate(const ochre_model* model, const char* text, const char* request,
                                  const ochre_stream** stream);
// As /v1/chat/completions. `text` is added to its "messages", as the user's.
const ochre_error* ochre_chat(const ochre_model* model, const char* text, const char* request,
                              const ochre_stream** stream);

enum {
  OCHRE_EVENT_TIMEOUT = 0,    // nothing has happened yet
  OCHRE_EVENT_TEXT = 1,       // more of the answer, in whole characters
  OCHRE_EVENT_REASONING = 2,  // more of a chat model's reasoning
  OCHRE_EVENT_TOOL_CALL = 3,  // one complete call; the text is its arguments, as JSON. A truncated call gives no event
  OCHRE_EVENT_END = 4,        // the last of its choice
};

typedef struct ochre_event {
  size_t size;
  int32_t kind;
  int32_t choice;  // 0, unless the request has "n" or several prompts
  const char* text;
  size_t text_bytes;          // a model may write a zero byte
  const char* tool_name;      // of a call
  const char* call_id;        // of a call
  const char* finish_reason;  // of an end: "stop", "length" or "tool_calls". The rest is also of an end
  int32_t prompt_tokens;
  int32_t cached_tokens;  // those of the prompt that did not have to be read
  int32_t generated_tokens;
  double prompt_seconds;
  double decode_seconds;
} ochre_event;

// Waits for an event, without a limit if `timeout_ms` is negative. The event is NULL once every choice has ended.
// After an error, each call gives that error again.
const ochre_error* ochre_next(const ochre_stream* stream, int32_t timeout_ms, const ochre_event** event);
// Gives up the stream's slot, and ends any wait in ochre_next with OCHRE_ERROR_CANCELLED. Not for signal handlers.
void ochre_cancel(const ochre_stream* stream);

#ifdef __cplusplus
}
#endif

#endif
