"""The C interface, through the Python package."""

import gc
import json
import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import machines
import ochre as package
import pytest
from families import CALLS, QWEN, THOUGHT, TOOLS
from ochre import End, Error, ErrorKind, Model, Reasoning, Text, ToolCall
from scripted_model import TURNS, write_script

pytestmark = pytest.mark.usefixtures("library")
GREEDY = {"temperature": 0, "max_tokens": 12, "ignore_eos": True, "cache_prompt": False}
# An answer with no limit would take many minutes. The raised RoPE base lifts the cap at the trained length.
ROOMY = ["-t", 1, "-c", 1 << 18, "--rope-freq-base", 1e6]


@pytest.fixture(scope="module")
def tiny(library, model):
    with Model(model, "-t", 1, "-c", 512, "-np", 4) as loaded:
        yield loaded


def failure(call, *args, **fields):
    with pytest.raises(Error) as caught:
        call(*args, **fields)
    return caught.value.kind, str(caught.value)


def start_python(root, script, **variables):
    environment = os.environ | {"PYTHONPATH": str(root / "bindings/python")} | variables
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, text=True, **pipes)


def test_a_model_describes_itself(tiny, output):
    assert (tiny.context, tiny.slots, tiny.vocabulary, tiny.embedding_width, tiny.can_chat) == (512, 4, 301, 256, True)
    assert tiny.parameters > 301 * 256 and "target" in tiny.placement
    assert f"ochre {package.version()}" in output("--version")


def test_the_devices_are_those_that_the_program_lists(output):
    listing = output("--list-devices")
    devices = package.devices()
    assert "CPU" in [device.name for device in devices]
    assert all((each.problem or f"{each.name}: {each.description}, {each.target}") in listing for each in devices)


def test_an_unusable_card_comes_after_the_cpu_with_its_problem(root, tmp_path):
    script = "import ochre; print([(d.name, d.target, 'unusable' in d.problem) for d in ochre.devices()][1:])"
    machine = machines.build(tmp_path, "no_driver")
    listing, _ = start_python(root, script, **{name: str(value) for name, value in machine.env.items()}).communicate()
    assert listing.startswith("[('', ") and listing.endswith(", True)]\n")


@pytest.mark.full
def test_a_vulkan_device_is_listed_and_answers(root, lavapipe, tmp_path):
    write_script(tmp_path / "a.gguf", "Ochre.", TURNS, ())
    script = f"""
import ochre
device = ochre.devices()[0]
with ochre.Model({str(tmp_path / "a.gguf")!r}, "--device", device.name, "-c", 256, "-np", 1) as model:
    print(device.name, device.memory_bytes > 0, device.name in model.placement, model.chat("a", temperature=0).text())
"""
    process = start_python(root, script, XDG_CACHE_HOME=str(tmp_path), **lavapipe)
    printed, messages = process.communicate()
    assert (printed, process.returncode) == ("Vulkan0 True True Ochre.\n", 0), messages


def test_tokens_are_the_programs_and_spell_the_text_again(tiny, model, output):
    text = "the 色\0 \n"
    tokens = tiny.tokenize(text)
    assert tokens == json.loads(output("tokenize", "-m", model, "--ids", "--stdin", "--no-bos", input=text))
    assert tiny.detokenize(tokens) == text
    assert (tiny.tokenize(""), tiny.detokenize([]), tiny.detokenize(tiny.tokenize("色")[:1])) == ([], "", "\ufffd")
    end = tiny.detokenize([300])
    assert tiny.tokenize(end) == [300] and len(tiny.tokenize(end, parse_special=False)) == len(end)
    for token in (-1, 301):
        assert failure(tiny.detokenize, [token]) == (ErrorKind.INVALID, f"tokens: {token} is not from 0 to 300")


def test_a_chat_is_the_completion_of_its_template_and_what_the_program_answers(tiny, model, output):
    *pieces, end = tiny.chat("the", **GREEDY)
    text = "".join(piece.text for piece in pieces)
    assert (end.finish_reason, end.prompt_tokens, end.cached_tokens, end.generated_tokens) == ("length", 18, 0, 12)
    assert text and text == tiny.generate("user:the;assistant:", **GREEDY).text()
    assert text == tiny.generate(tiny.tokenize("user:the;assistant:"), **GREEDY).text()
    assert text.strip() == output("run", "-m", model, "-p", "the", "--temp", 0, "-n", 12, "--ignore-eos").strip()
    assert list(tiny.chat("the", max_tokens=1))[-1].cached_tokens > 0


def test_reasoning_text_and_calls_are_events_of_their_own(tmp_path):
    write_script(tmp_path / "色 a.gguf", QWEN.thought() + "Wait." + QWEN.calls(CALLS), QWEN.template(), QWEN.controls)
    with Model(tmp_path / "色 a.gguf", "-t", 1, "--temp", 0) as scripted:
        events = list(scripted.chat("Rain?", tools=TOOLS))
    assert "".join(event.text for event in events if isinstance(event, Reasoning)) == THOUGHT
    assert "".join(event.text for event in events if isinstance(event, Text)) == "Wait."
    calls = [event for event in events if isinstance(event, ToolCall)]
    assert [(call.name, json.loads(call.arguments)) for call in calls] == CALLS
    assert len({call.id for call in calls}) == 2 and events[-1].finish_reason == "tool_calls"


def test_a_truncated_call_gives_no_event(tmp_path):
    write_script(tmp_path / "a.gguf", QWEN.thought() + QWEN.calls(CALLS[:1]), QWEN.template(), QWEN.controls)
    with Model(tmp_path / "a.gguf", "-t", 1, "--temp", 0) as scripted:
        *_, call, end = scripted.chat("Rain?", tools=TOOLS)
        first_key = next(iter(json.loads(call.arguments)))
        for limit in [{"stop": [f'"{first_key}"']}, {"max_tokens": end.generated_tokens - 8}]:
            events = list(scripted.chat("Rain?", tools=TOOLS, **limit))
            assert not any(isinstance(event, ToolCall) for event in events) and events[-1].finish_reason == "length"


def test_a_zero_byte_in_an_answer_is_text(tmp_path):
    write_script(tmp_path / "a.gguf", "a\0b色", TURNS, ())
    assert Model(tmp_path / "a.gguf", "-t", 1).chat("Hi", temperature=0).text() == "a\0b色"


def test_choices_and_schemas_are_the_servers(tiny):
    events = list(tiny.chat("a", n=3, json_schema={"enum": ["red", "ochre"]}))
    assert sorted(event.choice for event in events if isinstance(event, End)) == [0, 1, 2]
    for choice in range(3):
        text = "".join(event.text for event in events if isinstance(event, Text) and event.choice == choice)
        assert json.loads(text) in ("red", "ochre")


def test_embeddings_have_a_row_for_each_text(tiny):
    first, second = tiny.embed(["a", "the sea"], cache_prompt=False)
    assert first != second and len(first) == 256 and math.hypot(*second) == pytest.approx(1)
    assert tiny.embed("the sea", cache_prompt=False) == [second]
    (short,) = tiny.embed("a", dimensions=8, cache_prompt=False)
    assert short == pytest.approx([value / math.hypot(*first[:8]) for value in first[:8]], abs=1e-6)


def test_embeddings_use_the_pooling_type_of_the_file_or_the_flag(tiny, write_model):
    prefixes = tiny.embed([[5], [5, 6], [5, 6, 7]], embd_normalize=-1)
    mean = [sum(column) / 3 for column in zip(*prefixes, strict=True)]
    path = write_model({"qwen3.pooling_type": 1})
    assert Model(path, "-t", 1).embed([5, 6, 7], embd_normalize=-1) == [pytest.approx(mean, abs=1e-6)]
    assert Model(path, "-t", 1, "--pooling", "cls").embed([5, 6, 7], embd_normalize=-1) == [prefixes[0]]
    for value, name in [(0, "none"), (4, "rank")]:
        kind, message = failure(Model(write_model({"qwen3.pooling_type": value}), "-t", 1).embed, "a")
        assert kind == ErrorKind.INVALID and f"pooling type '{name}'" in message


def test_a_sequence_is_capped_at_the_trained_length(write_model, capfd):
    loaded = Model(write_model({"qwen3.context_length": 32}), "-t", 1, "-c", 256)
    assert (loaded.context, loaded.max_sequence_length) == (256, 32)
    assert "capped at 32 tokens" in capfd.readouterr().err
    assert failure(loaded.generate, "a" * 33)[0] == failure(loaded.embed, "a" * 33)[0] == ErrorKind.TOO_LONG
    end = list(loaded.generate("a" * 30, ignore_eos=True))[-1]
    assert (end.generated_tokens, end.finish_reason) == (3, "length")


def test_a_prefix_is_reused_only_with_the_same_cache_salt(tiny):
    ends = [list(tiny.generate("a" * 20, max_tokens=1, cache_salt=salt))[-1] for salt in ("x", "y", "x")]
    assert [end.cached_tokens for end in ends] == [0, 0, 19]


def test_threads_that_share_a_model_get_what_each_gets_alone(tiny):
    def answer(number):
        return tiny.generate(f"prompt {number}", **GREEDY | {"temperature": 1, "seed": number}).text()

    alone = [answer(number) for number in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, range(24))) == alone and len(set(alone)) > 12


def test_bad_requests_name_their_fault_and_leave_the_model_working(tiny, write_model):
    assert failure(tiny.generate, "a" * 600)[0] == failure(tiny.embed, "a" * 600)[0] == ErrorKind.TOO_LONG
    for call, text, fields, cause in [
        (tiny.chat, [], {}, "messages"),
        (tiny.chat, "a", {"temperature": "hot"}, "temperature"),
        (tiny.chat, "a", {"logprobs": True}, "logprobs"),
        (tiny.chat, "\ud800", {}, "JSON"),
        (tiny.generate, [999], {}, "999"),
        (tiny.generate, "a", {"grammar": "root ::= ("}, "grammar"),
        (tiny.embed, [], {}, "input"),
        (Model(write_model(), "-t", 1).chat, "a", {}, "--chat-template-file"),
    ]:
        kind, message = failure(call, text, **fields)
        assert kind == ErrorKind.INVALID and cause in message
    assert list(tiny.generate("a", **GREEDY))[-1].generated_tokens == 12


def test_bad_files_and_flags_are_errors_and_never_end_the_process(model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:5000])
    for path in (tmp_path / "none.gguf", tmp_path / "cut.gguf", tmp_path):
        kind, message = failure(Model, path)
        assert kind == ErrorKind.INVALID and str(path) in message
    for flags in ["--help", "--version", "--list-devices", "--port 1", "-hf a/b", "-c", "-c x", "-dev ROCm9", "word"]:
        kind, message = failure(Model, model, *flags.split())
        assert kind == ErrorKind.INVALID and any(word in message for word in flags.split())
    assert "zero byte" in failure(Model, f"{model}\0.txt")[1]


def test_llama_variables_are_not_read_and_logging_can_be_stopped(model, monkeypatch, capfd):
    monkeypatch.setenv("LLAMA_ARG_CTX_SIZE", "128")
    loaded = Model(model, "-t", 1)
    assert loaded.context == 8192 and loaded.placement in capfd.readouterr().err
    package.set_logging(False)
    Model(model, "-t", 1)
    package.set_logging(True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("ending", ["cancel", "close", "drop"])
def test_an_answer_that_is_given_up_frees_its_slot(model, ending):
    with Model(model, *ROOMY, "-np", 1, "--queue", 1) as loaded:
        endless = loaded.generate("a", ignore_eos=True)
        next(endless)
        waiting = loaded.generate("b", **GREEDY)
        assert failure(loaded.generate, "c")[0] == ErrorKind.BUSY
        if ending == "drop":
            del endless
        else:
            getattr(endless, ending)()
            assert failure(next, endless)[0] == (ErrorKind.CANCELLED if ending == "cancel" else ErrorKind.INVALID)
        assert list(waiting)[-1].generated_tokens == 12


def test_another_thread_cancels_a_long_prompt(model):
    with Model(model, *ROOMY) as loaded:
        stream = loaded.generate("a" * 250_000)
        threading.Timer(0.05, stream.cancel).start()
        assert failure(stream.text)[0] == ErrorKind.CANCELLED


def test_a_closed_model_finishes_its_streams_and_then_leaves_no_thread(model):
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    gc.collect()
    before = threads()
    loaded = Model(model, "-t", 2, "--device", "cpu")
    stream = loaded.generate("a", **GREEDY)
    loaded.close()
    assert failure(loaded.tokenize, "a") == (ErrorKind.INVALID, "model: is NULL, or has been freed")
    assert threads() > before and list(stream)[-1].generated_tokens == 12
    assert threads() <= before + 1  # one that was joined may still be listed


def test_ctrl_c_and_exit_do_not_wait_for_an_answer(root, model):
    script = f"""
import ochre
stream = ochre.Model({str(model)!r}, *{ROOMY}).generate("a" * 250_000)
try:
    print(flush=True)
    stream.text()
except KeyboardInterrupt:
    print("interrupted")
"""
    process = start_python(root, "import signal; signal.signal(2, signal.default_int_handler)" + script)
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=120)[0], process.returncode) == ("interrupted\n", 0)
