"""`ochre tokenize` and `ochre inspect`, which describe and load no weights."""

import re


def test_tokenize_lists_pieces_or_ids(output, model):
    assert output("tokenize", "-m", model, "-p", "the") == "   256 -> 'th'\n   101 -> 'e'\n"
    assert output("tokenize", "-m", model, "-p", "", "--ids", "--show-count") == "[]\nTotal number of tokens: 0\n"


def test_tokenize_keeps_every_byte_and_says_so(ochre, output, model, tmp_path):
    (tmp_path / "text").write_bytes(b"a\r\n")
    result = ochre("tokenize", "-m", model, "-f", tmp_path / "text", "--ids")
    assert result.stdout == output("tokenize", "-m", model, "--stdin", "--ids", input="a\r\n") == "[97, 13, 10]\n"
    assert "CRLF" in result.stderr


def test_tokenize_switches(output, error, write_model):
    words = ["tokenize", "-m", write_model({"tokenizer.ggml.add_bos_token": True}), "--ids"]
    assert output(*words, "-p", "<|endoftext|>") == "[300, 300]\n"
    assert output(*words, "-p", "<|endoftext|>", "--no-bos") == "[300]\n"
    assert output(*words, "-p", "<|endoftext|>", "--no-bos", "--no-parse-special") == f"{list(b'<|endoftext|>')}\n"
    assert output(*words, "--no-bos", "-p", r"\t\x41\q\x4\\") == f"{[9, 65, 92, 113, 92, 120, 52, 92]}\n"
    assert output(*words, "--no-bos", "-p", r"\n", "--no-escape") == "[92, 110]\n"
    assert "no text is named" in error(*words)


def test_inspect_describes_the_file(output, model):
    text = output("inspect", model)
    assert text == output("inspect", "-m", model)
    for pattern in (r"^model: +qwen3 1\.34M Q8_0$", r"^layers: +2$", r"^Q8_0 +16 .* 8\.500$", r"\(301 values\)$"):
        assert re.search(pattern, text, re.M)
    assert "blk.1" not in text
    assert re.search(r"^blk\.1\.ffn_down\.weight +Q8_0 +\[512, 256\]", output("inspect", model, "--tensors"), re.M)


def test_both_work_on_a_model_that_cannot_run(output, write_model):
    foreign = write_model(architecture="novel")
    assert re.search(r"^cannot run: .*unknown architecture 'novel'", output("inspect", foreign), re.M)
    assert output("tokenize", "-m", foreign, "-p", "a", "--ids") == "[97]\n"


def test_a_files_text_cannot_command_the_terminal(output, error, write_model):
    model = write_model({"general.name": "a\x1b[2Jb\n"}, architecture="\x1b[2J")
    assert r'general.name = "a\x1b[2Jb\n"' in output("inspect", model)
    assert "\x1b" not in output("inspect", model) + error("run", "-m", model, "-p", "a")
