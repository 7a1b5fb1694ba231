package ochre

import (
	"context"
	"errors"
	"os"
	"testing"
)

func TestAnAnswerEndsWithItsContextOrItsLoop(t *testing.T) {
	path := os.Getenv("OCHRE_TEST_MODEL")
	if path == "" {
		t.Skip("OCHRE_TEST_MODEL names no model")
	}
	model, err := Load(path, "-t", "1", "-np", "1", "-c", "262144", "--rope-freq-base", "1e6")
	if err != nil {
		t.Fatal(err)
	}
	endless := Request{"prompt": "a", "ignore_eos": true}
	for range model.Generate(context.Background(), endless) {
		break
	}

	// This gets the one slot only if the first has given it up.
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	for _, err = range model.Generate(ctx, endless) {
		cancel()
	}
	if !errors.Is(err, context.Canceled) {
		t.Errorf("the last error was %v", err)
	}

	model.Close()
	var failure *Error
	if _, err = model.Tokenize("a"); !errors.As(err, &failure) || failure.Kind != Invalid {
		t.Errorf("a closed model gave %v", err)
	}
}
