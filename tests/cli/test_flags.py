"""The grammar of the command line, and llama.cpp's spellings."""

import re

import pytest

COMMANDS = ["run", "serve", "fit", "bench", "perplexity", "tokenize", "inspect", "isa-grid", "pull", "convert"]
COMMANDS += ["list", "rm", "completions", "quantize", "llama-cli", "llama-run"]
MANUAL = ["docs/commands.md", "docs/llama-cpp.md", "docs/formats.md"]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(output, command):
    assert command in output("--help")
    assert output(command, "--help").startswith(f"Usage: ochre {command} ")


@pytest.mark.parametrize("command", COMMANDS)
def test_no_spelling_has_two_meanings(output, command):
    lines = re.findall(r"^  ((?:-\S+ ?)+)", output(command, "-h"), re.M)
    names = " ".join(lines).split()
    assert len(names) == len(set(names)) > 2


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_has_every_flag(output, root, command):
    manual = set(re.findall(r"(?<![\w-])-[\w-]+", "".join((root / page).read_text() for page in MANUAL)))
    for line in re.findall(r"^  ((?:-\S+ ?)+)", output(command, "-h"), re.M):
        assert manual & set(line.split()), line


def test_version_and_devices(output):
    assert re.match(r"version: \d+ \(\w+\)\nochre \d+\.\d+\.\d+\ntargets:( \S+)* vulkan cpu\n", output("--version"))
    assert re.search(r"^  CPU: .*\n  reference: ", output("--list-devices"), re.M)


def test_no_command_prints_the_usage_and_fails(ochre):
    result = ochre()
    assert (result.returncode, result.stdout) == (1, "")
    assert "Usage: ochre COMMAND" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("frobnicate", "frobnicate: unknown command"),
        ("run --tem 1", "--tem: unknown flag; see `ochre run --help`"),
        ("run --temp=1", "put a space between"),
        ("run -n", "-n: needs a value"),
        ("run -n 1x", "-n 1x: expected a whole number"),
        ("run -c 99999999999", "expected a whole number"),
        ("run --temp nan", "--temp nan: expected a number"),
        ("run --top-p 1.5", "from 0 to 1"),
        ("run -s 1.5", "expected a whole number"),
        ("run model.gguf a b", "b: unexpected argument"),
        ("run -m a b", "cannot be used with -m"),
        ("run --chat-template vicuna", "one of: chatml, "),
        ("run --draft-max 4", "--spec-draft-n-max"),
        ("bench -m a -sm row", "not supported"),
        ("sweep-bench -m a -nkvo", "not supported"),
        ("run -p hi", "give -m FILE or -hf"),
        ("run -m a -hf b/c", "cannot be used with -m"),
        ("run -p a -f b", "cannot be used with -p"),
        ("run --chat-template-kwargs [1]", "expected a JSON object"),
        ("run --chat-template-kwargs " + "[" * 100, "nests deeper"),
        ("inspect a b", "b: unexpected argument"),
        ("pull", "no model is named"),
        ("convert folder", "a path is missing"),
    ],
)
def test_mistakes_are_named(error, words, message):
    assert message in error(*words.split())


@pytest.mark.parametrize(
    "words",
    [
        "--lora a",
        "--no-jinja",
        "--context-shift",
        "--image a.png",
        "--mirostat 2",
        "--typical 0.9",
        "--grammar x",
        "--rope-scaling yarn",
        "--reasoning-budget 100",
    ],
)
def test_what_cannot_be_honoured_is_refused(error, model, words):
    assert f"{words}: not supported: " in error("run", "-m", model, "-p", "a", *words.split())


def test_what_already_holds_is_accepted_in_silence(ochre, output, model):
    base = ["run", "-m", model, "-p", "a", "-n", 12, "-s", 1]
    extra = "-fa on -fa --jinja --no-mmap -ctk F16 -ctv f16 --typical 1.0 -sm none --no-display-prompt -ngl 99 -st -fa"
    result = ochre(*base, *extra.split())
    assert (result.stdout, "no effect" in result.stderr) == (output(*base), False)


def test_what_has_no_meaning_here_gets_one_line_and_changes_nothing(ochre, output, model):
    base = ["run", "-m", model, "-p", "a", "-n", 12, "-s", 1]
    extra = ["-fa 0", "-b 64", "-sm row", "--mlock", "-nkvo", "-ot exps=CPU", "--mmproj a", "--spec-type draft-dspark"]
    result = ochre(*base, *" ".join(extra).split())
    assert re.findall(r"^(.*): has no effect: .+$", result.stderr, re.M) == extra
    assert result.stdout == output(*base)
    assert ochre(*base, *" ".join(extra).split(), "--log-disable").stderr == ""


def test_underscores_equal_dashes_but_values_stay_text(output, model):
    ids = output("tokenize", "-m", model, "-p", "--a_b", "--ids", "--show_count")
    assert ids == f"{list(b'--a_b')}\nTotal number of tokens: 5\n"


def test_variables_apply_unless_the_flag_is_given(ochre, error, model):
    env = {"LLAMA_ARG_MODEL": model, "LLAMA_ARG_CTX_SIZE": 128, "LLAMA_ARG_N_PREDICT": 2}
    assert "context 128\n" in ochre("run", "-p", "a", env=env).stderr
    assert "context 64\n" in ochre("run", "-p", "a", "-c", 64, env=env).stderr

    lossy = env | {"LLAMA_ARG_CACHE_TYPE_K": "q5_1"}
    assert "LLAMA_ARG_CACHE_TYPE_K=q5_1: " in error("run", "-p", "a", env=lossy)
    assert ochre("run", "-p", "a", "-ctk", "f16", env=lossy).returncode == 0
    assert "LLAMA_ARG_NO_JINJA: not supported" in error("run", "-p", "a", env=env | {"LLAMA_ARG_NO_JINJA": 1})


def test_a_model_on_the_command_line_hides_a_repository_in_the_environment(output, model):
    env = {"LLAMA_ARG_HF_REPO": "owner/name", "LLAMA_ARG_OFFLINE": "on"}
    assert output("tokenize", "-m", model, "-p", "a", "--ids", env=env) == "[97]\n"


@pytest.mark.parametrize("name", ["CTXSIZE", "YARN_BETA_FAST", "NO_CTX_SIZE", "NO_SUCH_SWITCH"])
@pytest.mark.parametrize("command", ["run", "serve", "fit", "perplexity"])
def test_an_unknown_variable_is_refused_without_its_value(error, command, name):
    message = error(command, "-m", "absent.gguf", env={f"LLAMA_ARG_{name}": "secret"})
    assert message.startswith(f"error: LLAMA_ARG_{name}: ") and "secret" not in message


def test_a_variable_without_effect_is_noted_and_an_empty_one_is_unset(ochre, model):
    result = ochre("tokenize", "-m", model, "-p", "a", env={"LLAMA_ARG_TAGS": "a", "LLAMA_ARG_EMPTY": ""})
    assert (result.returncode, result.stderr) == (0, "LLAMA_ARG_TAGS: has no effect: ochre has no such setting\n")


def test_the_variables_of_other_commands_are_ignored(ochre, output, model):
    def list_variables(command):
        return set(re.findall(r"\[(LLAMA_ARG_\w+)\]", output(command, "-h")))

    commands = re.findall(r"^  ([a-z][\w-]*)", output("--help"), re.M)
    for name in set.union(*map(list_variables, commands)) - list_variables("tokenize"):
        result = ochre("tokenize", "-m", model, "-p", "a", env={name: 1})
        assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize(
    "name", ["temperature", "top-p", "min-p", "repeat-penalty", "presence-penalty", "frequency-penalty"]
)
def test_sampler_variables_equal_their_flags(output, model, name):
    words = ["run", "-m", model, "-p", "a", "-n", 60, "-s", 1, "--ignore-eos"]
    env = {"LLAMA_ARG_" + name.upper().replace("-", "_"): 0.6}
    assert output(*words, env=env) == output(*words, f"--{name}", 0.6) != output(*words)
