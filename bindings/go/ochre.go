// Package ochre runs GGUF language models in this process, through libochre.
package ochre

// #cgo pkg-config: ochre
// #include <stdlib.h>
// #include <ochre.h>
import "C"

import (
	"context"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"unsafe"
)

// ErrorKind tells errors apart.
type ErrorKind int

const (
	Invalid     ErrorKind = C.OCHRE_ERROR_INVALID
	TooLong     ErrorKind = C.OCHRE_ERROR_TOO_LONG
	Busy        ErrorKind = C.OCHRE_ERROR_BUSY
	OutOfMemory ErrorKind = C.OCHRE_ERROR_MEMORY
	Failed      ErrorKind = C.OCHRE_ERROR_FAILED
)

// Error names the cause and, if there is one, the cure.
type Error struct {
	Kind    ErrorKind
	Message string
}

func (e *Error) Error() string { return e.Message }

func free[T any](object *T) { C.ochre_free(unsafe.Pointer(object)) }

func check(failure *C.ochre_error) error {
	if failure == nil {
		return nil
	}
	defer free(failure)
	return &Error{ErrorKind(failure.kind), C.GoString(failure.message)}
}

// Device is a GPU or the CPU. An unusable one has a Problem, and no Name.
type Device struct {
	Name, Description, Target, Problem string
	MemoryBytes, FreeBytes             uint64
}

// Devices lists the usable GPUs, the CPU, then the unusable GPUs.
func Devices() ([]Device, error) {
	var first *C.ochre_device
	if err := check(C.ochre_list_devices(&first)); err != nil {
		return nil, err
	}
	defer free(first)
	var devices []Device
	for d := first; d != nil; d = d.next {
		devices = append(devices, Device{C.GoString(d.name), C.GoString(d.description), C.GoString(d.target),
			C.GoString(d.problem), uint64(d.memory_bytes), uint64(d.free_bytes)})
	}
	return devices, nil
}

// Model is a GGUF file in memory. Goroutines may share it, and their answers are then decoded together.
type Model struct {
	Placement         string // devices, and the bytes on each
	Context           int    // positions that all requests share
	MaxSequenceLength int    // tokens in one request
	handle            atomic.Pointer[C.ochre_model]
}

// Load takes the flags of `ochre serve` that concern a model.
func Load(path string, flags ...string) (*Model, error) {
	var words []*C.char
	for _, word := range append([]string{path}, flags...) {
		if strings.ContainsRune(word, 0) {
			return nil, &Error{Invalid, "a path or flag holds a zero byte"}
		}
		text := C.CString(word)
		defer C.free(unsafe.Pointer(text))
		words = append(words, text)
	}
	words = append(words, nil)
	var handle *C.ochre_model
	if err := check(C.ochre_load(words[0], &words[1], C.size_t(len(flags)), &handle)); err != nil {
		return nil, err
	}
	model := &Model{Placement: C.GoString(handle.placement), Context: int(handle.context), MaxSequenceLength: int(handle.max_sequence_length)}
	model.handle.Store(handle)
	return model, nil
}

// Close unloads the model once its answers have ended.
func (m *Model) Close() { free(m.handle.Swap(nil)) }

// Tokenize takes the text of a control token for that token, and adds none.
func (m *Model) Tokenize(text string) ([]int32, error) {
	var tokens *C.ochre_tokens
	bytes := (*C.char)(unsafe.Pointer(unsafe.StringData(text)))
	if err := check(C.ochre_tokenize(m.handle.Load(), bytes, C.size_t(len(text)), C.OCHRE_PARSE_SPECIAL, &tokens)); err != nil {
		return nil, err
	}
	defer free(tokens)
	return slices.Clone(unsafe.Slice((*int32)(tokens.items), tokens.count)), nil
}

// Detokenize spells control tokens out.
func (m *Model) Detokenize(tokens []int32) (string, error) {
	var text *C.ochre_bytes
	if err := check(C.ochre_detokenize(m.handle.Load(), (*C.int32_t)(unsafe.SliceData(tokens)), C.size_t(len(tokens)), &text)); err != nil {
		return "", err
	}
	defer free(text)
	return C.GoStringN(text.items, C.int(text.count)), nil
}

// Request has the fields of an HTTP route.
type Request map[string]any

func (r Request) send(call func(body *C.char) *C.ochre_error) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	body := C.CString(string(data))
	defer C.free(unsafe.Pointer(body))
	return check(call(body))
}

// Embed is /v1/embeddings, and gives one row for each input.
func (m *Model) Embed(request Request) ([][]float32, error) {
	var rows *C.ochre_embeddings
	if err := request.send(func(body *C.char) *C.ochre_error { return C.ochre_embed(m.handle.Load(), nil, body, &rows) }); err != nil {
		return nil, err
	}
	defer free(rows)
	values := slices.Clone(unsafe.Slice((*float32)(rows.values), rows.count*rows.width))
	return slices.Collect(slices.Chunk(values, int(rows.width))), nil
}

// EventKind tells events apart.
type EventKind int

const (
	Text      EventKind = C.OCHRE_EVENT_TEXT
	Reasoning EventKind = C.OCHRE_EVENT_REASONING
	ToolCall  EventKind = C.OCHRE_EVENT_TOOL_CALL
	End       EventKind = C.OCHRE_EVENT_END
)

// Event is one step of an answer. The Text of a ToolCall is its arguments.
type Event struct {
	Kind                                 EventKind
	Choice                               int
	Text, ToolName, CallID, FinishReason string
	PromptTokens, GeneratedTokens        int
}

// Generate is /v1/completions. Leaving the loop, or the end of ctx, cancels the answer.
func (m *Model) Generate(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return follow(ctx, request, func(body *C.char, stream **C.ochre_stream) *C.ochre_error {
		return C.ochre_generate(m.handle.Load(), nil, body, stream)
	})
}

// Chat is /v1/chat/completions, and otherwise like Generate.
func (m *Model) Chat(ctx context.Context, request Request) iter.Seq2[Event, error] {
	return follow(ctx, request, func(body *C.char, stream **C.ochre_stream) *C.ochre_error {
		return C.ochre_chat(m.handle.Load(), nil, body, stream)
	})
}

func follow(ctx context.Context, request Request, start func(*C.char, **C.ochre_stream) *C.ochre_error) iter.Seq2[Event, error] {
	const waitMilliseconds = 50 // between looks at ctx
	return func(yield func(Event, error) bool) {
		var stream *C.ochre_stream
		err := request.send(func(body *C.char) *C.ochre_error { return start(body, &stream) })
		defer C.ochre_free(unsafe.Pointer(stream))
		for ; err == nil; err = ctx.Err() {
			var e *C.ochre_event
			if err = check(C.ochre_next(stream, waitMilliseconds, &e)); err != nil {
				break
			}
			if e == nil {
				return
			}
			event := Event{EventKind(e.kind), int(e.choice), C.GoStringN(e.text, C.int(e.text_bytes)),
				C.GoString(e.tool_name), C.GoString(e.call_id), C.GoString(e.finish_reason),
				int(e.prompt_tokens), int(e.generated_tokens)}
			free(e)
			if event.Kind != C.OCHRE_EVENT_TIMEOUT && !yield(event, nil) {
				return
			}
		}
		yield(Event{}, err)
	}
}
