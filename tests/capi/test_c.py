"""The installed library, and the parts of its interface that only C reaches."""

import ctypes
import re
import shutil
import subprocess

import pytest
from ochre import Error, ErrorKind, Model, _native
from scripted_model import TURNS, write_script

TIMEOUT = 0


def test_the_library_exports_the_header_and_nothing_else(root, prefix, run):
    declared = re.findall(r"^\w.* (ochre_\w+)\(", (root / "include/ochre.h").read_text(), re.M)
    symbols = run("llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", prefix / "lib/libochre.so").split()
    assert sorted(set(symbols) - {"OCHRE_1"}) == sorted(f"{name}@@OCHRE_1" for name in declared)


def test_it_brings_no_tls_or_cpp_runtime_into_its_host_and_needs_no_toolchain(prefix, run):
    found = dict(re.findall(r"(\S+) => (\S+)", run("ldd", prefix / "lib/libochre.so", LD_LIBRARY_PATH=None)))
    others = {name for name in found if not re.match(r"lib(c|dl|m|pthread|rt)\.so", name)}
    assert others == {"libpcre2-8.so.0", "libutf8proc.so.3", "libzstd.so.1"}
    assert all(found[name].startswith(str(prefix)) for name in others)


@pytest.mark.parametrize("finder", ["cmake", "pkg-config"])
def test_the_example_builds_against_the_installed_library(root, prefix, run, tmp_path, finder):
    source, example = root / "bindings/c", tmp_path / "example"
    strict = "-std=c99 -Wall -Wextra -Wpedantic -Werror"
    if finder == "cmake":
        run("cmake", source, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, CC="clang", CFLAGS=strict)
        run("ninja", cwd=tmp_path)
    elif shutil.which("pkg-config"):
        flags = run("pkg-config", "--cflags", "--libs", "ochre", PKG_CONFIG_PATH=prefix / "lib/pkgconfig")
        run("clang", *strict.split(), source / "example.c", *flags.split(), "-o", example)
    else:
        pytest.skip("pkg-config is not installed")

    write_script(tmp_path / "a.gguf", "Ochre, 色.", TURNS, ())
    assert run(example, "a.gguf", 'A "pigment"?', "-t", "1", cwd=tmp_path) == "Ochre, 色.\n[stop after 5 tokens]\n"
    result = subprocess.run([example, "none.gguf", "a"], capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.startswith("error: none.gguf")


def test_the_python_structs_are_the_headers(root, run, tmp_path):
    names = {name: name.lower() for name in ["Device", "Model", "Tokens", "Bytes", "Embeddings", "Event"]}
    lines = ["#include <ochre.h>"]
    for name, c_name in (names | {"Failure": "error"}).items():
        struct = getattr(_native, name)
        for field, kind in struct._fields_:
            place = f"offsetof(ochre_{c_name}, {field}) == {getattr(struct, field).offset}"
            lines.append(f"static_assert({place} && sizeof(ochre_{c_name}::{field}) == {ctypes.sizeof(kind)});")
    lines += [f"static_assert(OCHRE_ERROR_{kind.name} == {kind.value});" for kind in ErrorKind]
    (tmp_path / "layout.cpp").write_text("\n".join(lines))
    run("clang++", "-fsyntax-only", f"-I{root}/include", tmp_path / "layout.cpp")


@pytest.fixture(scope="module")
def roomy(library, model):
    with Model(model, "-t", 1, "-c", 1 << 18, "--rope-freq-base", 1e6, "-np", 1) as loaded:
        yield loaded._address


def test_null_and_malformed_arguments_are_errors(roomy):
    for cause, *call in [
        ("path: is NULL", "load", None, None, 0),
        ("flags: number 0", "load", b"a", None, 1),
        ("model: is NULL", "chat", None, b"a", None),
        ("stream: is NULL", "next", roomy, 0),
        ("text: is NULL", "tokenize", roomy, None, 1, 0),
        ("unknown bits", "tokenize", roomy, b"a", 1, 4),
        ("tokens: is NULL", "detokenize", roomy, None, 1),
        ("not UTF-8", "chat", roomy, b"\xff", None),
        ("JSON object", "generate", roomy, b"a", b"[]"),
        ("JSON", "embed", roomy, b"a", b"{"),
        ("prompt: is given both", "generate", roomy, b"a", b'{"prompt": "b"}'),
        ("prompt", "generate", roomy, None, None),
        ("messages", "chat", roomy, b"a", b'{"messages": 1}'),
    ]:
        with pytest.raises(Error, match=cause):
            _native.call(*call)
    with _native.reading(_native.Failure, _native.library().ochre_list_devices(None)) as failure:
        assert (failure.size, failure.kind) == (ctypes.sizeof(failure), ErrorKind.INVALID)
    _native.library().ochre_free(None)
    _native.library().ochre_cancel(None)


def test_a_wait_can_time_out_and_the_text_follows_the_messages(roomy):
    def next_event(stream, timeout):
        with _native.reading(_native.Event, _native.call("next", stream, timeout)) as event:
            return event.kind, event.prompt_tokens

    endless = _native.call("generate", roomy, b"a", b'{"ignore_eos": true}')
    request = b'{"messages": [{"role": "system", "content": "s"}], "max_tokens": 0, "stream": false}'
    waiting = _native.call("chat", roomy, b"q", request)
    assert [next_event(waiting, timeout)[0] for timeout in (0, 30)] == [TIMEOUT, TIMEOUT]
    _native.library().ochre_free(endless)
    assert next_event(waiting, -1)[1] == len("system:s;user:q;assistant:")
    assert [_native.call("next", waiting, -1) for _ in range(2)] == [0, 0]
    _native.library().ochre_free(waiting)
