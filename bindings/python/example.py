"""Streams a chat model's answer: python example.py MODEL QUESTION [FLAGS]"""

import sys

import ochre

path, question, *flags = sys.argv[1:]
with ochre.Model(path, *flags) as model:
    for event in model.chat(question, temperature=0, max_tokens=200):
        if isinstance(event, ochre.Text):
            print(event.text, end="", flush=True)
        elif isinstance(event, ochre.End):
            print(f"\n[{event.finish_reason} after {event.generated_tokens} tokens]")
