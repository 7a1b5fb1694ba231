"""Replays each fuzzer's seeds and past findings. With OCHRE_FUZZ_SECONDS, fuzzes the build of the preset `fuzz`."""

import os
import subprocess

import pytest
from seeds import SUBJECTS, write_seeds


def run_fuzzer(program, subject, *words):
    variables = os.environ | {"FUZZ_SUBJECT": subject, "UBSAN_OPTIONS": "print_stacktrace=1"}
    return subprocess.run([program, *words], env=variables, capture_output=True, errors="replace")


@pytest.mark.parametrize("subject", SUBJECTS)
def test_seeds_and_past_findings_pass(binary, tmp_path, subject):
    seeds = sorted(write_seeds(subject, binary, tmp_path)[0].iterdir())
    result = run_fuzzer(binary.parent / "fuzz_parsers", subject, "-timeout=60", *seeds)
    assert result.returncode == 0, result.stderr[-4000:]
    assert result.stderr.count("Executed ") == len(seeds) > 5


@pytest.mark.skipif("OCHRE_FUZZ_SECONDS" not in os.environ, reason="OCHRE_FUZZ_SECONDS is not set")
@pytest.mark.parametrize("subject", SUBJECTS)
def test_fuzzing_finds_nothing(root, binary, subject):
    folder = root / "build/fuzz" / subject
    corpus, words = write_seeds(subject, binary, folder)
    limits = [f"-max_total_time={os.environ['OCHRE_FUZZ_SECONDS']}", "-timeout=60", "-max_len=30000", "-len_control=0"]
    places = [f"-dict={words}", f"-artifact_prefix={folder}/", corpus]
    result = run_fuzzer(folder.parent / "fuzz_parsers", subject, *limits, *places)
    assert result.returncode == 0, result.stderr[-6000:]
