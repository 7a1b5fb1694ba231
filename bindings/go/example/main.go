// Shows each part of the binding: example MODEL QUESTION [FLAGS]
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"ochre"
)

func must[T any](value T, err error) T {
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	return value
}

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: example MODEL QUESTION [FLAGS]")
		os.Exit(1)
	}
	for _, device := range must(ochre.Devices()) {
		fmt.Printf("device: %s%s\n", device.Name, device.Problem)
	}
	model := must(ochre.Load(os.Args[1], os.Args[3:]...))
	defer model.Close()

	question := os.Args[2]
	tokens := must(model.Tokenize(question))
	fmt.Printf("%d tokens: %s\n", len(tokens), must(model.Detokenize(tokens)))
	row := must(model.Embed(ochre.Request{"input": question}))[0]
	fmt.Printf("%d numbers, from %.4f\n", len(row), row[0])

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	messages := []map[string]string{{"role": "user", "content": question}}
	for event, err := range model.Chat(ctx, ochre.Request{"messages": messages, "temperature": 0, "max_tokens": 200}) {
		switch must(event, err).Kind {
		case ochre.Text:
			fmt.Print(event.Text)
		case ochre.End:
			fmt.Printf("\n[%s after %d tokens]\n", event.FinishReason, event.GeneratedTokens)
		}
	}
}
