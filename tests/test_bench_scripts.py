"""The scripts under bench/, with the real program and a stand-in for the peer."""

import json
import re
import subprocess
import sys

import pytest

# Reports 100 t/s, or 400 with a micro-batch of 16, and one wild sample that a median must ignore.
FAKE_BENCH = """
import itertools, json, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
print(json.dumps([
    {"n_prompt": int(flags["-p"]), "n_gen": int(flags["-n"]), "n_depth": int(depth), "n_ubatch": int(size),
     "samples_ts": [400 if size == "16" else 100] * 4 + [1e9], "flash_attn": int(flags["-fa"]), "flags": flags,
     "build_commit": "abc", "gpu_info": "", "cpu_info": "a processor", "n_threads": int(flags["-t"])}
    for size, depth in itertools.product(flags["-ub"].split(","), flags.get("-d", "0").split(","))]))
"""


@pytest.fixture
def script(root, binary, tmp_path):
    def run(name, *args):
        command = [sys.executable, root / "bench" / name, "--ochre", binary, "--device", "cpu", *args]
        return subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)

    return run


@pytest.fixture
def peer(tmp_path):
    def write(source):
        path = tmp_path / "peer"
        path.write_text(f"#!{sys.executable}\n{source}")
        path.chmod(0o755)
        return path

    return write


def table(text):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if line.startswith("|")][2:]


def test_compare_takes_medians_and_the_peers_best_setting(script, peer, model, text_file, tmp_path):
    flags = ["-p", 32, "-n", 4, "-d", "0,8", "-t", 1, "--peer-ub", "8,16,512", "--records", "all.json"]
    flags += ["--n-cpu-moe", 1, "--peer-flags=-lm none", "--prompt-depths", "0,4"]
    result = script("compare.py", f"{model},{text_file}", "--llama-bench", peer(FAKE_BENCH), *flags)
    assert result.returncode == 0, result.stderr
    rows = table(result.stdout)
    assert [(row[1], row[4], row[5]) for row in rows] == [
        ("pp32", "400.0", "-fa 1 -ub 16"),
        ("pp32 @ d4", "400.0", "-fa 1 -ub 16"),
        ("tg4", "100.0", "-fa 1 -ub 8"),
        ("tg4 @ d8", "100.0", "-fa 1 -ub 8"),
    ]
    records = json.loads((tmp_path / "all.json").read_text())
    for row, record in zip(rows, records["ochre"], strict=True):
        assert row[6] == f"{sorted(record['samples_ts'])[2] / float(row[4]):.2f}"
    assert records["peer"][0]["flags"].items() >= {"-m": str(text_file), "-dev": "none", "-r": "5"}.items()
    assert records["peer"][0]["flags"].items() >= {"-ncmoe": "1", "-lm": "none"}.items()
    assert re.search(r"ochre bench .* -ncmoe 1", result.stderr)


def test_compare_refuses_few_repeats_and_reports_a_failing_peer(script, peer, model):
    assert "at least 5" in script("compare.py", model, "--llama-bench", "x", "-r", 4).stderr
    result = script("compare.py", model, "--llama-bench", peer("exit('no luck')"), "-p", 8)
    assert result.returncode == 1 and "no luck" in result.stderr


def test_the_gate_passes_and_its_control_fails(script, model, text_file):
    result = script("accuracy.py", model, text_file, "-c", 256, "--long-context", 4200)
    assert result.returncode == 0, result.stdout + result.stderr
    verdicts = {row[0]: row[4] for row in table(result.stdout)}
    assert verdicts == {"prefill": "passes", "decode": "passes", "long": "passes", "control": "fails, as it must"}
    assert result.stderr.count("--device reference") == 2


def test_a_control_that_passes_fails_the_gate(script, model, text_file):
    result = script("accuracy.py", model, text_file, "-c", 64, "--cases", "control", "--wrong-base", 10000)
    assert result.returncode == 1 and "does not hold: control" in result.stderr


def test_a_device_that_diverges_fails_unless_the_peer_diverges_too(
    script, peer, model, write_model, text_file, tmp_path
):
    flags = [text_file, "-c", 64, "--cases", "prefill"]
    script("accuracy.py", model, *flags, "--bases-only", "--bases", "ours")
    script("accuracy.py", write_model(seed=2), *flags, "--bases-only", "--bases", "other")
    next((tmp_path / "other").iterdir()).replace(next((tmp_path / "ours").iterdir()))

    result = script("accuracy.py", model, *flags, "--bases", "ours")
    assert result.returncode == 1 and "--device reference" not in result.stderr
    divergence = float(table(result.stdout)[0][1])
    for factor, status in ((1.49, 0), (1.51, 1)):
        program = peer(f"print('Mean    KLD: {divergence / factor:10.6f} ± 0')")
        assert (
            script("accuracy.py", model, *flags, "--bases", "ours", "--llama-perplexity", program).returncode == status
        )


@pytest.mark.parametrize(("flags", "status"), [("", 0), ("--temp 9 -s 1", 1)])
def test_answers_are_compared_with_and_without_guesses(script, write_model, tmp_path, flags, status):
    model = write_model(architecture="qwen35")
    (tmp_path / "text").write_text("One line of plain words, long enough.\nAnd here is a second line of them.\n")
    result = script("same_answers.py", "--prompts", 2, model, "text", "--", f"-md {model} {flags}")
    assert result.returncode == status, result.stderr
    assert f"| {2 - 2 * status} of 2 |" in result.stdout


def test_start_times_the_first_byte_and_needs_an_answer(script, peer, model):
    late = peer("import time; time.sleep(0.2); print('a')")
    (row,) = table(script("start.py", model, "--llama-completion", late, "-r", 1).stdout)
    assert float(row[2]) >= 0.2 and float(row[1]) > 0
    assert "gave no answer" in script("start.py", model, "--llama-completion", peer("pass")).stderr
