"""What `./package --rocm` takes from a tree in TheRock's layout, whose libraries are empty ones made here."""

import subprocess

import pytest
import rocm
from licences import Notices


def add_library(path, *needs, rpath="$ORIGIN"):
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["-fuse-ld=lld", "-shared", "-nostdlib", "--no-default-config", "-Wl,--no-as-needed"]
    names = [f"-Wl,-soname,{path.name}", f"-Wl,-rpath,{rpath}"]
    subprocess.run(["clang++", *flags, *names, *needs, "-x", "c++", "/dev/null", "-o", path], check=True)
    return path


def add_dll(path, *needs, scratch):
    path.parent.mkdir(parents=True, exist_ok=True)
    uses = "".join(f"__declspec(dllimport) int {need}();\n" for need in needs)
    calls = "".join(f"{need}();" for need in needs)
    source = f'extern "C" {{ {uses} __declspec(dllexport) int {path.stem}() {{ {calls} return 0; }} }}'
    code = scratch / "code.obj"
    subprocess.run(
        ["clang++", "--target=x86_64-windows-msvc", "-c", "-x", "c++", "-", "-o", code],
        input=source,
        text=True,
        check=True,
    )
    imports = [f"./{need}.lib" for need in needs]
    link = ["lld-link", "-dll", "-noentry", "-nodefaultlib", f"-out:{path}", f"-implib:{path.stem}.lib", code.name]
    subprocess.run([*link, *imports], cwd=scratch, check=True)


def add_text(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("terms")


@pytest.fixture
def tree(tmp_path):
    add_text(tmp_path / "a tree/share/doc/hip/LICENSE.md")
    add_text(tmp_path / "a tree/share/doc/hip/manual.md")
    return tmp_path / "a tree"


@pytest.fixture
def taken(tree, tmp_path):
    def run():
        archive = tmp_path / "archive"
        rocm.add_runtime(tree, archive, Notices(archive / "third-party"), tmp_path / "conda")
        assert "amdhip64" in (archive / "third-party/README.txt").read_text()
        assert (archive / "third-party/rocm/share/doc/hip/LICENSE.md").read_text() == "terms"
        files = {path.relative_to(archive).as_posix() for path in archive.rglob("*") if path.is_file()}
        return {name for name in files if not name.startswith("third-party/")}

    return run


def test_linux_gets_the_runtime_and_what_it_needs_and_no_more(tree, taken, tmp_path, capsys):
    lib = tree / "lib"
    system = add_library(tmp_path / "system/libstdc++.so.6")
    numa = add_library(lib / "rocm_sysdeps/lib/librocm_sysdeps_numa.so.1")
    zstd = add_library(lib / "rocm_sysdeps/lib/librocm_sysdeps_zstd.so.1")
    everywhere = f"$ORIGIN:$ORIGIN/rocm_sysdeps/lib:{system.parent}"
    hsa = add_library(lib / "libhsa-runtime64.so.1", numa, system, rpath=everywhere)
    hsa.rename(lib / "libhsa-runtime64.so.1.18.0")
    hsa.symlink_to("libhsa-runtime64.so.1.18.0")
    add_library(lib / "libamd_comgr.so.3", zstd, rpath=everywhere)
    add_library(lib / "librocblas.so.5", add_library(lib / "libamdhip64.so.7", hsa))
    add_library(lib / "libamdhip64.so.6")
    assert taken() == {
        "rocm/lib/libamdhip64.so.7",
        "rocm/lib/libamd_comgr.so.3",
        "rocm/lib/libhsa-runtime64.so.1",
        "rocm/lib/rocm_sysdeps/lib/librocm_sysdeps_numa.so.1",
        "rocm/lib/rocm_sysdeps/lib/librocm_sysdeps_zstd.so.1",
    }
    assert capsys.readouterr().err.endswith("from the user's system: libstdc++.so.6\n")


def test_windows_gets_the_runtime_and_what_it_needs_and_no_more(tree, taken, tmp_path, capsys):
    for path, *needs in [
        (tmp_path / "system/KERNEL32.dll",),
        (tmp_path / "conda/Library/bin/MSVCP140.dll",),
        (tmp_path / "conda/Library/bin/unused.dll",),
        (tree / "bin/rocm_kpack.dll", "MSVCP140"),
        (tree / "bin/amd_comgr0701.dll", "KERNEL32"),
        (tree / "bin/amdhip64_7.dll", "rocm_kpack", "KERNEL32"),
        (tree / "bin/rocblas.dll", "amdhip64_7"),
    ]:
        add_dll(path, *needs, scratch=tmp_path)
    (tmp_path / "conda/Library/bin/MSVCP140.dll").rename(tmp_path / "conda/Library/bin/msvcp140.dll")
    assert taken() == {
        "rocm/bin/amdhip64_7.dll",
        "rocm/bin/amd_comgr0701.dll",
        "rocm/bin/rocm_kpack.dll",
        "msvcp140.dll",
    }
    assert capsys.readouterr().err.endswith("from the user's system: kernel32.dll\n")


def test_a_tree_without_a_runtime_or_without_licences_is_refused(tree, taken):
    with pytest.raises(SystemExit, match="has neither lib/libamdhip64"):
        taken()
    add_library(tree / "lib/libamdhip64.so.7")
    (tree / "share/doc/hip/LICENSE.md").unlink()
    with pytest.raises(SystemExit, match="has no licences"):
        taken()


@pytest.mark.parametrize(("words", "message"), [(["macos"], "usage:"), (["linux", "--rocm"], "name the folder")])
def test_the_script_refuses_wrong_words(root, words, message):
    result = subprocess.run([root / "package", *words], capture_output=True, text=True)
    assert result.returncode == 1 and message in result.stderr
