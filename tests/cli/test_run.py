"""`ochre run` without a terminal. The tiny models have random weights, so tests compare runs with one another."""

import os
import re
import urllib.request

import pytest


@pytest.fixture
def answer(output, model):
    def run(*args, model=model, **options):
        return output("run", "-m", model, "-n", 24, "--ignore-eos", "-s", 1, *args, **options)

    return run


def test_only_the_answer_goes_to_stdout(ochre, model):
    words = ["run", "-m", model, "-p", "Hello", "-n", 8, "--ignore-eos", "-s", 1, "--device", "cpu"]
    result = ochre(*words)
    start, speeds, use = result.stderr.splitlines()
    assert re.fullmatch(
        r"device CPU .*, target \S+: 0 B on the GPU, .* on the host, 0 of 3 layers on the GPU, context 8192", start
    )
    assert re.fullmatch(r"\[ Prompt: \S+ t/s \| Generation: \S+ t/s \] 21 tokens read, 0 reused, 8 generated", speeds)
    assert use == f"[ GPU use: {speeds.split()[6]} t/s | no GPU was used ]"
    assert result.stdout.endswith("\n") and "Hello" not in result.stdout
    quiet = ochre(*words, "--log-disable")
    assert (quiet.stdout, quiet.stderr) == (result.stdout, "")


def test_the_template_frames_the_prompt(answer):
    assert answer("-p", "Hi") == answer("-no-cnv", "-p", "user:Hi;assistant:") != answer("-no-cnv", "-p", "Hi")
    assert answer("-sys", "Be", "-p", "Hi") == answer("-no-cnv", "-p", "system:Be;user:Hi;assistant:")


@pytest.mark.parametrize(
    "words", [["-rea", "off"], ["--reasoning-budget", 0], ["--chat-template-kwargs", '{"enable_thinking": false}']]
)
def test_thinking_can_be_turned_off(answer, words):
    assert answer("-p", "Hi", *words) == answer("-no-cnv", "-p", "user:Hi;assistant:quick:")


def test_a_template_file_replaces_the_models(answer, tmp_path):
    (tmp_path / "t.jinja").write_text("<{{ messages[0].content }}>")
    assert answer("-p", "Hi", "--chat-template-file", tmp_path / "t.jinja") == answer("-no-cnv", "-p", "<Hi>")


def test_a_model_without_a_template_completes_text(ochre, answer, error, write_model):
    plain = write_model()
    assert answer("-p", "Hi", model=plain) == answer("-no-cnv", "-p", "Hi")
    assert "has no chat template" in ochre("run", "-m", plain, "-p", "Hi", "-n", 1).stderr
    for words in (["-cnv"], ["-sys", "Be"]):
        assert f"{plain}: has no chat template" in error("run", "-m", plain, "-p", "Hi", *words)
    assert "no system prompt" in error("run", "-m", plain, "-p", "Hi", "-no-cnv", "-sys", "Be")


@pytest.mark.parametrize("saved", [b"a\nb", b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb"])
def test_files_and_pipes_give_the_same_prompt_however_saved(answer, tmp_path, saved):
    (tmp_path / "prompt").write_bytes(saved)
    assert answer("-f", tmp_path / "prompt") == answer(input=saved.decode()) == answer("-p", "a\nb")


def test_escapes_expand_in_flags_but_not_in_a_pipe(answer):
    assert answer("-p", r"a\n\x41") == answer("-p", "a\nA") != answer("--no-escape", "-p", r"a\n\x41")
    assert answer(input=r"a\n\x41") == answer("--no-escape", "-p", r"a\n\x41")


def test_the_seed_decides_the_answer(answer):
    assert answer("-p", "a", "-s", 7) == answer("-p", "a", "-s", 7) != answer("-p", "a", "-s", 8)
    assert answer("-p", "a", "-s", -1) != answer("-p", "a", "-s", -1)


@pytest.mark.parametrize("words", ["--top-k 1", "--top-p 0", "--min-p 1"])
def test_each_filter_can_leave_only_the_likeliest_token(answer, words):
    assert answer("-p", "a", *words.split()) == answer("-p", "a", "--temp", 0) != answer("-p", "a")


@pytest.mark.parametrize("words", ["--repeat-penalty 3", "--presence-penalty 3", "--frequency-penalty 3"])
def test_penalties_apply_within_their_window(answer, words):
    greedy = ["-p", "a", "--temp", 0, "-n", 100]
    assert answer(*greedy, *words.split()) != answer(*greedy) == answer(*greedy, *words.split(), "--repeat-last-n", 0)


def test_dry_breaks_repetitions_within_its_window(answer):
    looping = ["-p", "a", "--temp", 0, "-n", 60, "--presence-penalty", -100]
    dry = [*looping, "--dry-multiplier", 50]
    assert answer(*dry) != answer(*looping) == answer(*dry, "--dry-penalty-last-n", 0)
    assert answer(*dry, "--dry-allowed-length", 100) == answer(*looping)


def test_the_files_sampler_settings_yield_to_flags(answer, error, write_model):
    raw = ["-no-cnv", "-p", "a"]
    tuned = write_model({"general.sampling.temp": 0.3, "general.sampling.top_k": 5})
    assert answer(*raw, model=tuned) == answer(*raw, "--temp", 0.3, "--top-k", 5) != answer(*raw)
    assert answer(*raw, "--temp", 0.8, "--top-k", 40, model=tuned) == answer(*raw)
    broken = write_model({"general.sampling.top_p": 7.0})
    assert f"{broken}: general.sampling.top_p: expected" in error("run", "-m", broken, *raw)


def test_batches_and_threads_change_nothing(answer):
    words = ["-p", "words " * 30]
    assert answer(*words) == answer(*words, "-ub", 7, "-t", 1) == answer(*words, "-t", 3, "--no-graphs")


def test_an_answer_ends_when_the_context_is_full(ochre, model):
    result = ochre("run", "-m", model, "-no-cnv", "-p", "abcd", "-c", 20, "--ignore-eos")
    assert result.returncode == 0
    assert "context of 20 tokens is full" in result.stderr and " 17 generated" in result.stderr


def test_a_rotation_base_changes_the_answer(answer):
    words = ["-p", "words " * 30]
    assert answer(*words) == answer(*words, "--rope-freq-base", 10000) != answer(*words, "--rope-freq-base", 10)


@pytest.mark.full
def test_the_first_example(output, root):
    repository, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "What is the capital of France?"
    assert f'./ochre run -hf {repository} -p "{question}"' in (root / "README.md").read_text()
    endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
    try:
        urllib.request.urlopen(f"{endpoint}/{repository}/resolve/main/config.json", timeout=30).close()
    except OSError as fault:
        pytest.skip(f"no network: {fault}")
    assert "Paris" in output("run", "-hf", repository, "-p", question, env={"LLAMA_ARG_TOP_K": 1})
