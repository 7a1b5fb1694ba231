import csv
import io
import json
import re
import shutil
import sqlite3
import statistics

import pytest

LLAMA_BENCH_FIELDS = """
    build_commit build_number cpu_info gpu_info backends model_filename model_type model_size model_n_params n_batch
    n_ubatch n_threads cpu_mask cpu_strict poll type_k type_v n_gpu_layers n_cpu_moe split_mode main_gpu no_kv_offload
    flash_attn devices tensor_split tensor_buft_overrides load_mode embeddings no_op_offload no_host fit_target
    fit_min_ctx n_prompt n_gen n_depth test_time avg_ns stddev_ns avg_ts stddev_ts
"""


@pytest.fixture
def bench(output, model):
    return lambda words: json.loads(output("bench", "-m", model, "-r", 1, "-o", "json", *words.split()))


def test_the_defaults_are_llama_benchs(output, model):
    records = json.loads(output("bench", "-m", model, "-o", "json"))
    assert [(record["test"], len(record["samples_ts"])) for record in records] == [("pp512", 5), ("tg128", 5)]
    fields = [*LLAMA_BENCH_FIELDS.split(), "samples_ns", "samples_ts"]
    assert list(records[0])[: len(fields)] == fields


def test_the_figures_follow_from_the_samples(bench):
    for record in bench("-p 8 -n 4 -pg 5,3 -r 3"):
        rates = [1e9 * (record["n_prompt"] + record["n_gen"]) / time for time in record["samples_ns"]]
        assert record["samples_ts"] == pytest.approx(rates)
        assert record["avg_ts"] == pytest.approx(statistics.mean(rates))
        assert record["stddev_ts"] == pytest.approx(statistics.stdev(rates))
        assert record["avg_ns"] == pytest.approx(statistics.mean(record["samples_ns"]), abs=1)


def test_bandwidth_counts_the_weights_read_and_the_cache(bench):
    prompt, shallow, _, deep = bench("-p 8 -n 3 -d 0,100")
    cache_per_position = 2 * 2 * 2 * 64 * 2  # layers, keys and values, heads, head size, bytes
    embeddings = 301 * 256 * 34 // 32
    assert shallow["bytes_per_token"] == pytest.approx(shallow["model_size"] - embeddings, rel=0.01)
    assert deep["bytes_per_token"] - shallow["bytes_per_token"] == 100 * cache_per_position
    assert deep["avg_gbs"] == pytest.approx(deep["bytes_per_token"] * deep["avg_ts"] / 1e9)
    assert prompt["avg_gbs"] is None


def test_memory_is_reported(bench):
    (record,) = bench("-p 8 -n 0 -dev cpu")
    assert record["gpu_weight_bytes"] == 0 < record["host_cache_bytes"]
    assert record["model_size"] * 0.9 < record["host_weight_bytes"] < record["resident_bytes"]
    assert record["resident_bytes"] <= record["peak_resident_bytes"]


def test_lists_and_ranges_are_crossed(bench):
    records = bench("-p 1-3,10-30+10 -p 64-256*2 -n 0")
    assert [record["n_prompt"] for record in records] == [1, 2, 3, 10, 20, 30, 64, 128, 256]
    records = bench("-p 0 -n 2 -pg 4,2 -d 0,8 -t 1,2 -fa 1 -ctk f16 -mmp 0")
    names = ["tg2", "pp4+tg2", "tg2 @ d8", "pp4+tg2 @ d8"]
    assert [(record["n_threads"], record["test"]) for record in records] == [(t, n) for t in (1, 2) for n in names]


def test_the_model_loads_once_for_each_engine_setting(ochre, model):
    words = ["bench", "-m", model, "-r", 1, "-p", "4,8", "-n", "1,2", "-d", "0,4"]
    assert ochre(*words).stderr.count("on the host") == 1
    assert ochre(*words, "-ub", "2,4").stderr.count("on the host") == 2


def test_markdown_and_a_second_report(ochre, model):
    result = ochre("bench", "-m", model, "-p", 4, "-n", 2, "-t", 1, "-oe", "jsonl", "--log-disable")
    titles, _, *rows, _, footer = result.stdout.splitlines()
    assert " ".join(titles.replace("|", "").split()) == "model size params backend ngl threads test t/s GB/s"
    for row, line in zip(rows, result.stderr.splitlines(), strict=True):
        record = json.loads(line)
        assert f" {record['test']} |" in row and f"{record['avg_ts']:.2f} ± {record['stddev_ts']:.2f}" in row
    assert len(rows) == 2 and re.fullmatch(r"build: \w+ \(\d+\)", footer)


def test_names_stay_text_in_csv_and_markdown(output, write_model, tmp_path):
    name = '=a"b.gguf'
    shutil.copy(write_model({"general.size_label": "1|2\n"}), tmp_path / name)
    words = ["bench", "-m", name, "-p", 4, "-n", 0, "-r", 1]
    (row,) = csv.DictReader(io.StringIO(output(*words, "-o", "csv", cwd=tmp_path)))
    assert list(row)[:40] == LLAMA_BENCH_FIELDS.split()
    assert (row["model_filename"], row["n_prompt"]) == ("'" + name, "4")
    assert r"| qwen3 1\|2\\n Q8_0 " in output(*words, cwd=tmp_path)


def test_control_characters_stay_out_of_every_table(output, write_model, tmp_path):
    name = " @a\r\n\x1b[2J\x9b;=1+1\\');--.gguf"
    shutil.copy(write_model({"general.size_label": "<b>\t\x7f"}), tmp_path / name)
    reports = {
        kind: output("bench", "-m", name, "-p", 4, "-n", 0, "-r", 1, "-o", kind, cwd=tmp_path)
        for kind in ["csv", "sql", "md"]
    }
    assert all(report.replace("\n", "").isprintable() for report in reports.values())
    (row,) = csv.DictReader(reports["csv"].splitlines())
    assert row["model_filename"] == r"' @a\x0d\n\x1b[2J\u009b;'=1+1\');'--.gguf"
    database = sqlite3.connect(":memory:")
    database.executescript(reports["sql"])
    expected_name = r" @a\x0d\n\x1b[2J\u009b;=1+1\x5c');--.gguf"
    assert database.execute("SELECT model_filename FROM llama_bench").fetchall() == [(expected_name,)]
    assert r"\<b\>" in reports["md"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-p 0 -n 0", "nothing to measure"),
        ("-p 8-4", "from 8"),
        ("-p 1-8+0", "from 1"),
        ("-p 0-8*2", "never grows"),
        ("-p 1-9999999", "more than 4096 values"),
        ("-p 1-4000 -d 1-4000", "shorten the lists"),
        ("-pg 4", "two counts"),
        ("-r 0", "from 1"),
        ("-o xml", "md csv json jsonl sql"),
        ("-nkvo 0,1", "not supported"),
        ("-m absent.gguf", "absent.gguf: cannot open"),
    ],
)
def test_mistakes_are_refused_before_anything_runs(ochre, model, words, message):
    result = ochre("bench", "-m", model, *words.split())
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_each_cache_type_takes_its_own_room(bench):
    records = bench("-p 0 -n 2 -d 61 -ctk f16,Q8_0 -ctv f16,q4_0 -dev cpu")
    found = {(record["type_k"], record["type_v"]): record["host_cache_bytes"] for record in records}
    group_bytes = {"f16": 64, "q8_0": 34, "q4_0": 18}
    groups = 2 * 2 * 2 * 64  # layers, heads, groups in a head, positions
    pairs = [(keys, values) for keys in ("f16", "q8_0") for values in ("f16", "q4_0")]
    assert found == {(keys, values): groups * (group_bytes[keys] + group_bytes[values]) for keys, values in pairs}


def test_a_recurrent_model_returns_to_its_depth_and_times_rounds(output, write_model):
    words = ["bench", "-m", write_model(architecture="qwen35"), "-p", 0, "-n", 5, "-d", 70, "--verify-rows", "1,3"]
    records = json.loads(output(*words, "-o", "json"))
    assert [record["test"] for record in records] == ["tg5 @ d70", "tg5 x1 @ d70", "tg5 x3 @ d70"]
    assert [record["bytes_per_token"] is None for record in records] == [False, False, True]


def test_the_instruction_set_can_be_chosen(output, error, model):
    words = ("bench", "-m", model, "-dev", "cpu", "-p", 0, "-n", 1, "-r", 1, "-o", "json", "--cpu-target")
    assert json.loads(output(*words, "Baseline"))[0]["target"] == "baseline"
    assert "baseline" in error(*words, "neon")
