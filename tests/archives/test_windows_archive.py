"""The Windows archive under Wine, which is not Windows: none of its drivers or file systems is involved."""

import json
import os
import pty
import re
import select
import shutil
import socket
import subprocess
import termios
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from mock_hub import REPOSITORY, MockHub
from pack import LLAMA_PROGRAMS

pytestmark = pytest.mark.full

MIB = 1 << 20
AMD, INTEL = 0x1002, 0x8086
GREEDY = ["-no-cnv", "-p", "abc", "-n", "6", "--temp", "0", "-c", "64"]


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


class Wine:
    def __init__(self, folder, prefix):
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"], "HOME": str(prefix), "LC_ALL": "C.UTF-8", "WINEDEBUG": "-all"}
        self.env |= {"WINEPREFIX": str(prefix / "prefix"), "WINEDLLOVERRIDES": "mscoree,mshtml=;vcruntime140=n"}
        self.env |= {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}

    def command(self, program, args):
        words = [on_windows(word) if isinstance(word, os.PathLike) else str(word) for word in args]
        return ["wine", self.folder / f"{program}.exe", *words]

    def run(self, *args, program="ochre", status=0, input=b"", before=(), **variables):
        env = self.env | {name: str(value) for name, value in variables.items()}
        command = [*before, *self.command(program, args)]
        result = subprocess.run(command, env=env, input=input, capture_output=True, timeout=900)
        result.stdout, result.stderr = result.stdout.decode(errors="replace"), result.stderr.decode()
        assert result.returncode == status, result.stderr
        return result

    @contextmanager
    def serve(self, *flags, log):
        with log.open("wb") as stream:
            command = self.command("llama-server", ["--port", "0", *flags])
            process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stderr=stream)
        try:
            wait_until(lambda: "is ready" in log.read_text() or process.poll() is not None)
            port = int(re.search(r"listening on \S+:(\d+)", log.read_text())[1])
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as client:
                yield process, client
        finally:
            process.kill()
            process.wait()


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def wine(unpack, tmp_path_factory):
    if not shutil.which("wine"):
        pytest.skip("wine is not on the PATH")
    wine = Wine(unpack("ochre-windows-x86_64.zip"), tmp_path_factory.mktemp("wine"))
    os.mkdir(wine.env["WINEPREFIX"])
    # Kept running, since its helpers would otherwise start with each program, and hold that one's pipes.
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    subprocess.run(["wineserver", "--persistent"], env=wine.env, check=True, **quiet)
    subprocess.run(["wine", "wineboot", "--init"], env=wine.env, check=True, **quiet)
    yield wine
    subprocess.run(["wineserver", "--kill"], env=wine.env)


@pytest.fixture(scope="module")
def windows_doubles(root, wine):
    build = root / "build/package/windows"
    if not (build / "build.ninja").exists():
        pytest.skip("build/package/windows is missing; ./package makes it")
    subprocess.run(["ninja", "-C", build, "windows_doubles"], check=True)
    return build / "tests/archives"


@pytest.fixture
def radeon(wine, windows_doubles, tmp_path):
    """A card of 4 GiB, of which Windows lets the program have 3,000 MiB. It uses 100 already."""
    if " gfx1201" not in wine.run("--version").stdout:
        pytest.skip("the archive has no kernels for gfx1201")
    return {
        "OCHRE_HIP_LIBRARY": on_windows(windows_doubles / "libhip_double.dll"),
        "OCHRE_DXGI_LIBRARY": on_windows(windows_doubles / "libdxgi_double.dll"),
        "DXGI_DOUBLE_CARDS": f"{INTEL} 0 128 8000 0  {AMD} 3 4096 3000 100  {AMD} 3 4096 3000 100",
        "XDG_CACHE_HOME": on_windows(tmp_path),
    }


@pytest.fixture(scope="module")
def tiny(wine, model):
    return shutil.copy(model, wine.folder.parent / "modèle 小.gguf")


def test_it_gives_the_bytes_that_linux_gives(wine, tiny, output):
    for cache in ("f16", "q8_0"):
        flags = [
            "run",
            "-m",
            tiny,
            "-no-cnv",
            "-p",
            "é\n小",
            "-n",
            "40",
            "--temp",
            "0",
            "-ctk",
            cache,
            "--device",
            "cpu",
        ]
        assert wine.run(*flags).stdout == output(*flags) != ""


def test_halves_are_converted_as_the_processor_does(wine, windows_doubles):
    assert wine.run(program=windows_doubles / "check_halves").stdout == "0 wrong"


def test_standard_input_is_read_as_bytes(wine, tiny, output):
    text = "a\x1ab é"
    flags = ["tokenize", "-m", tiny, "--stdin", "--ids"]
    assert wine.run(*flags, input=text.encode()).stdout == output(*flags, input=text)


def test_a_file_is_named_in_an_error(wine):
    missing = wine.folder / "näme 小.gguf"
    assert f"{on_windows(missing)}: cannot open: No such file" in wine.run("inspect", missing, status=1).stderr
    assert "is a folder" in wine.run("inspect", wine.folder, status=1).stderr


@pytest.mark.parametrize("name", LLAMA_PROGRAMS)
def test_a_launcher_is_its_command(wine, name):
    assert wine.run("--help", program=name).stdout == wine.run(name, "--help").stdout


def test_a_launcher_passes_on_words_and_the_status(wine):
    assert 'no "such" é.gguf' in wine.run("-m", 'no "such" é.gguf', program="llama-bench", status=1).stderr


def test_a_download_resumes_into_a_deep_folder(wine, model, tmp_path):
    hub = MockHub()
    try:
        hub.files["tiny-Q4_K_M.gguf"] = model.read_bytes()
        hub.cuts = [1000]
        profile = tmp_path / "Zoë 模型" / ("deep " * 20).strip()
        wine.run("run", "-hf", REPOSITORY, *GREEDY, HF_ENDPOINT=hub.url, HF_HOME=on_windows(profile))
        assert [part for _, part in hub.downloads()] == [None, "bytes=1000-"]
        (file,) = profile.glob("hub/*/snapshots/*/*")
        assert file.read_bytes() == model.read_bytes()
    finally:
        hub.stop()


def test_it_pulls_a_real_model_over_https_answers_and_serves_it(wine, real_repository, tmp_path):
    question = "What is the capital of France?"
    assert "Paris" in wine.run("run", "-hf", real_repository, "-p", question, "--temp", "0", "-n", "16").stdout
    with wine.serve("-hf", real_repository, "-c", "512", log=tmp_path / "log") as (_, client):
        request = {"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 16}
        assert "Paris" in client.post("/v1/chat/completions", json=request).text


def test_a_server_streams_notices_a_lost_client_and_keeps_its_port(wine, tiny, tmp_path):
    with wine.serve("-m", tiny, "-np", "1", log=tmp_path / "log") as (launcher, client):
        request = {"prompt": "a", "n_predict": 5, "ignore_eos": True, "stream": True}
        assert client.post("/completion", json=request).text.count("data: ") >= 2
        assert "<html" in client.get("/").text
        with client.stream("POST", "/completion", json=request | {"n_predict": -1}) as response:
            next(response.iter_lines())
        assert client.post("/completion", json=request).status_code == 200
        assert client.post("/slots/0?action=erase").status_code == 200

        port = client.base_url.port
        assert "choose another --port" in wine.run("serve", "-m", tiny, "--port", port, status=1).stderr
        launcher.kill()
        wait_until(lambda: not is_listening(port))


@contextmanager
def console(wine, *args):
    """Gives the process, and a function that types a text and then waits for another."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 200))
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    process = subprocess.Popen(["setsid", "--ctty", *wine.command("ochre", args)], env=wine.env, **streams)

    def type_until(keys, awaited):
        if keys.endswith("\r"):  # Wine takes the terminal over only once the program reads
            wait_until(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)
        os.write(ours, keys.encode())
        shown = b""
        # Wine may draw a space by moving the cursor.
        while awaited.replace(" ", "") not in re.sub(r"\x1b\[[\d;?]*\w| ", "", shown.decode(errors="ignore")):
            assert select.select([ours], [], [], 60)[0], shown.decode(errors="replace")
            shown += os.read(ours, 4096)

    try:
        yield process, type_until
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)


def test_a_chat_on_the_console_reads_accents_and_ends(wine, tiny, output):
    tokens = json.loads(output("tokenize", "-m", tiny, "-p", "user:é ñ;assistant:", "--ids"))
    with console(wine, "run", "-m", tiny, "-n", "1") as (process, type_until):
        type_until("", ">")
        type_until("é ñ\r", f"{len(tokens)} tokens read")
        type_until("\x04", "")
        assert process.wait(60) == 0


def test_ctrl_c_stops_a_server_cleanly(wine, tiny):
    with console(wine, "serve", "-m", tiny, "--port", "0") as (process, type_until):
        type_until("", "ready")
        type_until("\x03", "")
        assert process.wait(60) == 0


def test_without_a_card_it_says_so(wine):
    assert re.match(r"Windows \d+\.\d+\.\d+\n\nThere is no AMD or NVIDIA GPU", wine.run("doctor").stdout)


def test_the_kernels_pass_on_the_hip_double(wine, radeon):
    assert "ROCm0" in wine.run("verify", "--quick", "--device", "ROCm0", **radeon).stdout


def test_a_model_runs_on_the_hip_double(wine, radeon, tiny):
    result = wine.run("run", "-m", tiny, *GREEDY, **radeon)
    assert re.search(r"device ROCm0 \(test double\), target gfx1201: .* on the GPU, 0 B on the host", result.stderr)
    assert result.stdout == wine.run("run", "-m", tiny, *GREEDY, "--device", "cpu").stdout


def test_devices_doctor_and_fit_keep_to_the_budget_of_dxgi(wine, radeon, tiny):
    (card,) = json.loads(wine.run("devices", "--json", **radeon).stdout)["devices"]
    assert (card["pci_address"], card["backends"]) == ("0000:03:00.0", ["HIP"])
    assert (card["memory_bytes"], card["free_bytes"]) == (4096 * MIB, 2900 * MIB)
    assert "of the 2900 MiB that are free" in wine.run("fit", "-m", tiny, **radeon).stdout
    report = wine.run("doctor", **radeon).stdout
    assert "AMD's driver 32.0.21025.1024" in report and report.endswith("1 GPU is ready.\n")


def test_an_integrated_card_has_the_budget_for_its_memory(wine, radeon):
    variables = radeon | {"HIP_DOUBLE_CARDS": "gfx1201,65536,,,integrated", "DXGI_DOUBLE_CARDS": f"{AMD} 3 512 9000 0"}
    (card,) = json.loads(wine.run("devices", "--json", **variables).stdout)["devices"]
    assert card["memory_bytes"] == card["free_bytes"] == 9000 * MIB
    assert "Variable Graphics Memory" in card["memory_advice"]


def test_a_card_that_hip_lacks_stops_a_run_with_a_cure(wine, radeon, tiny):
    hidden = radeon | {"HIP_DOUBLE_CARDS": "gfx1201", "HIP_VISIBLE_DEVICES": "1"}
    assert "$env:HIP_VISIBLE_DEVICES = $null" in wine.run("doctor", status=1, **hidden).stdout
    del radeon["OCHRE_HIP_LIBRARY"]
    assert "Radeon™ double" in wine.run("devices", **radeon).stdout
    assert re.search(
        "amdhip64_7.dll.*update AMD's driver", wine.run("run", "-m", tiny, *GREEDY, status=1, **radeon).stderr
    )


def test_hip_is_taken_from_the_driver_before_the_archive(wine, radeon, windows_doubles):
    del radeon["OCHRE_HIP_LIBRARY"]
    drivers = Path(wine.env["WINEPREFIX"], "drive_c/windows/system32")
    places = [drivers / "amdhip64_6.dll", wine.folder / "rocm/bin/amdhip64_7.dll", drivers / "amdhip64_7.dll"]
    try:
        for place in places:
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(windows_doubles / "libhip_double.dll", place)
            report = wine.run("doctor", status=1, HIP_DOUBLE_CHIP="gfx803", **radeon).stdout  # it runs no kernel
            assert f"{place.parent.name}\\{place.name}" in report
    finally:
        for place in places:
            place.unlink(missing_ok=True)


def test_a_model_runs_through_vulkan(wine, tiny, lavapipe):
    """Last, since Wine must start again, with the display that its Vulkan needs."""
    if not shutil.which("xvfb-run"):
        pytest.skip("xvfb-run is not on the PATH")
    expected = wine.run("run", "-m", tiny, *GREEDY, "--device", "cpu").stdout
    subprocess.run(["wineserver", "--kill"], env=wine.env, check=True)
    driver = {name: value for name, value in lavapipe.items() if name.startswith(("LP_", "MESA_", "VK_DRIVER"))}
    result = wine.run("run", "-m", tiny, *GREEDY, "--device", "Vulkan0", before=["xvfb-run", "-a"], **driver)
    assert "device Vulkan0 (llvmpipe" in result.stderr and result.stdout == expected
