"""Three ranks under a real MPI: on this machine, and with --full also in network namespaces."""

import json
import os
import re
import shlex
import signal
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from namespaces import Hosts

HERE = Path(__file__).parent
GREEDY = ["-no-cnv", "--temp", 0, "--ignore-eos", "-t", 1, "--device", "cpu"]
PATIENCE = 120
# A request to the server on rank 0, from that host.
CLIENT = """import concurrent.futures, json, sys, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
def ask(body): return json.load(opener.open(sys.argv[1] + "/completion", json.dumps(body).encode()))["content"]
print(json.dumps(list(concurrent.futures.ThreadPoolExecutor(8).map(ask, json.loads(sys.argv[2])))))"""


class Job:
    def __init__(self, prefix, hosts, link, binary):
        self.prefix, self.hosts, self.link, self.binary = prefix, hosts, link, binary

    def on_first_host(self, *command):
        return self.hosts.on(0, *command) if self.hosts else list(map(str, command))

    def command(self, folder, words, before=""):
        """Each rank notes its process. `before` is shell code for it, which knows $rank."""
        script = folder / "rank.sh"
        script.write_text(
            f"rank=$PMI_RANK$OMPI_COMM_WORLD_RANK\necho $$ >{folder}/process.$rank\nprogram={self.binary}\n"
            f"export OCHRE_MPI_LIBRARY={self.link} SENDS={folder}/sends\n{before}\n"
            f"exec $program {shlex.join(map(str, words))} $more\n"
        )
        start = self.hosts.mpirun(self.prefix) if self.hosts else [self.prefix / "bin/mpirun", "-n", 3]
        return self.on_first_host(*start, "sh", script)

    def run(self, folder, *words, before=""):
        options = {"capture_output": True, "encoding": "utf-8", "errors": "replace", "timeout": PATIENCE}
        return subprocess.run(self.command(folder, words, before), stdin=subprocess.DEVNULL, **options)

    @contextmanager
    def started(self, folder, *words, until, before=""):
        """Gives mpirun's process, and the match of `until` in its log."""
        log = folder / "log"
        with log.open("w") as stream:
            command = self.command(folder, words, before)
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream)
        try:
            deadline = time.monotonic() + PATIENCE
            while not (found := re.search(until, log.read_text(errors="replace"), re.S)):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
                time.sleep(0.05)
            yield process, found
        finally:
            process.terminate()
            process.wait(PATIENCE)


def rank_process(folder, rank):
    return int((folder / f"process.{rank}").read_text())


def is_alive(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def seconds_used(process):
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_bytes(process):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1])


@pytest.fixture(
    scope="module",
    params=["mpich", *(pytest.param(f"{name} apart", marks=pytest.mark.full) for name in ("mpich", "openmpi"))],
)
def job(request, root, binary, partner, tmp_path_factory):
    prefix = partner(HERE / f"{request.param.split()[0]}.yml")
    folder = tmp_path_factory.mktemp("mpi")
    link = folder / "libochre_mpi.so"
    sources = [root / "src/engine/hosts/ochre_mpi.c", HERE / "count_sends.c"]
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-DMPI_Isend=counted_send", f"-Wl,-rpath,{prefix}/lib"]
    compiler = os.environ | {"MPICH_CC": "clang", "OMPI_CC": "clang"}
    subprocess.run([prefix / "bin/mpicc", *flags, *sources, "-o", link], env=compiler, check=True)
    with ExitStack() as stack:
        hosts = None
        if request.param.endswith("apart"):
            try:
                hosts = stack.enter_context(Hosts(3, folder))
            except (OSError, subprocess.CalledProcessError) as fault:
                pytest.skip(f"network namespaces need root, iproute2 and TUN: {fault}")
        yield Job(prefix, hosts, link, binary)


@pytest.fixture(scope="module")
def synth(output, tmp_path_factory):
    def write(shape, *flags, kind="Q8_0"):
        path = tmp_path_factory.mktemp("model") / "m.gguf"
        output("synth", shape, kind, path, *flags)
        return path

    return write


@pytest.fixture(scope="module")
def small(synth):
    return synth("qwen3-0.6b", "--tiny", "--layers", 8)


@pytest.mark.parametrize(
    ("shape", "made", "flags"),
    [("qwen3-30b-a3b", [], []), ("bonsai-27b", ["--mtp"], ["--spec-type", "draft-mtp"]), ("gemma-3-4b", [], [])],
)
def test_three_ranks_give_the_tokens_of_one(job, synth, output, text_file, tmp_path, shape, made, flags):
    model = synth(shape, "--tiny", "--layers", 8, *made)
    words = ["run", "-m", model, "-p", text_file.read_text()[:700], "-n", 40, "-c", 1024, *GREEDY, *flags]
    # Open MPI would give it a terminal, on which control codes are spelled out.
    result = job.run(tmp_path, *words, before=f"exec >>{tmp_path}/answer")
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "answer").read_text(errors="replace") == output(*words)
    assert "layers: rank 1 CPU 3, rank 2 CPU 3, rank 0 CPU 3" in result.stderr
    assert "error" not in result.stderr


def test_a_token_takes_one_message_on_each_hop(job, small, tmp_path_factory):
    sends, switched = [], []
    for tokens in (10, 110):
        folder = tmp_path_factory.mktemp("job")
        assert job.run(folder, "run", "-m", small, "-p", "a", "-n", tokens, *GREEDY).returncode == 0
        sends.append([(folder / f"sends.{rank}").stat().st_size for rank in range(3)])
        switched.append(job.hosts and job.hosts.bytes_switched)
    assert [more - fewer for fewer, more in zip(*sends, strict=True)] == [100, 100, 100]
    assert not job.hosts or switched[1] - switched[0] > 110 * 2 * 256 * 4, "the hidden rows took another way"


def test_a_server_answers_a_crowd_and_then_sleeps(job, small, output, tmp_path):
    prompts = [f"{number} " * 30 * number for number in range(1, 8)]
    bodies = [{"prompt": text, "n_predict": 30, "temperature": 0, "ignore_eos": True} for text in prompts]
    words = ["serve", "-m", small, "--port", 0, "-c", 4096, "-t", 1, "--device", "cpu"]
    with job.started(tmp_path, *words, until=r"listening on (\S+).*rank 0 CPU") as (_, found):
        time.sleep(0.5)
        client = job.on_first_host("python", "-c", CLIENT, found[1], json.dumps(bodies))
        answers = json.loads(subprocess.check_output(client, timeout=PATIENCE))
        for text, answer in zip(prompts, answers, strict=True):
            assert answer + "\n" == output("run", "-m", small, "-p", text, "-n", 30, *GREEDY)
        ranks = [rank_process(tmp_path, rank) for rank in range(3)]
        before = [seconds_used(rank) for rank in ranks]
        time.sleep(2)
        assert all(seconds_used(rank) - used < 0.2 for rank, used in zip(ranks, before, strict=True))


def test_bench_counts_every_rank(job, small, output, tmp_path):
    words = ["bench", "-m", small, "-p", 300, "-n", 4, "-r", 1, "-t", "1,2", "-o", "json", "--device", "cpu"]
    result = job.run(tmp_path, *words)
    assert result.returncode == 0, result.stderr
    records = json.loads(result.stdout)
    assert [record["devices"] for record in records] == ["rank 1 CPU/rank 2 CPU/CPU"] * 4
    assert records[0]["host_weight_bytes"] == pytest.approx(json.loads(output(*words))[0]["host_weight_bytes"], 0.02)


def with_memory(folder, mebibytes):
    for rank, amount in enumerate(mebibytes):
        (folder / f"root{rank}/proc").mkdir(parents=True)
        (folder / f"root{rank}/proc/meminfo").write_text(f"MemAvailable: {amount * 1024} kB\n")
    return f"export OCHRE_SYSROOT={folder}/root$rank"


def test_shares_follow_each_hosts_memory_or_the_flag(job, small, tmp_path):
    words = ["run", "-m", small, "-p", "a", "-n", 1, *GREEDY]
    before = with_memory(tmp_path, [200, 100, 600])
    assert "rank 1 CPU 1, rank 2 CPU 6, rank 0 CPU 2" in job.run(tmp_path, *words, before=before).stderr
    assert "rank 1 CPU 3, rank 2 CPU 1, rank 0 CPU 5" in job.run(tmp_path, *words, "-ts", "5,3,1").stderr
    result = job.run(tmp_path, *words, "-c", 1_000_000, before=before)
    assert result.returncode != 0
    assert re.search(r"does not fit on these hosts\. rank \d CPU.*Give -c \d+", result.stderr)


@pytest.mark.full
def test_each_rank_holds_only_its_layers(job, synth, tmp_path):
    model = synth("llama-2-7b", "--layers", 6, kind="Q4_0")
    words = ["serve", "-m", model, "--port", 0, "-c", 256, "-ub", 32, "-t", 1, "--device", "cpu", "-ts", "2,2,3"]
    with job.started(tmp_path, *words, until="rank 0 CPU"):
        shares = [peak_bytes(rank_process(tmp_path, rank)) / model.stat().st_size for rank in range(3)]
    # A layer is 0.13 of the file, the embedding 0.085 and the output matrix 0.085 to 0.125.
    assert shares == pytest.approx([0.27, 0.38, 0.43], abs=0.06)


def test_a_mistake_on_any_rank_ends_the_job_with_its_cause(job, small, synth, tmp_path):
    other = synth("qwen3-0.6b", "--tiny", "--layers", 8, "--seed", 2)
    words = ["run", "-m", small, "-p", "a", "-n", 1, *GREEDY]
    commit = re.search(r"\((\w+)\)", subprocess.check_output([job.binary, "--version"], text=True))[1].encode()
    older = tmp_path / "older"
    older.write_bytes(job.binary.read_bytes().replace(commit + b"\0", b"z" * len(commit) + b"\0"))
    older.chmod(0o755)
    for before, message in [
        (f"[ $rank = 2 ] && more='-m {other}'", r"rank 2: \S+: is not the file that rank 0 has"),
        ("[ $rank = 1 ] && more='-m absent.gguf'", "rank 1: absent.gguf: cannot open"),
        (f"[ $rank = 2 ] && program={older}", r"rank 2: runs ochre \S+ \(z+\), and rank 0 runs"),
        ("more='-ts 1,1'", "rank 0: --tensor-split: has 2 shares, and the job has 3"),
        ("more='-ts 1,0,1'", "rank 1 would get none of the 9 layers"),
        ("[ $rank = 1 ] && OCHRE_MPI_LIBRARY=/absent.so", "mpicc -shared"),
    ]:
        result = job.run(tmp_path, *words, before=before)
        assert result.returncode != 0
        assert re.search(message, result.stderr), result.stderr


@pytest.mark.parametrize("victim", [0, 1, 2])
def test_a_killed_rank_ends_the_job(job, small, tmp_path, victim):
    words = ["run", "-m", small, "-p", "a", "-c", 100_000, *GREEDY]
    with job.started(tmp_path, *words, until=r"rank 0 CPU.*\n.{20}") as (process, _):
        ranks = [rank_process(tmp_path, rank) for rank in range(3)]
        os.kill(ranks[victim], signal.SIGKILL)
        assert process.wait(PATIENCE) != 0
    assert f"error: rank {victim}: was killed" in (tmp_path / "log").read_text(errors="replace")
    time.sleep(0.5)
    assert not any(map(is_alive, ranks))


def test_a_host_that_falls_silent_ends_the_job(job, small, tmp_path):
    words = ["run", "-m", small, "-p", "a", "-c", 100_000, *GREEDY]
    before = "export OCHRE_MPI_TIMEOUT=2"
    with job.started(tmp_path, *words, until=r"rank 0 CPU.*\n.{20}", before=before) as (process, _):
        os.kill(rank_process(tmp_path, 2), signal.SIGSTOP)
        assert process.wait(PATIENCE) != 0
    assert "a batch has not come back in 2 s" in (tmp_path / "log").read_text(errors="replace")


def test_rpc_points_to_mpirun(error, model):
    assert "mpirun -n N ochre" in error("run", "-m", model, "-p", "a", "--rpc", "box:50052")
