"""Each shell, given its script, completes as the flag tables say."""

import os
import re
import select
import shutil
import subprocess

import pytest
from mock_registry import HOST, install

BASH = """source "$1"; COMP_LINE=$2 COMP_POINT=${#2}
compopt() { [[ $2 == default ]] && compgen -f -- "${COMP_LINE##* }"; }
_ochre; printf '%s\\n' "${COMPREPLY[@]}" """
POWERSHELL = ". $env:SCRIPT; (TabExpansion2 $env:LINE $env:LINE.Length).CompletionMatches.ListItemText"
# A widget that completes, and prints what each call of compadd would offer.
ZSH = """autoload -U compinit; compinit -D -u; source $SCRIPT
compadd() {
  local -a found
  [[ $* == *-[ADO]' '* ]] || builtin compadd -O found "$@"
  (($#found)) && print -rl -- "" ${found/#/=}
  builtin compadd "$@"
}
finish() { zle complete-word; print -l "" END$((1 + 1)) }; zle -N finish; bindkey '^T' finish
"""


def ask_zsh(line, options):
    terminal, side = os.openpty()
    with subprocess.Popen(
        ["zsh", "-f", "-i"], stdin=side, stdout=side, stderr=side, start_new_session=True, **options
    ) as zsh:
        os.write(terminal, f"source setup.zsh\n{line}\x14".encode())
        screen = b""
        while b"END2" not in screen and select.select([terminal], [], [], 120)[0]:
            screen += os.read(terminal, 65536)
        zsh.kill()
    os.close(terminal), os.close(side)
    return "\n".join(re.findall(r"^=(\S+)", screen.decode(), re.M))


@pytest.fixture(
    params=["bash", *(pytest.param(shell, marks=pytest.mark.full) for shell in ["zsh", "fish", "powershell"])]
)
def complete(request, binary, output, tmp_path, ollama_store):
    shell = request.param
    program = "pwsh" if shell == "powershell" else shell
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the path")
    script = tmp_path / "script.ps1"
    script.write_text(output("completions", shell))
    (tmp_path / "setup.zsh").write_text(ZSH)
    (tmp_path / "model.gguf").touch()
    for tag in ["4b", "8b"]:
        install(ollama_store, f"{HOST}/library/qwen3/{tag}", b"weights")
    env = {"PATH": f"{binary.parent}:{os.environ['PATH']}", "LLAMA_CACHE": tmp_path, "HOME": tmp_path, "SCRIPT": script}
    env |= {"TERM": "dumb", "POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off"}

    def run(line):
        options = {"env": os.environ | env | {"LINE": line}, "cwd": tmp_path}
        command = {
            "bash": ["bash", "-c", BASH, "bash", script, line],
            "fish": ["fish", "--no-config", "-c", "source $SCRIPT; complete -C $LINE"],
            "powershell": ["pwsh", "-NoProfile", "-Command", POWERSHELL],
        }.get(shell)
        text = subprocess.check_output(command, text=True, **options) if command else ask_zsh(line, options)
        return {choice.split("\t")[0] for choice in text.splitlines() if choice}

    return run


def test_commands_flags_files_and_models(complete):
    assert complete("ochre ben") == {"bench", "bench-card"}
    assert complete("ochre run --chat-template-") == {"--chat-template-file", "--chat-template-kwargs"}
    assert complete("ochre bench -m x --repe") == {"--repetitions"}
    assert complete("ochre bench -m mod") == {"model.gguf"}
    assert complete("ochre rm qw") == {"qwen3:4b", "qwen3:8b"}
    assert complete("ochre run qwen3:4") in ({"qwen3:4b"}, {"4b"})  # bash replaces what follows the colon
    assert complete("ochre completions f") == {"fish"}


def test_every_command_has_its_flags(output):
    script = output("completions", "bash")
    for command in re.findall(r"^  ([a-z][\w-]+)", output("--help"), re.M):
        flags = " ".join(re.findall(r"^  ((?:-\S+ ?)+)", output(command, "-h"), re.M)).split()
        assert re.search(rf" {command}\)\n.*\n *flags='(.*)'", script)[1].split() == flags


def test_a_shell_must_be_named(error):
    assert "bash zsh fish powershell" in error("completions")
    assert "expected one of" in error("completions", "tcsh")
