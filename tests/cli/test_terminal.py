"""`ochre run` as a chat, through a pseudo-terminal."""

import fcntl
import os
import re
import select
import subprocess
import termios

import pytest

PATIENCE_SECONDS = 120
UP, LEFT, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"


class Chat:
    def __init__(self, command):
        self.terminal, side = os.openpty()
        termios.tcsetwinsize(side, (24, 200))
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=side,
            stdout=side,
            stderr=side,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(side)
        self.unread = b""
        self.await_prompt()

    def expect(self, pattern):
        while not (found := re.search(pattern.encode(), self.unread, re.S)):
            assert select.select([self.terminal], [], [], PATIENCE_SECONDS)[0], self.unread
            self.unread += os.read(self.terminal, 65536)
        self.unread = self.unread[found.end() :]
        return found

    def await_prompt(self, mark=">"):
        self.expect(rf"\?2004h{mark} ")  # the prompt, after the request to have pastes marked
        # The prompt is drawn a moment before the terminal stops editing lines itself.
        while termios.tcgetattr(self.terminal)[3] & termios.ICANON:
            assert self.process.poll() is None
            os.sched_yield()

    def type(self, keys):
        os.write(self.terminal, keys.encode())

    def counts(self):
        """Waits for the end of an answer, and returns the tokens read, reused and generated."""
        return tuple(map(int, self.expect(r"(\d+) tokens read, (\d+) reused, (\d+) generated").groups()))

    def prompt_length(self, keys):
        self.type(keys + "\r")
        read, reused, _ = self.counts()
        self.await_prompt()
        return read + reused

    def clear(self):
        self.type("/clear\r")
        self.await_prompt()

    def status(self):
        return self.process.wait(PATIENCE_SECONDS)


@pytest.fixture
def start(binary, model):
    chats = []

    def run(*args):
        chats.append(Chat([binary, "run", "-m", model, "--ignore-eos", "-s", 1, *args]))
        return chats[-1]

    yield run
    for chat in chats:
        chat.process.kill()
        chat.process.wait()
        os.close(chat.terminal)


def framed(text):
    return len(f"user:{text};assistant:".encode())


def test_a_later_turn_reuses_the_earlier_one(start):
    chat = start("-n", 4)
    assert chat.prompt_length("one") == framed("one")
    chat.type("two\r")
    read, reused, generated = chat.counts()
    assert reused >= framed("one") and read >= framed("two") and generated == 4


def test_lines_can_be_edited_recalled_and_continued(start):
    chat = start("-n", 1, "-no-cnv")
    assert chat.prompt_length("abc") == 3
    assert chat.prompt_length(UP + "de") == 5
    assert chat.prompt_length("t-h" + LEFT + "\x7f") == 1  # "th" is one token
    assert chat.prompt_length("é語") == 5
    chat.type("ab\\\r")
    chat.await_prompt(r"\|")
    assert chat.prompt_length("c") == 4


def test_pasted_lines_are_one_message(start):
    chat = start("-n", 1)
    assert chat.prompt_length("a \x1b[200~b\r\té\rc\x1b[201~ d") == framed("a b\n\té\nc d")


def test_clear_forgets_the_turns_and_keeps_the_system_prompt(start):
    chat = start("-n", 1, "-sys", "Be")
    first = chat.prompt_length("one")
    assert first == len("system:Be;") + framed("one") < chat.prompt_length("one")
    chat.clear()
    assert chat.prompt_length("one") == first


def test_commands_do_not_reach_the_model(start):
    chat = start("-n", 1)
    for line, expected in [("/help", "/regen"), ("/HELP ", "/glob"), ("/hlep", "unknown command"), ("/read x", "open")]:
        chat.type(line + "\r")
        chat.expect(expected)
        chat.await_prompt()
    for message in ["/usr/bin is?", " /help", "/no_think a"]:
        assert chat.prompt_length(message) == chat.prompt_length("/regen") == framed(message) - message.count("th")
        chat.clear()


def test_ctrl_c_stops_the_answer_and_not_the_program(start):
    # The answer would outlast the test: the terminal's buffer fills, and holds the program up, long before its end.
    chat = start("-n", 100_000, "-c", 200_000)
    for turn in ("one", "two"):
        chat.type(turn + "\r")
        chat.expect(turn + r"\r\n.{40}")
        chat.type(CTRL_C)
        assert 0 < chat.counts()[2] < 100_000
        chat.await_prompt()
    chat.type(CTRL_D)
    assert chat.status() == 0


def test_ctrl_c_at_the_prompt_drops_the_line(start):
    chat = start("-n", 1)
    chat.type("a mistake")
    chat.expect("a mistake")
    chat.type(CTRL_C)
    chat.await_prompt()
    assert chat.prompt_length("b") == framed("b")


def test_a_turn_that_does_not_fit_leaves_the_chat_usable(start):
    chat = start("-n", 1, "-c", 64)
    chat.type("x" * 70 + "\r")
    chat.expect("the context holds 64; type /clear")
    chat.await_prompt()
    assert chat.prompt_length("b") == framed("b")


@pytest.mark.parametrize(("flags", "keys"), [([], "/exit\r"), ([], CTRL_D), (["-st"], "a\r")])
def test_leaving_restores_the_terminal(start, flags, keys):
    chat = start("-n", 1, *flags)
    chat.type(keys)
    assert chat.status() == 0
    assert termios.tcgetattr(chat.terminal)[3] & termios.ECHO


@pytest.mark.parametrize(("flags", "reused"), [((), len("user:one;")), (("--ctx-checkpoints", 0), 0)])
def test_a_recurrent_model_goes_back_to_the_end_of_the_last_question(start, write_model, flags, reused):
    # Like a thinking model's, this template opens an answer in a way that it drops once the answer is past.
    template = (
        "{% for message in messages %}{{ message.role }}:{{ message.content }};{% endfor %}"
        "{% if add_generation_prompt %}<hmm>{% endif %}"
    )
    chat = start("-m", write_model({"tokenizer.chat_template": template}, architecture="qwen35"), "-n", 9, *flags)
    chat.prompt_length("one")
    chat.type("two\r")
    assert chat.counts()[1] == reused


@pytest.mark.parametrize("words", ["run -i", "llama-cli", "llama-completion"])
def test_a_chat_can_go_on_after_its_first_prompt(binary, model, words):
    chat = Chat([binary, *words.split(), "-m", model, "-p", "one", "-n", 4, "--ignore-eos", "-c", 64])
    chat.type("x" * 64 + "\r")
    assert int(chat.expect(r"would have (\d+) tokens")[1]) >= framed("one") + framed("x" * 64)
    chat.await_prompt()
    chat.type("/bye\r")
    assert chat.status() == 0
    os.close(chat.terminal)
