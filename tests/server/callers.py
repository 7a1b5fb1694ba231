"""The official clients, set to check every response against their own types, and what their streams add up to."""

import json

import anthropic
import openai

QUESTION = [{"role": "user", "content": "What is the weather?"}]
SETTINGS = {"api_key": "none", "max_retries": 0, "timeout": 300, "_strict_response_validation": True}


def openai_of(server):
    """Making a client is slow, so the server keeps it."""
    if not hasattr(server, "openai"):
        server.openai = openai.OpenAI(base_url=f"{server.url}/v1", http_client=server.client, **SETTINGS)
    return server.openai


def lenient_openai_of(server):
    """For where the client's types do not fit OpenAI's own responses: base64 embeddings, and streamed completions."""
    return openai_of(server).copy(_extra_kwargs={"_strict_response_validation": False})


def anthropic_of(server):
    if not hasattr(server, "anthropic"):
        direct = anthropic.DefaultHttpxClient(trust_env=False, verify=False)
        server.anthropic = anthropic.Anthropic(base_url=server.url, http_client=direct, **SETTINGS)
    return server.anthropic


def answer(server, path, body):
    response = server.post(path, body)
    assert response.status_code == 200, response.text
    return response.json()


def refusal(server, path, body):
    response = server.post(path, body)
    assert response.status_code == 400, response.text
    return response.json()["error"]


def events(server, path, body):
    """The data of a stream's events, each of which must be whole UTF-8, and named by its type if it is named."""
    response = server.post(path, {**body, "stream": True})
    assert (response.status_code, response.headers["content-type"]) == (200, "text/event-stream"), response.text
    *blocks, rest = response.content.split(b"\n\n")
    assert rest == b""
    result = []
    for block in blocks:
        fields = dict(line.split(": ", 1) for line in block.decode().split("\n") if not line.startswith(":"))
        if fields:
            result.append("[DONE]" if fields["data"] == "[DONE]" else json.loads(fields["data"]))
            assert "event" not in fields or fields["event"] == result[-1]["type"]
    return result


def gist(choice):
    message = choice.message
    return {
        "content": message.content or "",
        "reasoning": getattr(message, "reasoning_content", ""),
        "calls": [(call.function.name, call.function.arguments) for call in message.tool_calls or []],
        "finish": choice.finish_reason,
        "logprobs": choice.logprobs and [each.model_dump() for each in choice.logprobs.content],
    }


def chat(server, messages=QUESTION, **fields):
    """A chat completion, which must be the same when the client puts it together from a stream."""
    completions = openai_of(server).chat.completions
    whole = completions.create(model="any", messages=messages, extra_body=fields)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in completions.create(model="any", messages=messages, extra_body=fields, **options):
        state.handle_chunk(chunk)
    streamed = state.current_completion_snapshot
    assert list(map(gist, streamed.choices)) == list(map(gist, whole.choices))
    assert streamed.usage.total_tokens == whole.usage.total_tokens
    return whole


def calls_of(message):
    return [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or []]


def without_ids(items):
    return [item.model_dump(exclude={"id", "call_id"}, exclude_none=True, warnings=False) for item in items]


def message(server, messages=QUESTION, max_tokens=400, **fields):
    """The same for Anthropic's Messages."""
    request = {"model": "any", "messages": messages, "max_tokens": max_tokens, "extra_body": fields}
    whole = anthropic_of(server).messages.create(**request)
    with anthropic_of(server).messages.stream(**request) as stream:
        streamed = stream.get_final_message()
    assert without_ids(streamed.content) == without_ids(whole.content)
    assert (streamed.stop_reason, streamed.stop_sequence) == (whole.stop_reason, whole.stop_sequence)
    assert streamed.usage.output_tokens == whole.usage.output_tokens
    return whole


def response(server, input=QUESTION, **fields):
    """The same for Responses, whose deltas must also add up to their items."""
    responses = openai_of(server).responses
    whole = responses.create(model="any", input=input, extra_body=fields)
    stream = list(responses.create(model="any", input=input, extra_body=fields, stream=True))
    assert [event.sequence_number for event in stream] == list(range(len(stream)))
    assert (stream[0].type, stream[-1].type) == ("response.created", f"response.{whole.status}")
    output = stream[-1].response.output
    assert without_ids(output) == without_ids(whole.output)
    assert [event.item for event in stream if event.type == "response.output_item.done"] == output
    for item in output:
        text = item.content[0].text if hasattr(item, "content") else getattr(item, "arguments", None) or item.input
        assert (
            "".join(each.delta for each in stream if each.type.endswith(".delta") and each.item_id == item.id) == text
        )
    return whole
