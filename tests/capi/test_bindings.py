"""Each language's package, installed or built outside the checkout, and its example."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from ochre import Model
from scripted_model import TURNS, write_script

pytestmark = pytest.mark.full
QUESTION = 'A "色"?'
ANSWER = "Ochre, 色.\n[stop after 5 tokens]\n"


@pytest.fixture
def script(tmp_path):
    write_script(tmp_path / "色 a.gguf", "Ochre, 色.", TURNS, ())
    return tmp_path / "色 a.gguf"


@pytest.fixture
def check_example(library, script, run):
    def check(*command, **variables):
        with Model(script, "-t", 1) as model:
            count, (row,) = len(model.tokenize(QUESTION)), model.embed(QUESTION)
        tour = f"{count} tokens: {QUESTION}\n256 numbers, from {row[0]:.4f}\n{ANSWER}"
        printed = run(*command, script, QUESTION, "-t", "1", **variables)
        assert "device: CPU\n" in printed and printed.endswith(tour)
        with pytest.raises(AssertionError, match="error: none.gguf"):
            run(*command, "none.gguf", QUESTION, **variables)

    return check


def test_go(root, prefix, partner, run, check_example, model, tmp_path):
    tools = partner(root / "tests/capi/go.yml") / "bin"
    settings = {"CGO_ENABLED": 1, "CC": "clang", "GOTOOLCHAIN": "local", "GOPROXY": "off", "GOFLAGS": "-buildvcs=false"}
    settings |= {"PATH": f"{tools}:{os.environ['PATH']}", "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    source = shutil.copytree(root / "bindings/go", tmp_path / "go")
    assert run("gofmt", "-l", source, **settings) == ""
    run("go", "build", "-o", tmp_path / "example", "./example", cwd=source, **settings)
    check_example(tmp_path / "example")
    assert "--- PASS" in run("go", "test", "-v", "-timeout=2m", ".", cwd=source, OCHRE_TEST_MODEL=model, **settings)


def test_csharp(root, prefix, partner, run, check_example, tmp_path):
    dotnet = partner(root / "tests/capi/dotnet.yml") / "lib/dotnet/dotnet"
    source = shutil.copytree(root / "bindings/csharp", tmp_path / "csharp")
    # The projects need no package, so their only source is a folder that has none.
    build = [dotnet, "build", source / "Example", "--source", source, "--disable-build-servers", "-o", tmp_path / "out"]
    quiet = {"DOTNET_CLI_TELEMETRY_OPTOUT": 1, "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true"}
    run(*build, DOTNET_CLI_HOME=tmp_path, DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1, **quiet)
    check_example(dotnet, tmp_path / "out/Example.dll", LD_LIBRARY_PATH=prefix / "lib", LC_ALL="C.UTF-8")


@pytest.fixture(scope="module")
def pip(binary, run, tmp_path_factory):
    """pip, with the program's own build in place of a new one."""
    fetch = [sys.executable, "-m", "pip", "download", "--retries=1", "--no-deps", "hatchling"]
    if subprocess.run(fetch, cwd=tmp_path_factory.mktemp("pip"), capture_output=True).returncode != 0:
        pytest.skip("no network: pip cannot fetch hatchling")
    return lambda *args: run(sys.executable, "-m", "pip", *args, OCHRE_BUILD=binary.parent)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_pip_gives_the_module_and_the_command(root, pip, run, script, tmp_path, origin):
    if origin == "wheel":
        pip("wheel", "--no-deps", "--wheel-dir", tmp_path, root)
        (source,) = tmp_path.glob("ochre-*-py3-none-manylinux_2_28_x86_64.whl")
        assert {"ochre/py.typed", "ochre/native/third-party/README.txt"} < set(zipfile.ZipFile(source).namelist())
    elif (root / ".git").exists():
        source = f"git+{root.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    home = tmp_path / "a venv"
    run(sys.executable, "-m", "venv", "--without-pip", home)
    pip("--python", home / "bin/python", "install", source)

    def outside(program, *args):
        return run(home / "bin" / program, *args, cwd=tmp_path, PATH=os.defpath, OCHRE_LIBRARY=None, PYTHONPATH=None)

    assert outside("ochre", "run", "-m", script, "-p", QUESTION, "--temp", "0").strip() == "Ochre, 色."
    assert outside("python", shutil.copy(root / "bindings/python/example.py", tmp_path), script, QUESTION) == ANSWER
    with pytest.raises(AssertionError, match=r"ochre\._errors\.Error: .*owner/absent"):
        outside("python", "-c", "import ochre; ochre.pull('owner/absent', '--offline')")
    # A user's own type checker finds the annotations.
    (tmp_path / "use.py").write_text("import ochre\nreveal_type(ochre.Model('a').tokenize('a'))\n")
    assert "list[int]" in run("mypy", "--python-executable", home / "bin/python", "use.py", cwd=tmp_path)
