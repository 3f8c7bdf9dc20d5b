"""Times the terminal interface on a 44x20 pseudo-terminal."""

import fcntl
import os
import pty
import select
import struct
import termios
import time
from collections.abc import Callable
from pathlib import Path

from bench_cases import Bench, Step, status_of

SECTION = (
    "## Step\n\nThe **parser** reads `config.toml` once, checks every key, and reports the line of the first "
    "mistake.\n\n- one\n- two\n\n```rust\nlet value = parse(1)?;\n```\n\n"
)


class Session:
    def __init__(self, bench: Bench, home: Path) -> None:
        self.bench, self.written = bench, 0
        self.started = time.monotonic()
        self.pid, self.terminal = pty.fork()
        if self.pid == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("HHHH", 20, 44, 0, 0))
            os.chdir(bench.work)
            os.execve(bench.binary, [str(bench.binary), "--yolo"], bench.environment(home))
        self.read_until("a task")
        self.start_time = time.monotonic() - self.started

    def read_until(self, wanted: str) -> None:
        seen = b""
        while wanted.encode() not in seen:
            if not select.select([self.terminal], [], [], 60)[0]:
                raise TimeoutError(f"{wanted!r} never came after {seen[-300:]!r}")
            more = os.read(self.terminal, 1 << 16)
            seen, self.written = seen[-100:] + more, self.written + len(more)

    def settle(self) -> None:
        while select.select([self.terminal], [], [], 0.02)[0]:
            self.written += len(os.read(self.terminal, 1 << 16))

    def time(self, keys: str, wanted: str) -> float:
        """Seconds from sending the keys to seeing the text."""
        self.settle()
        start = time.monotonic()
        for offset in range(0, len(keys), 1000):
            os.write(self.terminal, keys[offset : offset + 1000].encode())
            if offset + 1000 < len(keys) and select.select([self.terminal], [], [], 0)[0]:
                self.written += len(os.read(self.terminal, 1 << 16))
        self.read_until(wanted)
        return time.monotonic() - start

    def echo(self, draft: str) -> float:
        """The slowest of 50 keys but one."""
        self.time(draft + "#", "#")
        return sorted(self.time("%", "%") for _ in range(50))[-2]

    def answer(self, text: str) -> float:
        self.bench.model.script = [text + "\n\nFINISHED"]
        return self.time("go\r", "FINISHED")

    def stop(self, key: str) -> float:
        command: Step = ("bash", {"command": "trap '' TERM; echo $((6 * 7))nd; sleep 60"})
        self.bench.model.script = [command]
        self.time("go\r", "42nd")
        return self.time(key, "Stopped.")

    def close(self) -> list[float]:
        """CPU ms, peak MB and terminal kB."""
        # The process that was started only stands in for its child, so the two are added up.
        child = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()[0]
        peak = sum(status_of(int(pid), "VmHWM") for pid in (self.pid, child))
        os.close(self.terminal)
        usage = os.wait4(self.pid, 0)[2]
        return [(usage.ru_utime + usage.ru_stime) * 1000, peak / 1024, self.written / 1000]


def measure(bench: Bench, act: Callable[[Session], float]) -> list[float]:
    def once(home: Path) -> list[float]:
        session = Session(bench, home)
        return [act(session) * 1000, *session.close()]

    return bench.medians(once)


def case(act: Callable[[Session], float]) -> Callable[[Bench], list[float]]:
    return lambda bench: measure(bench, act)


COLUMNS = ["ms", "CPU ms", "peak MB", "terminal kB"]
CASES: dict[str, Callable[[Bench], list[float]]] = {
    "start to prompt": case(lambda session: session.start_time),
    "key to echo, empty draft": case(lambda session: session.echo("")),
    "key to echo, 100 kB on one line": case(lambda session: session.echo("a draft of words " * 6000)),
    "key to echo, 100 kB of CJK lines": case(lambda session: session.echo("日本語の下書きです。\n" * 3300)),
    "paste 1 MB": case(lambda session: session.time("\x1b[200~" + "a line\r" * 150_000 + "\x1b[201~", "pasted")),
    "Esc to stopped": case(lambda session: session.stop("\x1b")),
    "Ctrl+C to stopped": case(lambda session: session.stop("\x03")),
    "100 kB of Markdown": case(lambda session: session.answer(SECTION * 620)),
    "1 MB of Markdown": case(lambda session: session.answer(SECTION * 6200)),
    "1 MB in one code block": case(lambda session: session.answer("```c\n" + "int x = 1; // one\n" * 55_000 + "```")),
    "100 kB in one table": case(lambda session: session.answer("a|b\n-|-\n" + "a first cell|a second\n" * 4500)),
    "@path in 20,000 files": lambda bench: measure(bench.tree(), lambda session: session.time("@f19999", "file19999")),
}
