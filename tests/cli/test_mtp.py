"""The MTP layer, held to the whole of qwen35 written again in numpy."""

import subprocess

import numpy as np
import pytest
from checkpoints import read_gguf


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Qwen35:
    def __init__(self, path):
        metadata, _, self.tensors = read_gguf(path)
        self.key = lambda name: metadata[f"qwen35.{name}"]
        self.layers = self.key("block_count") - 1

    def weight(self, name):
        return self.tensors[f"{name}.weight"].astype(np.float64)

    def times(self, name, x):
        return x @ self.weight(name).T

    def norm(self, name, x):
        epsilon = self.key("attention.layer_norm_rms_epsilon")
        return self.weight(name) * x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)

    def rotated(self, x):
        pairs = self.key("rope.dimension_count") // 2
        turns = np.exp(
            1j * np.arange(len(x))[:, None, None] * self.key("rope.freq_base") ** (-np.arange(pairs) / pairs)
        )
        turned = (x[..., :pairs] + 1j * x[..., pairs : 2 * pairs]) * turns
        return np.concatenate([turned.real, turned.imag, x[..., 2 * pairs :]], -1)

    def attention(self, at, x):
        size = self.key("attention.key_length")
        query, gate = np.split(self.times(f"{at}attn_q", x).reshape(len(x), -1, 2 * size), 2, -1)
        key, value = (self.times(f"{at}attn_{kind}", x).reshape(len(x), -1, size) for kind in "kv")
        query, key = (
            self.rotated(self.norm(f"{at}attn_q_norm", query)),
            self.rotated(self.norm(f"{at}attn_k_norm", key)),
        )
        key, value = (np.repeat(each, query.shape[1] // each.shape[1], 1) for each in (key, value))
        shares = np.tril(np.exp(np.einsum("qhd,khd->hqk", query, key) / np.sqrt(size)))
        mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), value)
        return self.times(f"{at}attn_output", (mixed * sigmoid(gate)).reshape(len(x), -1))

    def delta_net(self, at, x):
        size, key_heads, heads = (self.key(f"ssm.{name}") for name in ("state_size", "group_count", "time_step_rank"))
        padded = np.pad(self.times(f"{at}attn_qkv", x), ((3, 0), (0, 0)))
        mixed = sum(padded[tap : tap + len(x)] * self.weight(f"{at}ssm_conv1d")[:, tap] for tap in range(4))
        mixed = (mixed * sigmoid(mixed)).reshape(len(x), -1, size)
        query, key, value = np.split(mixed, [key_heads, 2 * key_heads], 1)
        query, key = (
            np.tile(each / np.sqrt((each * each).sum(-1, keepdims=True) + 1e-6), (1, heads // key_heads, 1))
            for each in (query, key)
        )
        strength = sigmoid(self.times(f"{at}ssm_beta", x))
        decay = np.logaddexp(0, self.times(f"{at}ssm_alpha", x) + self.tensors[f"{at}ssm_dt.bias"])
        fade = np.exp(self.tensors[f"{at}ssm_a"] * decay)
        state, results = np.zeros((heads, size, size)), []
        for t in range(len(x)):
            state *= fade[t, :, None, None]
            change = strength[t, :, None] * (value[t] - np.einsum("hvk,hk->hv", state, key[t]))
            state += change[:, :, None] * key[t, :, None, :]
            results.append(np.einsum("hvk,hk->hv", state, query[t]) / np.sqrt(size))
        gate = self.times(f"{at}attn_gate", x)
        normed = self.norm(f"{at}ssm_norm", np.array(results)).reshape(len(x), -1)
        return self.times(f"{at}ssm_out", normed * gate * sigmoid(gate))

    def layer(self, index, x):
        at = f"blk.{index}."
        mixer = self.delta_net if f"{at}ssm_a" in self.tensors else self.attention
        x = x + mixer(at, self.norm(f"{at}attn_norm", x))
        normed = self.norm(f"{at}post_attention_norm", x)
        gate = self.times(f"{at}ffn_gate", normed)
        return x + self.times(f"{at}ffn_down", gate * sigmoid(gate) * self.times(f"{at}ffn_up", normed))

    def draft_logits(self, tokens, guesses):
        """The last token has not been through the main model."""
        x = self.weight("token_embd")[tokens[:-1]]
        for index in range(self.layers):
            x = self.layer(index, x)
        hidden = np.pad(self.norm("output_norm", x), ((1, 0), (0, 0)))
        at = f"blk.{self.layers}.nextn."
        for _ in range(guesses):
            pair = np.hstack(
                [self.norm(f"{at}enorm", self.weight("token_embd")[tokens]), self.norm(f"{at}hnorm", hidden)]
            )
            result = self.norm(f"{at}shared_head_norm", self.layer(self.layers, self.times(f"{at}eh_proj", pair)))[-1]
            logits = self.times("output", result)
            tokens, hidden = [*tokens, logits.argmax()], np.vstack([hidden, result])
            yield logits


@pytest.fixture(scope="module")
def headed(ochre, tmp_path_factory):
    path = tmp_path_factory.mktemp("mtp") / "headed.gguf"
    assert ochre("synth", "bonsai-27b", "F32", path, "--tiny", "--mtp").returncode == 0
    return path


@pytest.mark.parametrize("device", ["reference", "cpu"])
def test_the_heads_logits_match_numpy(binary, headed, device):
    tokens = np.random.default_rng(1).integers(300, size=80).tolist()
    command = [binary.parent / "print_draft_logits", headed, device, "30", "3", *map(str, tokens)]
    lines = [
        line.split() for line in subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    ]
    assert [int(line[0]) for line in lines] == [30, 31, 34, 43, 70]
    model = Qwen35(headed)
    for position, *found in lines:
        expected = np.concatenate(list(model.draft_logits(tokens[: int(position) + 1], 3)))
        assert expected.std() > 0.5
        # Only the cache's halves differ.
        assert np.abs(np.array(found, float) - expected).max() < 0.002


def test_drafting_with_the_head_changes_no_token(ochre, headed):
    flags = ("run", "-m", headed, "-dev", "cpu", "-p", "a prompt", "-n", 80, "--ignore-eos", "--temp", 9, "-s", 3)
    plain, drafted = ochre(*flags), ochre(*flags, "--spec-type", "draft-mtp", "--no-spec-backoff")
    assert (drafted.returncode, drafted.stdout) == (0, plain.stdout)
    assert "Drafts: " in drafted.stderr


def test_a_file_with_no_head_is_refused(ochre, model):
    result = ochre("run", "-m", model, "-p", "a", "--spec-type", "draft-mtp")
    assert result.returncode != 0
    assert "graft-mtp" in result.stderr
