import re
import signal
import struct
import subprocess

import numpy as np
import pytest

CHUNK, CHUNKS, VOCABULARY = 160, 3, 301
SHAPE = ["-c", CHUNK, "--chunks", CHUNKS]
RECORD = np.dtype([("scale", "f4"), ("offset", "f4"), ("codes", "u2", VOCABULARY + 1)])


def read_base(path):
    """Returns the tokens, and the log-probabilities of each scored position."""
    data = path.read_bytes()
    assert struct.unpack_from("8s3i", data) == (b"_logits_", CHUNK, VOCABULARY, CHUNKS)
    tokens = np.frombuffer(data, "i4", CHUNK * CHUNKS, 20).reshape(CHUNKS, CHUNK)
    records = np.frombuffer(data, RECORD, offset=20 + tokens.nbytes)
    codes = records["codes"][:, :VOCABULARY].astype(float)
    return tokens, records["scale"][:, None] * codes + records["offset"][:, None]


def of_true_tokens(tokens, log_probabilities):
    truths = tokens[:, CHUNK // 2 + 1 :].ravel()
    return log_probabilities[np.arange(len(log_probabilities)), truths]


def figure(text, label):
    return float(re.search(rf"{re.escape(label)} *[:=] *(-?[\d.]+)", text)[1])


@pytest.fixture
def write_base(ochre, text_file, tmp_path):
    def write(model, *args, name="base"):
        path = tmp_path / name
        result = ochre("perplexity", "-m", model, "-f", text_file, *SHAPE, "--kl-divergence-base", path, *args)
        assert result.returncode == 0, result.stderr
        return path, result

    return write


@pytest.fixture
def compare(output):
    return lambda model, base, *args: output(
        "perplexity", "-m", model, "--kl-divergence-base", base, "--kl-divergence", *args
    )


def test_the_estimate_follows_from_the_second_half_of_each_chunk(output, model, text_file, write_base):
    base, result = write_base(model)
    tokens, log_probabilities = read_base(base)
    assert output("tokenize", "-m", model, "-f", text_file, "--ids").startswith(str(tokens.ravel().tolist())[:-1])
    assert np.exp(log_probabilities).sum(axis=1) == pytest.approx(1, abs=1e-3)

    losses = -of_true_tokens(tokens, log_probabilities)
    assert len(losses) == CHUNKS * (CHUNK // 2 - 1)
    value, spread = re.search(r"Final estimate: PPL = (\S+) \+/- (\S+)\n", result.stderr).groups()
    assert float(value) == pytest.approx(np.exp(losses.mean()), rel=1e-4)
    assert float(spread) == pytest.approx(float(value) * losses.std(ddof=1) / len(losses) ** 0.5, rel=1e-3)
    assert re.fullmatch(rf"\[1\][\d.]+,\[2\][\d.]+,\[3\]{value},\n", result.stdout)


def test_the_divergence_follows_from_both_models_logits(model, write_model, write_base, compare):
    other = write_model(seed=2)
    base = write_base(model)[0]
    tokens, theirs = read_base(base)
    ours = read_base(write_base(other, name="other")[0])[1]
    kl = (np.exp(theirs) * (theirs - ours)).sum(axis=1)
    our_true, their_true = of_true_tokens(tokens, ours), of_true_tokens(tokens, theirs)
    change = 100 * (np.exp(our_true) - np.exp(their_true))
    expected = {
        "Mean PPL(Q)": np.exp(-our_true.mean()),
        "Mean PPL(base)": np.exp(-their_true.mean()),
        "Mean PPL(Q)/PPL(base)": np.exp((their_true - our_true).mean()),
        "Mean    KLD": kl.mean(),
        "Maximum KLD": kl.max(),
        "95.0%   KLD": np.percentile(kl, 95),
        "Median  KLD": np.median(kl),
        "Mean    Δp": change.mean(),
        "Minimum Δp": change.min(),
        "RMS Δp": np.sqrt((change**2).mean()),
        "Same top p": 100 * (ours.argmax(axis=1) == theirs.argmax(axis=1)).mean(),
    }
    report = compare(other, base)
    assert {label: figure(report, label) for label in expected} == pytest.approx(expected, rel=1e-3, abs=1e-3)
    correlation = 100 * np.corrcoef(our_true, their_true)[0, 1]
    assert figure(report, "Cor(ln(PPL(Q)), ln(PPL(base)))") == pytest.approx(correlation, abs=0.02)


def test_a_model_does_not_diverge_from_itself(model, write_base, compare):
    assert abs(figure(compare(model, write_base(model)[0]), "Mean    KLD")) < 2e-6


def test_batches_and_threads_do_not_change_the_file(model, write_base):
    assert write_base(model)[0].read_bytes() == write_base(model, "-ub", 7, "-t", 3, name="b")[0].read_bytes()


def test_the_start_token_replaces_the_first_of_each_chunk(write_model, write_base, compare):
    for adds in (True, False):
        model = write_model({"tokenizer.ggml.add_bos_token": adds})
        base = write_base(model, name=f"base-{adds}")[0]
        before = compare(model, base)
        data = bytearray(base.read_bytes())
        struct.pack_into("i", data, 20 + 4 * CHUNK, 7)
        base.write_bytes(data)
        assert (compare(model, base) == before) == adds


@pytest.mark.parametrize(("start", "line_end"), [(b"\xef\xbb\xbf", b"\n"), (b"", b"\r\n")])
def test_every_byte_counts_and_windows_ones_get_a_note(ochre, model, text_file, tmp_path, start, line_end):
    (tmp_path / "saved").write_bytes(start + text_file.read_bytes().replace(b"\n", line_end))
    plain, saved = (ochre("perplexity", "-m", model, *SHAPE, "-f", path) for path in (text_file, tmp_path / "saved"))
    assert saved.returncode == 0
    assert plain.stdout != saved.stdout
    assert ["CRLF" in result.stderr for result in (plain, saved)] == [False, True]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is not a file of base logits"),
        (lambda data: b"GGUF" + data[4:], "is not a file of base logits"),
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data[:8] + struct.pack("3i", 2**31 - 1, VOCABULARY, 2**31 - 1) + data[20:], "is truncated"),
        (lambda data: data[:8] + struct.pack("i", -1) + data[12:], "claims 3 chunks of -1 tokens"),
        (lambda data: data[:12] + struct.pack("i", 9) + data[16:], "is for a vocabulary of 9 tokens"),
        (lambda data: data[:20] + struct.pack("i", 999) + data[24:], "holds token 999"),
        (lambda data: data[: -RECORD.itemsize] + b"\xff" * RECORD.itemsize, "record 236 is damaged"),
    ],
)
def test_a_bad_base_is_refused(error, model, write_base, damage, message):
    base = write_base(model)[0]
    base.write_bytes(damage(base.read_bytes()))
    assert f"{base}: {message}" in error("perplexity", "-m", model, "--kl-divergence-base", base, "--kl-divergence")


def test_mistakes_are_named(error, model, text_file, write_base):
    start = ["perplexity", "-m", model]
    assert "give -f FILE" in error(*start)
    assert "add --kl-divergence-base" in error(*start, "--kl-divergence")
    assert re.search(rf"{text_file}: has \d+ tokens, fewer than two", error(*start, "-f", text_file, "-c", 8000))
    assert "is an input" in error(*start, "-f", text_file, "--kl-divergence-base", text_file)
    base = write_base(model)[0]
    assert "chunks of 160 tokens, not 64" in error(*start, "--kl-divergence-base", base, "--kl-divergence", "-c", 64)


def test_ctrl_c_leaves_no_file(binary, model, tmp_path):
    # The running estimates overfill the unread pipe, so the program cannot finish first.
    (tmp_path / "text").write_text("a b c d " * 20_000)
    command = [binary, "perplexity", "-m", model, "-f", "text", "-c", "4", "--kl-divergence-base", "base"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1)
        process.send_signal(signal.SIGINT)
        assert b"error: interrupted" in process.communicate()[1]
    assert [path.name for path in tmp_path.iterdir()] == ["text"]


@pytest.mark.full
def test_base_files_pass_to_and_from_llama_cpp(llama_perplexity, write_model, text_file, write_base, compare, tmp_path):
    model = write_model(format="F32")

    def peer(*args):
        return llama_perplexity("-m", model, *SHAPE, "-ngl", 0, "--kl-divergence-base", *args)

    ours, result = write_base(model, "--device", "reference")
    theirs = tmp_path / "theirs"
    assert figure(peer(theirs, "-f", text_file), "PPL") == pytest.approx(figure(result.stderr, "PPL"), rel=1e-3)
    assert (read_base(theirs)[0] == read_base(ours)[0]).all()
    assert abs(figure(peer(ours, "--kl-divergence"), "Mean    KLD")) < 2e-5
    assert abs(figure(compare(model, theirs, "--device", "reference"), "Mean    KLD")) < 2e-5
