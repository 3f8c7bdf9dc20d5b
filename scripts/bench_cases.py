"""The scripted model, and the cases that are whole runs of `termigo -p`."""

import json
import os
import random
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from PIL import Image

RUNS = 5
Step = str | tuple[str, dict[str, Any]]  # An answer, or a tool with its arguments.


def stream(step: Step) -> Iterator[dict[str, Any]]:
    if isinstance(step, str):
        yield from ({"delta": {"content": step[start : start + 4]}} for start in range(0, len(step), 4))
    else:
        function = {"name": step[0], "arguments": json.dumps(step[1])}
        yield {"delta": {"tool_calls": [{"index": 0, "id": "call", "function": function}]}}
    yield {"delta": {}, "finish_reason": "stop"}


def status_of(pid: int, field: str) -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"\n{field}:")[1].split()[0])


class Model(ThreadingHTTPServer):
    script: list[Step]
    first_request: float | None
    uploaded: int
    request_queue_size = 128
    pause = 0.0  # After each delta, in seconds.

    def handle_error(self, request: Any, client_address: Any) -> None:
        """termigo hangs up when it is stopped."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Model

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.uploaded += len(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.first_request = self.server.first_request or time.monotonic()
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for choice in stream(self.server.script.pop(0)):
            event = f"data: {json.dumps({'choices': [choice]})}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            if self.server.pause:
                time.sleep(self.server.pause)
        self.wfile.write(b"0\r\n\r\n")


class Bench:
    def __init__(self, binary: Path, work: Path, tls: tuple[ssl.SSLContext, Path] | None = None) -> None:
        """`tls` is the server's, with its certificate."""
        self.binary, self.work, self.tls = binary, work, tls
        self.model = Model(("127.0.0.1", 0), Handler)
        if tls:
            self.model.socket = tls[0].wrap_socket(self.model.socket, server_side=True)
        self.model.first_request, self.model.uploaded = None, 0
        threading.Thread(target=self.model.serve_forever, daemon=True).start()

    def environment(self, home: Path) -> dict[str, str]:
        url = f"{'https' if self.tls else 'http'}://127.0.0.1:{self.model.server_port}/v1"
        trust = {"SSL_CERT_FILE": str(self.tls[1])} if self.tls else {}
        return {"HOME": str(home), "PATH": os.environ["PATH"], "OPENAI_BASE_URL": url, "OPENAI_MODEL": "m", **trust}

    def turn(self, home: Path, script: list[Step], *flags: str) -> list[float]:
        self.model.script, self.model.first_request, self.model.uploaded = [*script], None, 0
        # GNU time, because a child of Python starts with Python's own peak.
        command = ["time", "-f", "%M", "-o", str(home / "peak"), str(self.binary), *flags]
        start = time.monotonic()
        with open(home / "events", "w") as events:
            process = subprocess.Popen(
                [*command, "--output-format", "stream-json", "-p", "go"],
                cwd=self.work,
                env=self.environment(home),
                stdin=subprocess.DEVNULL,
                stdout=events,
            )
            _, status, usage = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        if status or self.model.script or '"is_error":true' in (home / "events").read_text():
            sys.exit(f"the case failed: {(home / 'events').read_text()[-600:]}")
        return [
            ((self.model.first_request or start) - start) * 1000,
            wall * 1000,
            (usage.ru_utime + usage.ru_stime) * 1000,
            int((home / "peak").read_text()) / 1024,
            self.model.uploaded / 1000,
        ]

    def medians(self, run: Callable[[Path], list[float]]) -> list[float]:
        """Each run gets a new home."""
        results = []
        for _ in range(RUNS):
            with tempfile.TemporaryDirectory() as home:
                results.append(run(Path(home)))
        return [statistics.median(column) for column in zip(*results, strict=True)]

    def measure(self, script: list[Step], *flags: str, after: list[Step] | None = None) -> list[float]:
        def run(home: Path) -> list[float]:
            if after:
                self.turn(home, [*after, "done"], "--yolo")
            return self.turn(home, script, *flags)

        return self.medians(run)

    def tool(self, name: str, **arguments: Any) -> list[float]:
        return self.measure([(name, arguments), "done"])

    def extended(self, files: dict[str, Any], script: list[Step], *flags: str) -> list[float]:
        """With these JSON files in termigo's home."""

        def run(home: Path) -> list[float]:
            (home / ".termigo/hooks").mkdir(parents=True)
            for name, content in files.items():
                (home / ".termigo" / name).write_text(json.dumps(content))
            return self.turn(home, script, *flags)

        return self.medians(run)

    def warm(self, name: str, **arguments: Any) -> list[float]:
        """With the index built."""
        with tempfile.TemporaryDirectory() as home:
            self.turn(Path(home), [(name, arguments), "done"])
            return self.medians(lambda _: self.turn(Path(home), [(name, arguments), "done"]))

    def source(self, name: str, lines: int) -> str:
        path = self.work / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file:
            file.writelines(f"    let value_{line} = compute({line}, input);\n" for line in range(lines))
        return name

    def tree(self) -> "Bench":
        for number in range(20_000):
            self.source(f"src/{number % 200}/file{number}.rs", 100)
        return self

    def encrypted(self, key: str = "ec -pkeyopt ec_paramgen_curve:P-256") -> "Bench":
        details = "-subj /CN=m -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        make = f"openssl req -x509 -newkey {key} -nodes -keyout key -out certificate {details}"
        subprocess.run(make.split(), cwd=self.work, capture_output=True, check=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.work / "certificate", self.work / "key")
        return Bench(self.binary, self.work, (context, self.work / "certificate"))

    def photo(self) -> str:
        noise = Image.frombytes("RGB", (1000, 750), random.Random(1).randbytes(1000 * 750 * 3))
        noise.resize((4000, 3000)).save(self.work / "photo.jpg", quality=92)
        return "photo.jpg"

    def edit(self, lines: int) -> list[float]:
        name, old = self.source("edited.rs", lines), f"compute({lines // 2}, input)"
        there: Step = ("edit", {"path": name, "old_text": old, "new_text": "changed()"})
        back: Step = ("edit", {"path": name, "old_text": "changed()", "new_text": old})
        return self.measure([there, back, "done"])

    def replace_all(self) -> list[float]:
        (self.work / "many").write_text("".join(f"old {line}\nkept {line}\n" for line in range(50_000)))
        edit = {"path": "many", "replace_all": True}
        there: Step = ("edit", {**edit, "old_text": "old", "new_text": "new"})
        back: Step = ("edit", {**edit, "old_text": "new", "new_text": "old"})
        return self.measure([there, back, "done"])


def shell_steps(count: int, lines: int) -> list[Step]:
    return [("bash", {"command": f"seq {step}000 {step * 1000 + lines}"}) for step in range(1, count + 1)]


SERVERS = {"mcp.json": {"mcpServers": {f"s{n}": {"command": "npx", "args": ["-y", f"s{n}"]} for n in range(10)}}}
GUARD = {"hooks/guard.json": {"hooks": {"PreToolUse": [{"hooks": [{"command": "true"}]}]}}}

COLUMNS = ["first request ms", "wall ms", "CPU ms", "peak MB", "sent kB"]
CASES: dict[str, Callable[[Bench], list[float]]] = {
    "one answer": lambda bench: bench.measure(["done"]),
    "over TLS": lambda bench: bench.encrypted().measure(["done"]),
    "with ten MCP servers": lambda bench: bench.extended(SERVERS, ["done"]),
    "100 kB answer": lambda bench: bench.measure(["a streamed answer.\n\n" * 5000]),
    "20 commands": lambda bench: bench.measure([*shell_steps(20, 200), "done"]),
    "each with a hook": lambda bench: bench.extended(GUARD, [*shell_steps(20, 200), "done"]),
    "in a sandbox": lambda bench: bench.measure([*shell_steps(20, 200), "done"], "--sandbox", "no-network"),
    "resume 1 MB": lambda bench: bench.measure(["done"], "-c", after=shell_steps(50, 3300)),
    "200 MB of output": lambda bench: bench.measure([("bash", {"command": "yes | head -c 200M"}), "done"], "--yolo"),
    "grep 20,000 files": lambda bench: bench.tree().tool("grep", pattern=r"missing_\w+"),
    "glob 20,000 files": lambda bench: bench.tree().tool("glob", pattern="file1999*.rs"),
    "index 20,000 files": lambda bench: bench.tree().tool("code_search", query="compute a value"),
    "code_search in them": lambda bench: bench.tree().warm("code_search", query="compute a value"),
    "repo_map of them": lambda bench: bench.tree().warm("repo_map"),
    "four sub-agents": lambda bench: bench.measure(
        [("task", {"tasks": [{"prompt": "go"}] * 4}), *["word " * 4000] * 4, "ok"]
    ),
    "read the end of 250 MB": lambda bench: bench.tool("read", path=bench.source("big", 5_000_000), offset=4_999_000),
    "two edits of 40 kB": lambda bench: bench.edit(1000),
    "two edits of 10 MB": lambda bench: bench.edit(220_000),
    "two edits of 50,000 places": lambda bench: bench.replace_all(),
    "12-megapixel photo": lambda bench: bench.tool("read", path=bench.photo()),
}
