#!/usr/bin/env python3
"""Runs one file on three network namespaces, with ochre under MPI and llama.cpp over RPC, and on one host with each.

The hosts share this machine's cores, so this shows the cost of the links, and not the gain of more machines.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from namespaces import Hosts
from programs import add_common_flags, print_row, print_titles, run

ROOT = Path(__file__).resolve().parent.parent
RPC_PORT = 50052


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--mpi", type=Path, required=True, help="the folder that has bin/mpirun and bin/mpicc")
    parser.add_argument("--llama-bench", required=True, help="the peer's program, built with RPC")
    parser.add_argument("--rpc-server", required=True, help="the peer's server")
    parser.add_argument("--delay", type=float, default=1, help="milliseconds, each way (1)")
    parser.add_argument("-p", "--prompt", type=int, default=512)
    parser.add_argument("-n", "--generate", type=int, default=128)
    add_common_flags(parser)
    options = parser.parse_args()
    threads = options.threads or 1
    test = ["-m", options.model, "-p", options.prompt, "-n", options.generate, "-r", 5, "-t", threads, "-o", "json"]
    ours = [options.ochre, "bench", *test, "--device", options.device]
    peer = [options.llama_bench, *test, "-fa", 1]

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        hosts = stack.enter_context(Hosts(3, folder, options.delay / 1000))
        link = folder / "libochre_mpi.so"
        flags = ["-shared", "-fPIC", "-O2", f"-Wl,-rpath,{options.mpi}/lib"]
        run(options.mpi / "bin/mpicc", *flags, ROOT / "src/engine/hosts/ochre_mpi.c", "-o", link)
        for host in (1, 2):
            command = hosts.on(host, options.rpc_server, "-H", hosts.addresses[host], "-p", RPC_PORT, "-t", threads)
            server = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            )
            stack.callback(server.kill)
        time.sleep(1)
        # Two thirds of the layers go to the servers, and the rest stay with the client.
        layers = json.loads(run(options.ochre, "fit", "-m", options.model, "--json", "--device", "cpu"))["devices"]
        remote = ["--rpc", ",".join(f"{address}:{RPC_PORT}" for address in hosts.addresses[1:])]
        remote += ["-ngl", str(layers[0]["layers"] * 2 // 3)]
        commands = {
            "ochre, one host": ours,
            "ochre, three hosts": hosts.on(0, *hosts.mpirun(options.mpi), "env", f"OCHRE_MPI_LIBRARY={link}", *ours),
            "llama.cpp, one host": peer,
            "llama.cpp, three hosts": hosts.on(0, *peer, *remote),
        }
        print_titles(["Program", f"pp{options.prompt}", f"tg{options.generate}"])
        for name, words in commands.items():
            records = json.loads(run(*words))
            print_row([name, *(f"{statistics.median(record['samples_ts']):.1f}" for record in records)])


if __name__ == "__main__":
    main()
