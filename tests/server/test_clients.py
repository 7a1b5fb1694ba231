"""The official clients on a real model."""

from typing import Literal

import anthropic
import numpy as np
import openai
import pydantic
import pytest
from callers import anthropic_of, calls_of, chat, lenient_openai_of, message, openai_of, response

CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
END_OF_TURN = "2"


class Capital(pydantic.BaseModel):
    city: Literal["Berlin", "Paris", "Rome"]


@pytest.fixture(scope="module")
def server(serve, real_model):
    server = serve(*real_model, "-a", "smol", "-c", 1024, "-t", 2, "--temp", 0)
    yield server
    assert server.stop() == 0


def test_a_chat_goes_on_from_the_cache(server):
    # Whether the model goes on after one sentence is nearly a tie, which instruction sets break differently.
    first = chat(server, CAPITAL, max_tokens=16, logit_bias={END_OF_TURN: 2})
    assert first.choices[0].message.content == "The capital of France is Paris."
    assert (first.model, first.choices[0].finish_reason) == ("smol", "stop")
    messages = [*CAPITAL, first.choices[0].message, {"role": "user", "content": "What is the capital of Italy?"}]
    second = chat(server, messages, max_tokens=8)
    assert "Rome" in second.choices[0].message.content
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_every_protocol_gives_the_same_answer_and_counts(server):
    completion = chat(server, CAPITAL, max_tokens=4)
    reply = message(server, CAPITAL, max_tokens=4)
    result = response(server, CAPITAL, max_output_tokens=4)
    assert completion.choices[0].message.content == reply.content[0].text == result.output_text
    assert (completion.choices[0].finish_reason, reply.stop_reason, result.status) == (
        "length",
        "max_tokens",
        "incomplete",
    )
    assert {
        reply.usage.input_tokens + reply.usage.cache_read_input_tokens,
        result.usage.input_tokens,
        anthropic_of(server).messages.count_tokens(model="smol", messages=CAPITAL).input_tokens,
        openai_of(server).responses.input_tokens.count(model="smol", input=CAPITAL).input_tokens,
    } == {completion.usage.prompt_tokens}


def test_a_completion_stops_at_a_string(server):
    request = {"model": "smol", "prompt": "one, two, three,", "stop": ", si", "max_tokens": 12}
    choice = openai_of(server).completions.create(**request).choices[0]
    assert (choice.text, choice.finish_reason) == (" four, five", "stop")
    lenient = lenient_openai_of(server)
    assert "".join(chunk.choices[0].text for chunk in lenient.completions.create(**request, stream=True)) == choice.text


def test_typed_answers(server):
    request = {"model": "smol", "messages": CAPITAL, "max_tokens": 24}
    parsed = [
        openai_of(server).chat.completions.parse(**request, response_format=Capital).choices[0].message.parsed,
        openai_of(server).responses.parse(model="smol", input=CAPITAL, text_format=Capital).output_parsed,
        anthropic_of(server).messages.parse(**request, output_format=Capital).parsed_output,
    ]
    assert parsed == [Capital(city="Paris")] * 3


def test_a_model_that_knows_no_tools_can_be_made_to_call_one(server):
    tools = [openai.pydantic_function_tool(Capital)]
    choice = chat(server, CAPITAL, tools=tools, tool_choice="required", parallel_tool_calls=False).choices[0]
    assert (calls_of(choice.message), choice.finish_reason) == ([("Capital", {"city": "Paris"})], "tool_calls")


def test_an_answer_that_was_begun_is_continued(server):
    reply = message(server, [*CAPITAL, {"role": "assistant", "content": "The capital of France is"}], max_tokens=1)
    assert reply.content[0].text == " Paris"


def test_like_texts_have_near_embeddings(server):
    texts = ["The cat chased a mouse", "A kitten ran after the rat", "Interest rates rose in March"]
    data = lenient_openai_of(server).embeddings.create(model="smol", input=texts).data
    cat, kitten, rates = (np.array(each.embedding) for each in data)
    assert cat @ kitten > max(cat @ rates, kitten @ rates)


def test_the_model_is_listed(server):
    assert [model.id for model in openai_of(server).models.list()] == ["smol"]


def test_each_client_raises_its_own_error(server):
    request = {"model": "smol", "messages": [{"role": "user", "content": "word " * 2000}], "max_tokens": 1}
    with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
        openai_of(server).chat.completions.create(**request, stream=True)
    assert (caught.value.param, caught.value.type) == ("messages", "exceed_context_size_error")
    with pytest.raises(anthropic.BadRequestError, match=r"prompt is too long: \d+ tokens > 1024 maximum"):
        anthropic_of(server).messages.create(**request)
