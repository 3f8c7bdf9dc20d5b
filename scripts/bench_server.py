"""Times `termigo serve`, and checks that no listener loses an event."""

import json
import os
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPResponse
from pathlib import Path
from typing import Any

from bench_cases import Bench, status_of


class Server:
    def __init__(self, bench: Bench, home: Path) -> None:
        self.bench, start = bench, time.monotonic()
        command = [str(bench.binary), "serve", "--port", "0"]
        self.process = subprocess.Popen(command, cwd=bench.work, env=bench.environment(home), stdout=subprocess.PIPE)
        assert self.process.stdout
        self.address, self.token = self.process.stdout.readline().decode().strip()[7:].split("/#token=")
        self.call("GET", "info")
        self.start_time = time.monotonic() - start

    def send(self, method: str, route: str, body: object = None) -> HTTPResponse:
        connection = HTTPConnection(self.address)
        headers = {"authorization": f"Bearer {self.token}"}
        connection.request(method, f"/api/v1/{route}", json.dumps(body) if body else None, headers)
        response = connection.getresponse()
        assert response.status == 200, response.read()
        return response

    def call(self, method: str, route: str, body: object = None) -> Any:
        return json.load(self.send(method, route, body))

    def session(self) -> str:
        return f"sessions/{self.call('POST', 'sessions')['id']}"

    def wake_ups(self) -> int:
        return sum(
            status_of(int(task), "voluntary_ctxt_switches") for task in os.listdir(f"/proc/{self.process.pid}/task")
        )

    def close(self) -> list[float]:
        """CPU ms, peak MB, and how often it woke in two idle seconds."""
        time.sleep(0.3)
        before = self.wake_ups()
        time.sleep(2)
        woke, peak = self.wake_ups() - before, status_of(self.process.pid, "VmHWM")
        self.process.terminate()
        usage = os.wait4(self.process.pid, 0)[2]
        return [(usage.ru_utime + usage.ru_stime) * 1000, peak / 1024, woke]


def read_turn(stream: HTTPResponse) -> str:
    text, ids = [], []
    for line in stream:
        if line.startswith(b"id: "):
            ids.append(int(line[4:]))
        elif line.startswith(b'data: {"type":"text"'):
            text.append(json.loads(line[6:])["text"])
        elif line == b"event: end\n":
            break
    assert ids == list(range(ids[0], ids[0] + len(ids))), "an event was lost"
    return "".join(text)


def fan_out(
    server: Server, sessions: int, listeners: int, kilobytes: int, pause: float, is_late: bool = False
) -> float:
    """A late listener reads nothing until the turn is over."""
    answer = "".join(f"{number:09} " for number in range(kilobytes * 100))
    server.bench.model.script, server.bench.model.pause = [answer] * sessions, pause
    routes = [server.session() for _ in range(sessions)]
    streams = [server.send("GET", f"{routes[at % sessions]}/events/stream") for at in range(listeners)]
    start = time.monotonic()
    with ThreadPoolExecutor(sessions + listeners) as pool:
        turns = pool.map(
            lambda route: server.call("POST", f"{route}/prompt", {"prompt": "go", "stream": False}), routes
        )
        heard = map(read_turn, streams) if is_late else pool.map(read_turn, streams)
        assert all(end["text"] == answer for end in turns)
        assert all(text == answer for text in heard), "text was lost"
    return time.monotonic() - start


def case(act: Callable[[Server], float]) -> Callable[[Bench], list[float]]:
    def once(bench: Bench, home: Path) -> list[float]:
        server = Server(bench, home)
        return [act(server) * 1000, *server.close()]

    return lambda bench: bench.medians(lambda home: once(bench, home))


COLUMNS = ["ms", "CPU ms", "peak MB", "idle wake-ups"]
CASES: dict[str, Callable[[Bench], list[float]]] = {
    "serve: start to first reply": case(lambda server: server.start_time),
    "serve: one 1 kB answer, one listener": case(lambda server: fan_out(server, 1, 1, 1, 0)),
    "serve: 1 MB answer, 20 listeners that do not read": case(lambda server: fan_out(server, 1, 20, 1000, 0, True)),
    "serve: 50 sessions at once, 200 listeners, 4 kB each": case(lambda server: fan_out(server, 50, 200, 4, 0.005)),
}
