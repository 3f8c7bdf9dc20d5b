"""Times `--ssh` through a real sshd, also behind a slow link, and `termigo term` on a real tmux."""

import json
import queue
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from pathlib import Path

from bench_cases import Bench, Step


def delay(source: socket.socket, target: socket.socket, seconds: float) -> None:
    pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()

    def deliver() -> None:
        while (piece := pieces.get())[1]:
            time.sleep(max(0, piece[0] - time.monotonic()))
            target.sendall(piece[1])
        target.close()

    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=deliver, daemon=True).start()
    try:
        while data := source.recv(1 << 16):
            pieces.put((time.monotonic() + seconds, data))
    except OSError:
        pass
    pieces.put((0, b""))


def serve_once(listener: socket.socket, config: Path, round_trip: float) -> None:
    near, own = listener.accept()[0], socket.create_server(("127.0.0.1", 0))
    far = socket.create_connection(own.getsockname())
    its = own.accept()[0]
    sshd = shutil.which("sshd", path="/usr/sbin:/usr/bin") or "sshd"
    threading.Thread(target=delay, args=(near, far, round_trip / 2), daemon=True).start()
    threading.Thread(target=delay, args=(far, near, round_trip / 2), daemon=True).start()
    subprocess.run([sshd, "-i", "-f", config], stdin=its.fileno(), stdout=its.fileno(), check=False)


class Remote(Bench):
    def environment(self, home: Path) -> dict[str, str]:
        return super().environment(home) | {"TERMIGO_SSH": f"ssh -F {home}/client"}


def over_ssh(script: list[Step], round_trip: float = 0) -> Callable[[Bench], list[float]]:
    def once(bench: Bench, home: Path) -> list[float]:
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / "key"], check=True)
        (home / ".local/bin").mkdir(parents=True)
        (home / ".local/bin/termigo").symlink_to(bench.binary)
        listener = socket.create_server(("127.0.0.1", 0))
        (home / "server").write_text(
            f"HostKey {home}/key\nAuthorizedKeysFile {home}/key.pub\nStrictModes no\nUsePAM no\nSetEnv HOME={home}\n"
        )
        (home / "known").write_text("pi " + (home / "key.pub").read_text())
        (home / "client").write_text(
            f"HostName 127.0.0.1\nPort {listener.getsockname()[1]}\nIdentityFile {home}/key\n"
            f"IdentityAgent none\nUserKnownHostsFile {home}/known\nHostKeyAlias pi\n"
        )
        threading.Thread(target=serve_once, args=(listener, home / "server", round_trip), daemon=True).start()
        first, wall, *_ = bench.turn(home, [*script, "done"], "--yolo", f"--ssh=pi:{bench.work}")
        return [first, wall]

    return lambda bench: bench.medians(lambda home: once(Remote(bench.binary, bench.work), home))


def send(line: str) -> Callable[[Bench], list[float]]:
    def once(bench: Bench, home: Path) -> list[float]:
        environment = bench.environment(home) | {"TMUX_TMPDIR": str(home)}

        def term(*words: str) -> float:
            start = time.monotonic()
            done = subprocess.run([bench.binary, "term", *words], env=environment, capture_output=True, check=True)
            assert json.loads(done.stdout)["endedBy"] == "end"
            return (time.monotonic() - start) * 1000

        try:
            opening = term("open", "--title", "it", "--command", "bash --norc")
            return [opening, term("send", "--session", "it", "--text", line, "--until-end")]
        finally:
            subprocess.run(["tmux", "kill-server"], env=environment, check=False)

    return lambda bench: bench.medians(lambda home: once(bench, home))


WRITES: list[Step] = [("write", {"path": f"file{number}", "content": "text"}) for number in range(20)]
COLUMNS = ["first request or open, ms", "whole run or send, ms"]
CASES: dict[str, Callable[[Bench], list[float]]] = {
    "ssh: one answer": over_ssh([]),
    "ssh: 20 writes": over_ssh(WRITES),
    "ssh: a command that prints 200 MB": over_ssh([("bash", {"command": "yes | head -c 200000000"})]),
    "ssh, 100 ms round trip: one answer": over_ssh([], 0.1),
    "ssh, 100 ms round trip: 20 writes": over_ssh(WRITES, 0.1),
    "term: echo": send("echo it"),
    "term: 9,000 lines": send("seq 9000"),
    "term: 1,000,000 lines": send("seq 1000000"),
}
