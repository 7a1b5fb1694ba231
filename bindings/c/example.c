// Streams a chat model's answer: example MODEL QUESTION [FLAGS]
#include <ochre.h>
#include <stdio.h>
#include <stdlib.h>

static void check(const ochre_error* error) {
  if (error == NULL) return;
  fprintf(stderr, "error: %s\n", error->message);
  exit(1);
}

int main(int count, char** words) {
  if (count < 3) {
    fputs("usage: example MODEL QUESTION [FLAGS]\n", stderr);
    return 1;
  }
  const ochre_model* model;
  check(ochre_load(words[1], (const char* const*)words + 3, (size_t)count - 3, &model));

  const ochre_stream* stream;
  check(ochre_chat(model, words[2], "{\"temperature\": 0, \"max_tokens\": 200}", &stream));
  for (;;) {
    const ochre_event* event;
    check(ochre_next(stream, -1, &event));
    if (event == NULL) break;
    if (event->kind == OCHRE_EVENT_TEXT) fwrite(event->text, 1, event->text_bytes, stdout);
    if (event->kind == OCHRE_EVENT_END) printf("\n[%s after %d tokens]\n", event->finish_reason, event->generated_tokens);
    fflush(stdout);
    ochre_free(event);
  }
  ochre_free(stream);
  ochre_free(model);
  return 0;
}
