"""The workflows, and the scripts that they call."""

import io
import json
import os
import shutil
import subprocess
import tarfile

import pytest


@pytest.mark.full
def test_the_workflows_are_clean_under_actionlint(root, partner):
    workflows = sorted(root.glob(".github/workflows/*.yml"))
    program = partner(root / "tests/actionlint.yml") / "bin/actionlint"
    assert workflows
    subprocess.run([program, "-config-file", root / ".github/actionlint.yaml", *workflows], check=True)


@pytest.fixture
def fetch(root, tmp_path):
    """Runs fetch_rocm.sh on a folder that is laid out like TheRock's index."""
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    index = tmp_path / "index"
    index.mkdir()
    builds = [
        "linux-gfx1151-7.9.0a20251001",
        "linux-gfx1151-7.14.0a20260602",
        "linux-gfx1151-7.14.0a20260530",
        "linux-gfx1151-tests-7.14.0a20260603",
        "linux-gfx1150-7.14.0a20260603",
        "linux-gfx1151-10.0.0a20260801",
        "windows-gfx1151-7.14.0a20260601",
    ]
    for build in builds:
        with tarfile.open(index / f"therock-dist-{build}.tar.gz", "w:gz") as tape:
            for name in (f"./lib/{build}", "./.kpack/kernels"):
                tape.addfile(tarfile.TarInfo(name), io.BytesIO())
    files = [{"name": path.name, "mtime": 0} for path in index.iterdir()]
    (index / "index.html").write_text(f"<script>const files = {json.dumps(files)};</script>")

    def run(system, **variables):
        environment = os.environ | {"ROCM_INDEX": index.as_uri(), "ROCM_MAJOR": ""} | variables
        command = [root / "scripts/fetch_rocm.sh", system, tmp_path / "a tree"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("system", "major", "version"),
    [("linux", "", "7.14.0a20260602"), ("windows", "", "7.14.0a20260601"), ("linux", "10", "10.0.0a20260801")],
)
def test_the_newest_build_of_the_series_is_unpacked(fetch, tmp_path, system, major, version):
    assert fetch(system, ROCM_MAJOR=major).stdout == f"{version}\n"
    assert [path.name for path in (tmp_path / "a tree").rglob("*")] == ["lib", f"{system}-gfx1151-{version}"]
    assert "exists" in fetch(system).stderr


def test_a_failed_fetch_says_why_and_leaves_nothing(fetch, tmp_path):
    tarball = tmp_path / "index/therock-dist-linux-gfx1151-7.14.0a20260602.tar.gz"
    tarball.write_bytes(tarball.read_bytes()[:-20])
    for variables, cause in [
        ({}, "is damaged"),
        ({"ROCM_MAJOR": "8"}, "lists no nightly"),
        ({"ROCM_INDEX": (tmp_path / "none").as_uri()}, "cannot be read"),
    ]:
        result = fetch("linux", **variables)
        assert result.returncode == 1 and cause in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["index"]


@pytest.mark.full
def test_a_card_is_checked_and_each_failure_is_named(root, binary, model, tmp_path):
    # At their usual sizes, these take a CPU many minutes.
    program = tmp_path / "hasty"
    program.write_text(f"""#!/bin/sh
        case $1 in verify) set -- "$@" --quick ;; bench-card) set -- "$@" --quick -p 16 -n 4 -r 1 ;; esac
        exec '{binary}' "$@" """)
    program.chmod(0o755)

    def check(*flags):
        command = [root / "scripts/check_card.sh", program, tmp_path, "-t", "1", "--device", "cpu", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    result = check("-m", model)
    assert result.returncode == 0, result.stdout
    assert "PPL" in (tmp_path / "perplexity.txt").read_text()
    assert json.loads((tmp_path / "card.json").read_text())["version"] == 1
    result = check("-m", "none.gguf")
    assert result.returncode == 1 and "failed: verify perplexity bench-card" in result.stderr
