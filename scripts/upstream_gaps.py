#!/usr/bin/env python3
"""Lists the architectures, tensor types, pre-tokenizers, flags and routes of a llama.cpp source tree that ochre lacks.

What ochre supports is queried from the built program. The report is Markdown on stdout. The exit status is 0 whatever
it lists, and 1 if the source tree or the program's output cannot be parsed.
"""

import argparse
import ast
import http.client
import operator
import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

TIMEOUT_SECONDS = 120
SizedT = TypeVar("SizedT", bound=Sized)


class ParseError(Exception):
    """The source tree or the program's output does not have the expected layout."""


@dataclass(frozen=True)
class TensorType:
    name: str
    type_id: int
    block_size: int
    block_bytes: int


@dataclass(frozen=True)
class Option:
    flags: list[str]
    variable: str | None = None


# What llama.cpp supports


def require_count(items: SizedT, min_count: int, category: str) -> SizedT:
    """Each `min_count` is about half of the count in December 2026."""
    if len(items) < min_count:
        raise ParseError(f"found {len(items)} {category}, expected at least {min_count}; the layout has changed")
    return items


def read_cpp(path: Path) -> str:
    """Returns the source at `path` without its comments."""
    literal = r"""R"(\w*)\(.*?\)\2"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
    return re.sub(rf"({literal})|//[^\n]*|/\*.*?\*/", r"\1", path.read_text(encoding="utf-8"), flags=re.S)


def parse_architectures(source: Path) -> list[str]:
    entries = re.findall(r'\{\s*LLM_ARCH_(\w+),\s*"([^"]+)"', read_cpp(source / "src/llama-arch.cpp"))
    return require_count([name for constant, name in entries if constant != "UNKNOWN"], 90, "architectures")


def evaluate_integer(node: ast.expr, constants: dict[str, str]) -> int:
    """Evaluates arithmetic on integers and `constants`, without executing code from the source tree."""
    operators: dict[type[ast.operator], Callable[[int, int], int]] = {
        ast.Add: operator.add,
        ast.Sub: operator.sub,
        ast.Mult: operator.mul,
        ast.FloorDiv: operator.floordiv,
    }
    match node:
        case ast.Constant(value=int(value)):
            return value
        case ast.Name(id=name) if name in constants:
            return int(constants[name])
        case ast.BinOp(left=left, op=operation, right=right) if type(operation) in operators:
            return operators[type(operation)](evaluate_integer(left, constants), evaluate_integer(right, constants))
    raise ParseError(f"cannot evaluate `{ast.unparse(node)}` in GGML_QUANT_SIZES")


def parse_tensor_types(source: Path) -> list[TensorType]:
    python_source = (source / "gguf-py/gguf/constants.py").read_text(encoding="utf-8")
    constants = dict(re.findall(r"^(\w+) *= *(\d+)\b", python_source, re.M))
    sizes = {
        name: [evaluate_integer(ast.parse(text, mode="eval").body, constants) for text in expressions]
        for name, *expressions in re.findall(r"GGMLQuantizationType\.(\w+): *\((.+), *(.+)\)", python_source)
    }
    require_count(sizes, 18, "tensor type sizes")
    entries = re.findall(r"\bGGML_TYPE_(\w+)\s*=\s*(\d+)", read_cpp(source / "ggml/include/ggml.h"))
    # A type that gguf-py does not list yet is probed with the size of F32.
    types = [TensorType(name, int(type_id), *sizes.get(name, [1, 4])) for name, type_id in entries if name != "COUNT"]
    return require_count(types, 18, "tensor types")


def parse_pretokenizers(source: Path) -> list[str]:
    names = re.findall(r'tokenizer_pre\s*==\s*"([^"]+)"', read_cpp(source / "src/llama-vocab.cpp"))
    return require_count(sorted(set(names)), 50, "pre-tokenizers")


def parse_common_options(source: Path, example: str) -> list[Option]:
    """Returns the options that common/arg.cpp gives to LLAMA_EXAMPLE_<example>."""
    text = read_cpp(source / "common/arg.cpp")

    def parse_examples(method: str, definition: str) -> set[str]:
        match = re.search(rf"\.{method}\(([^)]*)\)", definition)
        if not match:
            return set()
        named_list = re.search(rf"\b{match[1]}\s*=\s*\{{([^}}]*)", text) if match[1].isidentifier() else None
        examples = set(re.findall(r"LLAMA_EXAMPLE_(\w+)", (named_list or match)[1]))
        return require_count(examples, 1, f"examples in `{match[0]}`")

    options = []
    for definition in re.split(r"\badd_opt\s*\(", text)[1:]:
        flag_lists = re.match(r"\s*common_arg\s*\(((?:\s*\{[^}]*\},)+)", definition)
        flags = re.findall(r'"(-[^"]+)"', flag_lists[1] if flag_lists else "")
        require_count(flags, 1, f"flags in `add_opt({' '.join(definition[:60].split())}`")
        examples = parse_examples("set_examples", definition) or {"COMMON"}
        if examples & {"COMMON", example} and example not in parse_examples("set_excludes", definition):
            variable = re.search(r'\.set_env\(\s*"(LLAMA_ARG_\w+)"', definition)
            options.append(Option(flags, variable[1] if variable else None))
    require_count([option for option in options if option.variable], 40, f"variables of LLAMA_EXAMPLE_{example}")
    return require_count(options, 100, f"options of LLAMA_EXAMPLE_{example}")


def parse_bench_options(source: Path) -> list[Option]:
    conditions = re.findall(r"\bif\s*\((arg\s*==[^)]*)\)", read_cpp(source / "tools/llama-bench/llama-bench.cpp"))
    options = [Option(re.findall(r'"(-[^"]+)"', condition)) for condition in conditions]
    return require_count([option for option in options if option.flags], 20, "options of llama-bench")


def parse_routes(source: Path) -> list[tuple[str, str]]:
    """Returns (method, path) pairs. A WebSocket route starts with a GET request."""
    text = "".join(read_cpp(path) for path in sorted((source / "tools/server").rglob("*.cpp")))
    calls = re.findall(r'(?:\.|->)(get|post|put|patch|del|ws)\s*\(\s*"(/[^"]*)"\s*,', text)
    routes = {({"del": "DELETE", "ws": "GET"}.get(method, method.upper()), path) for method, path in calls}
    return require_count(sorted(routes, key=lambda route: route[::-1]), 30, "routes")


# What ochre supports


def pack_string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


class Program:
    """The ochre binary, isolated from the user's settings and caches in `work_directory`."""

    def __init__(self, binary: Path, work_directory: Path) -> None:
        self.binary = binary.resolve()
        self.work_directory = work_directory
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
        self.environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME", "HF_HOME"], str(work_directory))

    def run(self, *arguments: str | Path, check: bool = False) -> subprocess.CompletedProcess[str]:
        command = [self.binary, *arguments]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        if result.returncode not in ([0] if check else [0, 1]):
            raise ParseError(f"`ochre {arguments[0]}` exited with status {result.returncode}: {result.stderr.strip()}")
        return result

    def write_gguf(self, metadata: dict[str, str | list[str]], tensor_type: TensorType | None = None) -> Path:
        """Writes a file with `metadata` and one matrix of zeros, in F32 unless `tensor_type` is given."""
        tensor_type = tensor_type or TensorType("F32", 0, 1, 4)
        header = struct.pack("<4sIQQ", b"GGUF", 3, 1, len(metadata))
        for key, value in metadata.items():
            if isinstance(value, str):
                header += pack_string(key) + struct.pack("<I", 8) + pack_string(value)
            else:
                header += pack_string(key) + struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(pack_string, value))
        row_count, block_count = 32, 256
        shape = (block_count * tensor_type.block_size, row_count)
        header += pack_string("token_embd.weight") + struct.pack("<I2QIQ", 2, *shape, tensor_type.type_id, 0)
        path = self.work_directory / "probe.gguf"
        path.write_bytes(header + bytes(-len(header) % 32 + row_count * block_count * tensor_type.block_bytes))
        return path

    def parse_help(self, command: str) -> dict[str, str]:
        """Maps each flag of `command` to its description."""
        text = self.run(command, "--help", check=True).stdout
        entries = re.findall(r"^  ((?:-\S+ ?)+)(?:[^\s-]\S*)?\s+(.*)", text, re.M)
        descriptions = {flag: description for flags, description in entries for flag in flags.split()}
        return require_count(descriptions, 5, f"flags in `ochre {command} --help`")

    @contextmanager
    def serve(self) -> Iterator[int]:
        """Runs a server with a tiny random model on loopback, and yields its port once it is ready."""
        model_path, log_path = self.work_directory / "tiny.gguf", self.work_directory / "server.log"
        self.run("synth", self.parse_help("synth")["--shape"].split()[0], "F16", model_path, "--tiny", check=True)
        flags = ["--host", "127.0.0.1", "--port", "0", "--device", "cpu", "-c", "256", "-n", "1", "-t", "1"]
        command: list[str | Path] = [self.binary, "llama-server", "-m", model_path, *flags]
        with log_path.open("w") as log, subprocess.Popen(command, env=self.environment, stderr=log) as process:
            try:
                deadline = time.monotonic() + TIMEOUT_SECONDS
                while process.poll() is None and time.monotonic() < deadline:
                    address = re.search(r"http://127\.0\.0\.1:(\d+)\s", log_path.read_text())
                    if address and send_request(int(address[1]), "GET", "/health")[0] == 200:
                        yield int(address[1])
                        return
                    time.sleep(0.05)
                raise ParseError(f"the server did not become ready: {log_path.read_text().strip()}")
            finally:
                process.kill()


def send_request(port: int, method: str, path: str) -> tuple[int, str | None]:
    """Returns the status and content type. The response body is not read, since it may be an endless stream."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS)) as connection:
        connection.request(method, path, None if method == "GET" else "{}", {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.getheader("Content-Type")


def find_architecture_gaps(program: Program, names: list[str]) -> list[str]:
    result = program.run("inspect", program.write_gguf({"general.architecture": "no-such-architecture"}))
    supported = re.search(r"no-such-architecture.* one of: (.*)", result.stdout + result.stderr)
    if not supported:
        raise ParseError("`ochre inspect` does not list the supported architectures for an unknown one")
    return sorted(set(names) - set(supported[1].split(", ")))


def find_tensor_type_gaps(program: Program, tensor_types: list[TensorType]) -> list[str]:
    # The GGUF reader also knows types that no back end computes with.
    weight_formats = program.parse_help("synth")["--type"].upper().split()

    def is_supported(tensor_type: TensorType) -> bool:
        if tensor_type.name not in weight_formats:
            return False
        # Forks reuse type ids, so the type must also be reported under upstream's name.
        path = program.write_gguf({"general.architecture": "llama"}, tensor_type)
        output = program.run("inspect", path, "--tensors").stdout
        return bool(re.search(rf"^token_embd\.weight +{tensor_type.name} ", output, re.M | re.I))

    return [
        f"{tensor_type.name} ({tensor_type.type_id})" for tensor_type in tensor_types if not is_supported(tensor_type)
    ]


def find_pretokenizer_gaps(program: Program, names: list[str]) -> list[str]:
    def is_supported(name: str) -> bool:
        metadata: dict[str, str | list[str]] = {
            "general.architecture": "llama",
            "tokenizer.ggml.model": "gpt2",
            "tokenizer.ggml.pre": name,
            "tokenizer.ggml.tokens": ["a", "b", "ab"],
            "tokenizer.ggml.merges": ["a b"],
        }
        return program.run("tokenize", "-m", program.write_gguf(metadata), "-p", "ab").returncode == 0

    return [name for name in names if not is_supported(name)]


def find_option_gaps(program: Program, command: str, options: list[Option]) -> list[str]:
    """Returns a line for each option with spellings that `command` lacks, or whose values it refuses."""
    descriptions = program.parse_help(command)
    variables = set(re.findall(r"LLAMA_ARG_\w+", " ".join(descriptions.values())))
    gaps = []
    for option in options:
        spellings = [*option.flags, *([option.variable] if option.variable else [])]
        missing = [spelling for spelling in spellings if spelling not in descriptions and spelling not in variables]
        description = "\n".join(descriptions.get(flag, "") for flag in option.flags)
        if restriction := re.search(r"^(Refused|Only \S+):", description, re.M):
            gaps.append(" ".join(spellings) + f" ({restriction[1].lower()})")
        elif missing:
            known_flags = [flag for flag in option.flags if flag not in missing]
            gaps.append(" ".join(missing) + (f" (has {known_flags[-1]})" if known_flags else ""))
    return gaps


def find_route_gaps(program: Program, routes: list[tuple[str, str]]) -> list[str]:
    def is_supported(port: int, method: str, path: str) -> bool:
        response = send_request(port, method, re.sub(r":\w+", "0", path))
        if response[0] in (404, 405, 501):
            return False
        # A route with a parameter, such as /models/NAME, also answers paths that it does not implement.
        return ":" in path or response != send_request(port, method, path + "-no-such-route")

    with program.serve() as port:
        return [f"{method} {path}" for method, path in routes if not is_supported(port, method, path)]


def format_section(title: str, upstream_count: int, gaps: list[str]) -> str:
    if len(gaps) == upstream_count:
        raise ParseError(f"{title}: ochre appears to support none; the probe no longer matches the program")
    return f"## {title}: {len(gaps)} of {upstream_count} missing\n\n" + "".join(f"- `{gap}`\n" for gap in gaps)


def create_report(source: Path, program: Program) -> Iterable[str]:
    architectures = parse_architectures(source)
    tensor_types = parse_tensor_types(source)
    pretokenizers = parse_pretokenizers(source)
    routes = parse_routes(source)
    options_by_command = {
        "llama-server": parse_common_options(source, "SERVER"),
        "llama-cli": parse_common_options(source, "CLI"),
        "llama-bench": parse_bench_options(source),
    }
    yield format_section("Architectures", len(architectures), find_architecture_gaps(program, architectures))
    yield format_section("Tensor types", len(tensor_types), find_tensor_type_gaps(program, tensor_types))
    yield format_section("Pre-tokenizers", len(pretokenizers), find_pretokenizer_gaps(program, pretokenizers))
    for command, options in options_by_command.items():
        yield format_section(f"Flags of {command}", len(options), find_option_gaps(program, command, options))
    yield format_section("Routes", len(routes), find_route_gaps(program, routes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a llama.cpp source tree")
    parser.add_argument("binary", type=Path, help="the built ochre program")
    arguments = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as work_directory:
            print("\n".join(create_report(arguments.source, Program(arguments.binary, Path(work_directory)))), end="")
    except (ParseError, OSError, SyntaxError, subprocess.TimeoutExpired) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
