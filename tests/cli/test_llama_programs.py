"""ochre under the names of llama.cpp's programs. llama-server's launchers are in server/test_status.py."""

import json
import os
import re
import sqlite3
import subprocess

import pytest
from mock_hub import REPOSITORY, MockHub

NAMES = ["server", "cli", "completion", "run", "bench", "perplexity", "sweep-bench", "speculative-simple"]
SHORT = ["-n", 12, "-s", 1, "--ignore-eos"]
NO_THINKING = ["--reasoning-budget", 0, "--reasoning-format", "none"]
NO_THINKING += ["--chat-template-kwargs", '{"enable_thinking": false}']


@pytest.fixture
def link(binary, tmp_path):
    """Runs the program through a link of the given name. It must succeed."""

    def run(name, *args, input="", env=None):
        if not (tmp_path / name).exists():
            (tmp_path / name).symlink_to(binary)
        options = {"input": input, "env": os.environ | (env or {}), "encoding": "utf-8", "errors": "replace"}
        result = subprocess.run([tmp_path / name, *map(str, args)], capture_output=True, timeout=900, **options)
        assert result.returncode == 0, result.stderr
        return result

    return run


def rows(table):
    titles, _, *lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in re.findall(r"^\|.*", table, re.M))
    return [dict(zip(titles, line, strict=True)) for line in lines]


@pytest.mark.parametrize("name", NAMES)
def test_each_name_is_a_link_and_a_command(link, output, name):
    usage = output(f"llama-{name}", "--help")
    assert link(f"llama-{name}", "-h").stdout == link(f"Llama-{name}.EXE", "--help").stdout == usage
    assert usage.startswith("Usage: ochre ") and usage != output("--help")
    assert link(f"llama-{name}", "--version").stdout == output("--version")


@pytest.mark.parametrize("name", ["bench", "llama-other", "ochre.exe"])
def test_any_other_name_is_ochre(link, output, name):
    assert link(name, "--help").stdout == output("--help")


def test_run_takes_a_name_a_prompt_and_a_pipe(link, output, registry, model):
    registry.publish("library/qwen3:4b", model.read_bytes(), params={"num_predict": 12, "seed": 1})

    def answer(prompt):
        return output("run", "-m", model, "-p", prompt, "--no-escape", "-n", 12, "-s", 1, "--top-k", 0, "--top-p", 1)

    assert link("llama-run", "qwen3:4b", input="hello\n").stdout == answer("hello")
    assert link("llama-run", "qwen3:4b", "a", r"b\n", "--", "-c", input="more").stdout == answer("a b\\n -c\n\nmore")
    result = link("llama-run", "-n", 0, "--context-size", 128, "--jinja", "ollama://qwen3:4b", "hello")
    assert (result.stdout, "context 128\n" in result.stderr) == (answer("hello"), True)  # -n counts layers


def test_run_takes_files_namespaces_and_repositories(link, registry, model, tmp_path):
    registry.publish("someone/tiny:latest", model.read_bytes())
    hub = MockHub()
    hub.files = {"a-Q8_0.gguf": b"not this one", "b.gguf": model.read_bytes()}
    env = {"LLAMA_ARG_N_PREDICT": "8", "MODEL_ENDPOINT": hub.url, "LLAMA_CACHE": str(tmp_path / "hub")}
    try:
        names = [model, f"file://{model}", "someone/tiny", f"hf://{REPOSITORY}/b.gguf"]
        assert len({link("llama-run", "--temp", 0, name, "hello", env=env).stdout for name in names}) == 1
    finally:
        hub.stop()


def test_cli_always_chats_and_prints_its_speeds(link, output, model, write_model):
    expected = re.escape(output("run", "-m", model, "-p", "a", *SHORT))
    result = link("llama-cli", "-m", model, "-p", "a", "-no-cnv", *SHORT)
    assert re.fullmatch(expected + r"\n\[ Prompt: \d+\.\d t/s \| Generation: \d+\.\d t/s \]\n", result.stdout)
    assert "-no-cnv: has no effect: llama-cli always chats\n" in result.stderr

    bare = ["-m", write_model(), "-p", "a", *SHORT]
    assert link("llama-cli", *bare, "--no-show-timings").stdout == output("run", *bare, "--chat-template", "chatml")


def test_completion_echoes_a_raw_prompt(link, output, model):
    flags = ["-m", model, "-p", "Once", *SHORT]
    raw = output("run", *flags, "-no-cnv")
    assert link("llama-completion", *flags, "-no-cnv").stdout == "Once" + raw
    assert link("llama-completion", *flags, "-no-cnv", "--no-display-prompt").stdout == raw
    assert link("llama-completion", *flags).stdout == output("run", *flags) != raw


@pytest.mark.parametrize("sampling", [[0.7, "--top-p", 0.95], [0.5, "--top-p", 0.85, *NO_THINKING]], ids=["27B", "8B"])
def test_the_bonsai_demos_chat(link, output, model, sampling):
    flags = ["-m", model, "--temp", *sampling, "--top-k", 20, "--min-p", 0, "-p", "Your prompt", *SHORT]
    result = link("llama-cli", *["-ngl", "99", "-fa", "on", "-c", "8192", "--log-disable"], *flags)
    assert (result.stdout.startswith(output("run", *flags)), result.stderr) == (True, "")


@pytest.mark.parametrize("flags", ["-ngl 99 -v", "-ngl 99 -p 512 -n 128 -r 3", "-ngl 9999 -fa 1 -r 2"])
def test_bench(link, model, flags):
    result = link("llama-bench", "-m", model, *flags.split())
    assert [row["test"] for row in rows(result.stdout)] == ["pp512", "tg128"]
    assert re.search(r"\n\nbuild: \w+ \(\d+\)\n$", result.stdout)


def test_bench_never_labels_flash_attention_as_off(link, model):
    flags = ["-m", model, "-p", 0, "-n", 4, "-r", 1, "-fa", "0,1"]
    result = link("llama-bench", *flags, "-oe", "jsonl")
    assert [row["fa"] for row in rows(result.stdout)] == ["1"]
    assert result.stderr.startswith("-fa 0,1: has no effect: flash attention is always on\n")
    assert json.loads(result.stderr.splitlines()[-1])["flash_attn"] == 1


def test_bench_writes_sql(link, model, tmp_path):
    path = tmp_path / "it's'); DROP TABLE llama_bench; --.gguf"
    path.symlink_to(model)
    database = sqlite3.connect(":memory:")
    database.executescript(link("llama-bench", "-m", path, "-p", 8, "-n", 4, "-r", 1, "-o", "sql").stdout)
    found = database.execute("SELECT model_filename, n_prompt, n_gen, typeof(avg_ts) FROM llama_bench").fetchall()
    assert found == [(str(path), 8, 0, "real"), (str(path), 0, 4, "real")]
    assert database.execute("SELECT * FROM llama_bench").description[-1][0] == "stddev_ts"  # llama-bench's last


@pytest.mark.parametrize("depth", [1024, pytest.param(16896, marks=pytest.mark.full)])
@pytest.mark.parametrize(("more", "notes"), [("", 0), ("-fa", 0), ("-mla 1 -amb 512", 2)])
def test_sweep_bench(link, model, depth, more, notes):
    flags = f"-ctk f16 -ctv f16 -c {depth} -ngl 99 {more} --warmup-batch --threads 1"
    result = link("llama-sweep-bench", "--model", model, *flags.split())
    found = [(row["PP"], row["TG"], int(row["N_KV"])) for row in rows(result.stdout)]
    assert found == [("512", "128", start) for start in range(0, depth, 512)]
    assert result.stderr.count("has no effect") == notes


def test_speculative_simple(link, output, tmp_path):
    path = tmp_path / "mtp.gguf"
    output("synth", "bonsai-27b", "Q8_0", path, "--tiny", "--mtp")
    flags = ["-m", path, "-n", 512, "--temp", 0, "-p", "Write a poem."]
    result = link("llama-speculative-simple", *flags, "--spec-type", "draft-mtp", "--spec-draft-n-max", 2)
    assert result.stdout == "Write a poem." + output("run", *flags, "-no-cnv")
    assert len(re.findall(r"^(en|de)coded +\d+ tokens in +\S+ seconds, speed: +\S+ t/s$", result.stderr, re.M)) == 2
    counts = {name: float(value) for name, value in re.findall(r"^(\w+) += ([\d.]+)", result.stderr, re.M)}
    assert counts["n_draft"] == 2 and counts["n_predict"] <= 512
    assert counts["n_drafted"] >= counts["n_predict"] - counts["n_accept"] - 2 > 0
    assert counts["accept"] == pytest.approx(100 * counts["n_accept"] / counts["n_drafted"], abs=0.001)


def test_perplexity_reads_the_variables(link, ochre, model, text_file):
    env = {"LLAMA_ARG_MODEL": str(model), "LLAMA_ARG_CTX_SIZE": "64", "LLAMA_ARG_FLASH_ATTN": "off"}
    result = link("llama-perplexity", "-f", text_file, "--chunks", 2, "-b", 512, env=env)
    assert result.stdout == ochre("perplexity", "-m", model, "-c", 64, "-f", text_file, "--chunks", 2).stdout != ""
    assert "LLAMA_ARG_FLASH_ATTN=off: has no effect" in result.stderr and "Final estimate: PPL = " in result.stderr
