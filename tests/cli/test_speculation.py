"""Speculation through `ochre run`."""

import re

import pytest


@pytest.fixture
def answer(ochre, model):
    def run(*args):
        # The reward for repeating makes a text that a lookup can guess.
        words = ["-p", "abcabc", "-n", 60, "--ignore-eos", "-s", 1, "--presence-penalty", -100, "--top-k", 2]
        result = ochre("run", "-m", model, "-no-cnv", *words, *args)
        assert result.returncode == 0, result.stderr
        return result

    return run


@pytest.mark.parametrize("backoff", ["--spec-backoff", "--no-spec-backoff"])
@pytest.mark.parametrize("types", ["ngram-simple", "draft-simple", "ngram-simple,draft-simple"])
def test_guesses_change_no_token_and_are_reported(answer, write_model, types, backoff):
    result = answer("--spec-type", types, "-md", write_model(seed=2), backoff)
    assert result.stdout == answer().stdout
    assert ("draft model: " in result.stderr) == ("draft" in types) != ("is not used" in result.stderr)
    report = re.search(r"\[ Drafts: (\d+) of (\d+) accepted \(\S+%\)(.*) \]", result.stderr)
    assert int(report[1]) <= int(report[2])
    assert ("times the plain speed" in report[3]) == (backoff == "--spec-backoff")


def test_the_count_of_guesses_is_obeyed(answer, model):
    assert "Drafts" not in answer("-md", model, "--spec-draft-n-max", 0).stderr
    assert "29 of 29 accepted" in answer("-md", model, "--spec-draft-n-max", 1, "--no-spec-backoff").stderr


def test_mistakes_are_named_before_any_weight_loads(ochre, model, write_model, tmp_path):
    for words, message in [
        (["--spec-type", "draft-simple"], "give -md"),
        (["--spec-type", "draft-other"], "ngram-simple"),
        (["-md", tmp_path / "absent.gguf"], "absent.gguf"),
        (["-md", write_model(vocabulary=2000)], "it has 2000 tokens, not 301"),
    ]:
        result = ochre("run", "-m", model, "-p", "a", *words)
        assert result.returncode == 1 and message in result.stderr and "device" not in result.stderr


@pytest.mark.parametrize(("kind", "note"), [("draft-mtp", "has no effect"), ("ngram-mod", "is taken as ngram-simple")])
def test_a_kind_that_ochre_lacks_gets_a_note(answer, kind, note):
    result = answer("--spec-type", kind, "-md", "sidecar.gguf")
    assert (result.stdout, f"--spec-type {kind}: {note}" in result.stderr) == (answer().stdout, True)
