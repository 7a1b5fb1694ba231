"""scripts/upstream_gaps.py, on a synthetic source tree and, given LLAMA_CPP_SOURCE, on llama.cpp's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import upstream_gaps

ARCHITECTURES = """
    { LLM_ARCH_LLAMA,   "llama"     }, // { LLM_ARCH_OLD, "commented-out" },
    { LLM_ARCH_GPT_OSS, "gpt-oss"   },
    { LLM_ARCH_NEW,     "llama9"    },
    { LLM_ARCH_UNKNOWN, "(unknown)" },
"""
TYPE_IDS = """
    GGML_TYPE_F32 = 0, GGML_TYPE_Q4_K = 12, /* GGML_TYPE_REMOVED = 31, */
    GGML_TYPE_REUSED_ID = 8, GGML_TYPE_Q8_0 = 2, GGML_TYPE_NO_SIZE = 900, GGML_TYPE_COUNT = 2000,
"""
TYPE_SIZES = """
QK_K = 256
    GGMLQuantizationType.F32:       (1, 4),
    GGMLQuantizationType.Q4_K:      (QK_K, 2 * (2 + 6) + QK_K // 2),
    GGMLQuantizationType.REUSED_ID: (32, 34),
    GGMLQuantizationType.Q8_0:      (32, 18),
"""
OPTIONS = """
    static std::initializer_list<llama_example> server_examples = { LLAMA_EXAMPLE_SERVER };
    add_opt(common_arg({"-m", "--model"}, "FILE", "see http://example", handler).set_env("LLAMA_ARG_MODEL"));
    add_opt(common_arg({"-t", "--threads", "--thread-count"}, "N", "", handler).set_env("LLAMA_ARG_THREAD_COUNT"));
    add_opt(common_arg({"--lora"}, "FILE", "", handler));
    add_opt(common_arg({"--mirostat"}, "N", "", handler));
    add_opt(common_arg(
        // a comment
        {"--on"}, {"--no-on"}, "", handler).set_examples(server_examples).set_env("LLAMA_ARG_ON"));
    add_opt(common_arg({ "--cli-only" }, "", handler).set_excludes({LLAMA_EXAMPLE_SERVER}));
    add_opt(common_arg({"--other-program"}, "", handler).set_examples({LLAMA_EXAMPLE_TTS}));
"""
ROUTES = """
    http.get ("/health", handler); http.post("/models/unload", handler); http.post("/v1/chat/completions", handler);
    http.post("/slots/:id_slot", handler); http->del("/health", handler); http.post("/infill", handler);
    http.get("/models/events", handler); http.ws  ("/socket", handler); // http.get("/commented-out", handler);
"""
# path: (text, filler entry that brings the category to a plausible size)
SYNTHETIC_FILES = {
    "src/llama-arch.cpp": (ARCHITECTURES, '{ LLM_ARCH_F#, "filler#" },'),
    "ggml/include/ggml.h": (TYPE_IDS, "GGML_TYPE_filler# = 1#,"),
    "gguf-py/gguf/constants.py": (TYPE_SIZES, "GGMLQuantizationType.filler#: (1, 1),"),
    "src/llama-vocab.cpp": ('tokenizer_pre == "glm4" || tokenizer_pre == "qwen9"', 'tokenizer_pre == "filler#"'),
    "common/arg.cpp": (OPTIONS, 'add_opt(common_arg({"--filler#"}, "").set_env("LLAMA_ARG_FILLER#"));'),
    "tools/llama-bench/llama-bench.cpp": (
        'if (arg == "-p" || arg == "--n-prompt") {} else if (arg == "-x" || arg == "--extra") {}',
        'if (arg == "--filler#") {}',
    ),
    "tools/server/server.cpp": (ROUTES, 'http.get("/filler#", handler);'),
}


@pytest.fixture
def synthetic_source(tmp_path):
    for name, (text, filler) in SYNTHETIC_FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("\n".join([text, *(filler.replace("#", f"{index:03}") for index in range(100))]))
    return tmp_path


@pytest.fixture
def llama_cpp_source():
    if "LLAMA_CPP_SOURCE" not in os.environ:
        pytest.skip("LLAMA_CPP_SOURCE is not set")
    return Path(os.environ["LLAMA_CPP_SOURCE"])


def run_script(source, binary):
    return subprocess.run([sys.executable, upstream_gaps.__file__, source, binary], capture_output=True, text=True)


def parse_report(result):
    assert result.returncode == 0, result.stderr
    sections = re.findall(r"## (.*):.*\n\n((?:- .*\n)*)", result.stdout)
    return {title: [gap for gap in re.findall("`(.*)`", lines) if "filler" not in gap] for title, lines in sections}


def test_lists_exactly_the_gaps(synthetic_source, binary, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_PORT", "not a number")
    result = run_script(synthetic_source, binary)
    common_gaps = ["--thread-count LLAMA_ARG_THREAD_COUNT (has --threads)", "--lora (refused)", "--mirostat (only 0)"]
    assert parse_report(result) == {
        "Architectures": ["llama9"],
        "Tensor types": ["REUSED_ID (8)", "Q8_0 (2)", "NO_SIZE (900)"],
        "Pre-tokenizers": ["qwen9"],
        "Flags of llama-server": [*common_gaps, "--on --no-on LLAMA_ARG_ON"],
        "Flags of llama-cli": [*common_gaps, "--cli-only"],
        "Flags of llama-bench": ["-x --extra"],
        "Routes": ["DELETE /health", "POST /infill", "GET /models/events", "GET /socket"],
    }
    assert "## Architectures: 101 of 103 missing" in result.stdout


@pytest.mark.parametrize("name", SYNTHETIC_FILES)
@pytest.mark.parametrize("is_deleted", [False, True])
def test_fails_if_a_category_is_implausibly_small(synthetic_source, binary, name, is_deleted):
    if is_deleted:
        (synthetic_source / name).unlink()
    else:
        (synthetic_source / name).write_text(SYNTHETIC_FILES[name][0])
    result = run_script(synthetic_source, binary)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.match(rf"error: .*(expected at least|{name})", result.stderr)


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("common/arg.cpp", "add_opt(make_option(1));", "0 flags in `add_opt(make_option"),
        ("common/arg.cpp", 'add_opt(common_arg({"-a"}, "").set_examples(undefined));', "0 examples"),
        ("gguf-py/gguf/constants.py", "GGMLQuantizationType.Q9: (1, exit(0)),", "cannot evaluate `exit(0)`"),
    ],
)
def test_fails_on_an_entry_that_it_cannot_parse(synthetic_source, binary, name, text, expected_message):
    with (synthetic_source / name).open("a") as file:
        file.write("\n" + text)
    result = run_script(synthetic_source, binary)
    assert result.returncode == 1 and expected_message in result.stderr


def test_fails_if_a_probe_no_longer_matches_the_program(synthetic_source, binary, tmp_path):
    wrapper = tmp_path / "wrapper"
    wrapper.write_text(f"#!/bin/sh\n[ $1 = tokenize ] && exit 1\nexec '{binary}' \"$@\"\n")
    wrapper.chmod(0o755)
    result = run_script(synthetic_source, wrapper)
    assert result.returncode == 1 and "Pre-tokenizers: ochre appears to support none" in result.stderr


@pytest.mark.full
def test_real_source_tree(llama_cpp_source, binary):
    gaps = parse_report(run_script(llama_cpp_source, binary))
    assert "bert" in gaps["Architectures"] and "qwen35" not in gaps["Architectures"]
    assert "I64 (27)" in gaps["Tensor types"] and "Q2_0 (42)" not in gaps["Tensor types"]
    assert gaps["Pre-tokenizers"] == []
    assert "POST /infill" in gaps["Routes"] and "POST /v1/messages" not in gaps["Routes"]


@pytest.mark.full
@pytest.mark.parametrize(("program", "example"), [("llama-server", "SERVER"), ("llama-cli", "CLI")])
def test_parsed_options_match_upstream_help(llama_cpp_source, llama_cpp, program, example):
    text = subprocess.run([llama_cpp(program), "--help"], capture_output=True, text=True, check=True).stdout
    flag_lists = re.findall(r"^(?:-[\w.-]+, +)*--?\w[\w.-]*", text, re.M)
    options = upstream_gaps.parse_common_options(llama_cpp_source, example)
    assert {flag for option in options for flag in option.flags} >= set(" ".join(flag_lists).replace(",", "").split())
    assert {option.variable for option in options} >= set(re.findall(r"\(env: (LLAMA_ARG_\w+)\)", text))
    # A build without RPC omits --rpc.
    assert [option.flags for option in options if option.flags[0] not in text] in ([], [["--rpc"]])
