"""Prompts from files and pipes reach the model unchanged, and chat commands do not reach it."""

import re
import subprocess

import pytest

TEXT = r'C:\new\table printf("a\"b\x41") \\'


@pytest.fixture
def echo_command(binary, model):
    """Prints its prompt and generates nothing."""
    return [binary, "run", "-m", model, "-no-cnv", "--display-prompt", "-n", "0"]


@pytest.fixture
def echo_prompt(output, echo_command):
    return lambda *flags, **options: output(*echo_command[1:], *flags, **options).removesuffix("\n")


@pytest.fixture
def prompt_file(tmp_path):
    (tmp_path / "prompt").write_text(TEXT)
    return tmp_path / "prompt"


def test_backslashes_in_files_are_literal(echo_prompt, output, model, prompt_file):
    assert echo_prompt("-f", prompt_file) == echo_prompt("-f", "/dev/stdin", input=TEXT) == TEXT
    assert echo_prompt("-f", prompt_file, "-e") == echo_prompt("-p", TEXT) != TEXT
    chat = ["run", "-m", model, "-p", "a", "-n", 20, "-s", 1, "--ignore-eos"]
    assert (
        output(*chat, "-sysf", prompt_file) == output(*chat, "--no-escape", "-sys", TEXT) != output(*chat, "-sys", TEXT)
    )
    for flags in [["-f", prompt_file], ["--stdin"]]:
        assert output("tokenize", "-m", model, "--ids", *flags, input=TEXT) == f"{list(TEXT.encode())}\n"


def test_piped_text_follows_the_prompt(echo_prompt, echo_command, prompt_file):
    assert echo_prompt("-p", r"Fix\tthis:", input=TEXT + "\r\n") == f"Fix\tthis:\n\n{TEXT}"
    assert echo_prompt("-f", prompt_file, input="more") == f"{TEXT}\n\nmore"
    for flags, expected in [(["-p", "a"], f"a\n\n{TEXT}\n"), (["-f", "/dev/stdin"], f"{TEXT}\n")]:
        with prompt_file.open() as redirected:
            assert subprocess.check_output([*echo_command, *flags], stdin=redirected, text=True) == expected


@pytest.mark.parametrize("redirection", ["<&-", "0>/dev/null", "</dev/null"])
def test_a_closed_or_empty_standard_input_adds_nothing(echo_command, redirection):
    assert subprocess.check_output(["sh", "-c", f'exec "$@" {redirection}', "sh", *echo_command, "-p", "a"]) == b"a\n"


def test_an_idle_inherited_pipe_does_not_block(echo_command):
    with subprocess.Popen([*echo_command, "-p", "a"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert (process.wait(120), process.stdout.read()) == (0, b"a\n")


def test_text_after_the_timeout_is_an_error(echo_command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # The echoed prompt is longer than a pipe's buffer, so the process cannot end before stdout is read.
    command = [*echo_command, "-p", "a" * 8000]
    with subprocess.Popen(command, text=True, pipesize=4096, **pipes) as process:
        assert "was idle" in process.stderr.readline()
        process.stdin.write("late")
        process.stdin.flush()
        assert "arrived after the timeout" in process.communicate()[1] and process.returncode == 1


def test_a_pipeline_waits_for_a_slow_producer(echo_command):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(["sh", "-c", 'cat | "$@"', "sh", *echo_command, "-p", "a"], text=True, **pipes) as process:
        assert "waiting for the piped text" in process.stderr.readline()
        assert process.communicate("slow")[0] == "a\n\nslow\n"


@pytest.fixture
def run_script(ochre, model, tmp_path):
    """Pipes lines into llama-cli."""
    return lambda *lines, flags=("-s", 1): ochre(
        "llama-cli", "-m", model, "-n", 20, "--ignore-eos", *flags, input="\n".join(lines), cwd=tmp_path
    )


def split_answers(result):
    assert result.returncode == 0, result.stderr
    return re.split(r"\n\[ Prompt: .*\]\n", result.stdout)[:-1]


def test_regen_replaces_the_last_answer(run_script):
    first, second = split_answers(run_script("one", "two", "/exit", "three"))
    assert split_answers(run_script("one", "/regen", "two")) == [first, first, second]
    assert len(set(split_answers(run_script("one", "/regen", flags=())))) == 2


@pytest.mark.parametrize(
    ("command", "expected_names"),
    [
        ("/read a.txt ", ["a.txt"]),
        ("/glob *.txt", ["a.txt", "b+.txt"]),
        ("/glob **/[!a]*.txt", ["b+.txt", "d/e/c.txt"]),
        ("/glob d/*/?.txt", ["d/e/c.txt"]),
    ],
)
def test_files_precede_the_next_message(run_script, tmp_path, command, expected_names):
    (tmp_path / "d/e").mkdir(parents=True)
    for name in ["a.txt", "b+.txt", "d/e/c.txt"]:
        (tmp_path / name).write_text(TEXT + "\n")
    message = "".join(f"--- File: {name} ---\n{TEXT}\n" for name in expected_names) + "Why?"
    assert split_answers(run_script(command, "Why?")) == split_answers(run_script(message))


@pytest.mark.parametrize(
    "line", ["/nonsense", "/regen", "/read", "/read absent", "/glob *.none", "/image a", "/clear a"]
)
def test_a_bad_command_is_not_a_message(run_script, line):
    result = run_script("/help", line)
    assert (result.returncode, result.stdout, "/regen" in result.stderr) == (1, "", True)


@pytest.mark.parametrize(("pattern", "cause"), [("[", "invalid [...] class"), ("absent/*", "is not a directory")])
def test_a_bad_pattern_is_explained(run_script, pattern, cause):
    assert cause in run_script(f"/glob {pattern}").stderr
