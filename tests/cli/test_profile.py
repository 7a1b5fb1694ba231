import json

import pytest


def profiled(text):
    return [(record, record["profile"]) for record in json.loads(text)]


def test_the_kinds_account_for_every_byte(output, write_model):
    model = write_model(architecture="qwen35moe")
    words = ("bench", "-m", model, "-dev", "cpu", "-p", 8, "-n", 4, "-d", 70, "-r", 1, "--profile", "-o", "json")
    (_, prompt), (record, kinds) = profiled(output(*words))
    assert {"embed", "attend", "delta", "experts", "score"} <= {kind["kind"].split()[0] for kind in kinds}
    assert sum(kind["bytes"] for kind in kinds) == pytest.approx(record["bytes_per_token"], abs=1)
    assert all(kind["seconds"] > 0 and kind["bandwidth"] > 0 for kind in kinds)
    assert all(kind["bytes"] is None for kind in prompt)
    assert kinds[-1]["operations"] == 2 * 256 * 301 and prompt[-1]["operations"] == 0


def test_the_table_follows_the_speeds(output, error, model):
    words = ("bench", "-m", model, "-dev", "cpu", "-p", 8, "-n", 0, "-r", 1, "--profile")
    speeds, title, table, _ = output(*words).split("\n\n")
    shares = [int(line.split("|")[5].strip(" %")) for line in table.splitlines()[2:]]
    assert "pp8" in speeds and title.endswith("pp8:") and sum(shares) == pytest.approx(100, abs=len(shares))
    assert "use md, json or jsonl" in error(*words, "-o", "csv")


def test_a_gpu_times_its_kinds_and_the_hosts_experts(ochre, doubles, write_model, tmp_path):
    model = write_model(architecture="qwen35moe")
    env = {"OCHRE_HIP_LIBRARY": doubles / "libhip_double.so", "XDG_CACHE_HOME": tmp_path}
    words = ("bench", "-m", model, "-dev", "ROCm0", "-ncmoe", 1, "-p", 2, "-n", 1, "-r", 1, "--profile", "-o", "json")
    result = ochre(*words, executable=doubles / "ochre_sanitized", env=env)
    (_, prompt), (record, kinds) = profiled(result.stdout)
    assert [kind["kind"] for kind in prompt] == [kind["kind"] for kind in kinds[:-1]]
    assert sum(kind["bytes"] for kind in kinds) == pytest.approx(record["bytes_per_token"], abs=1)
    assert all(kind["seconds"] > 0 for kind in prompt + kinds)
    (hosted,) = (kind for kind in kinds if kind["kind"].startswith("host experts"))
    assert hosted["bandwidth"] != kinds[-1]["bandwidth"]
