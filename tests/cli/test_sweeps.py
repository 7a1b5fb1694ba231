import json
from xml.etree import ElementTree

import pytest

SVG = "{http://www.w3.org/2000/svg}"
PEER_LOG = """\
main: n_kv_max = 1024, n_batch = 2048 | flash_attn = 1
{not json
|    PP |     TG |   N_KV |   T_PP s | S_PP t/s |   T_TG s | S_TG t/s |
|-------|--------|--------|----------|----------|----------|----------|
|   512 |    128 |      0 |    0.512 |  1000.00 |    1.280 |   100.00 |
|   512 |    128 |    512 |    1.024 |   500.00 |    5.120 |    25.00 |
"""


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def curves(path):
    lines = ElementTree.parse(path).iter(f"{SVG}polyline")
    return [[tuple(map(float, point.split(","))) for point in line.get("points").split()] for line in lines]


def labels(path):
    return [text.text for text in ElementTree.parse(path).iter(f"{SVG}text") if text.get("text-anchor") == "start"]


@pytest.mark.parametrize("architecture", ["qwen3", "qwen35", "gemma3"])
def test_a_sweep_visits_each_depth(output, write_model, architecture):
    model = write_model(architecture=architecture)
    rows = records(output("sweep-bench", "-m", model, "-dev", "cpu", "-c", 200, "-ub", 48, "-o", "jsonl"))
    assert [(row["pp"], row["tg"], row["n_kv"]) for row in rows] == [(48, 12, depth) for depth in range(0, 200, 48)]
    for row in rows:
        assert (row["speed_pp"] * row["t_pp"], row["speed_tg"] * row["t_tg"]) == pytest.approx((48, 12))


def test_the_table_has_the_peers_columns_and_can_be_drawn_again(output, model, tmp_path):
    table = output("sweep-bench", "--model", model, "-c", 32, "-ub", 8, "-n", 20, "--plot", tmp_path / "a.svg")
    assert table.splitlines()[:2] == PEER_LOG.splitlines()[2:4]
    (tmp_path / "saved.md").write_text(table)
    assert output("sweep-bench", "--plot", tmp_path / "b.svg", "--overlay", tmp_path / "saved.md") == ""
    for measured, saved in zip(curves(tmp_path / "a.svg"), curves(tmp_path / "b.svg"), strict=True):
        assert len(saved) == 4 and sum(saved, ()) == pytest.approx(sum(measured, ()), abs=0.11)


@pytest.mark.parametrize("text", [PEER_LOG, "\ufeff" + PEER_LOG.replace("\n", "\r\n")])
def test_a_peers_log_is_drawn_to_scale(output, tmp_path, text):
    (tmp_path / "<peer> & co.log").write_text(text)
    (tmp_path / "lines").write_text('{"n_kv": 0, "speed_pp": 0, "speed_tg": 0}\n' * 2)
    overlays = ["--overlay", tmp_path / "<peer> & co.log", "--overlay", tmp_path / "lines"]
    output("sweep-bench", "--plot", tmp_path / "plot.svg", *overlays)
    assert labels(tmp_path / "plot.svg") == ["<peer> & co", "lines", "lines"]
    prompt, [(_, floor)], _, generation, *_ = curves(tmp_path / "plot.svg")
    for (first, second), ratio in [(prompt, 2), (generation, 4)]:
        assert first[0] < second[0] and (floor - first[1]) / (floor - second[1]) == pytest.approx(ratio, rel=0.01)


@pytest.mark.parametrize("architecture", ["qwen3", "qwen35", "gemma3"])
@pytest.mark.parametrize("shared", [False, True])
def test_batches_count_their_tokens(output, write_model, architecture, shared):
    flags = ["-npp", "7,130", "-ntg", 3, "-npl", "1,18", "-o", "jsonl", *(["-pps"] if shared else [])]
    rows = records(output("batched-bench", "-m", write_model(architecture=architecture), "-dev", "cpu", *flags))
    assert [(row["pp"], row["pl"]) for row in rows] == [(7, 1), (7, 18), (130, 1), (130, 18)]
    for row in rows:
        read, generated = row["pp"] * (1 if shared else row["pl"]), 3 * row["pl"]
        assert row["n_kv"] == read + generated == pytest.approx(row["speed"] * row["t"])
        assert (row["speed_pp"] * row["t_pp"], row["speed_tg"] * row["t_tg"]) == pytest.approx((read, generated))


def test_a_batch_past_the_context_is_left_out_aloud(ochre, model, tmp_path):
    result = ochre("batched-bench", "-m", model, "-npp", "4,5", "-ntg", 4, "-c", 32, "--plot", tmp_path / "b.svg")
    assert [line.split("|")[3].strip() for line in result.stdout.splitlines()[2:]] == ["1", "2", "4", "1", "2"]
    assert "left out 4 sequences of 5 and 4 tokens, which need -c 36" in result.stderr
    assert [label.split(", ", 2)[2] for label in labels(tmp_path / "b.svg")] == ["PP 4, TG 4", "PP 5, TG 4"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("sweep-bench --overlay peer", "add --plot"),
        ("sweep-bench --plot peer", "end the name with .svg"),
        ("sweep-bench --plot absent/a.svg", "absent/a.svg"),
        ("batched-bench --plot a.svg --overlay peer", "holds no results of batched-bench"),
        ("batched-bench -npl 0", "-npl"),
        ("batched-bench -c 5", "no test fits"),
    ],
)
def test_mistakes_are_refused_before_measuring(ochre, model, tmp_path, words, message):
    (tmp_path / "peer").write_text(PEER_LOG)
    result = ochre(*words.split(), "-m", model, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["peer"]
