"""The bytes that a long task sends, in each way of uploading."""

import json
import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from bench_cases import Bench, Step
from bench_sessions import new_home
from websockets import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

STEPS = 100


def task() -> list[Step]:
    """Each step reads 40 lines of termigo's own source."""
    paths = sorted((Path(__file__).parent.parent / "src").rglob("*.rs"))
    reads = random.Random(1).sample(paths, STEPS)
    return [*(("read", {"path": os.fspath(path), "limit": 40}) for path in reads), "done"]


def messages(socket: ServerConnection) -> Iterator[str | bytes]:
    """termigo ends by hanging up."""
    with suppress(ConnectionClosed):
        yield from socket


def respond(bench: Bench, socket: ServerConnection) -> None:
    for message in messages(socket):
        bench.model.uploaded += len(message)
        step, number = bench.model.script.pop(0), str(len(bench.model.script))
        if isinstance(step, str):
            item = {"type": "message", "content": [{"type": "output_text", "text": step}]}
        else:
            item = {"type": "function_call", "call_id": number, "name": step[0], "arguments": json.dumps(step[1])}
        socket.send(json.dumps({"type": "response.completed", "response": {"id": number, "output": [item]}}))


def upload(bench: Bench, way: str) -> list[float]:
    with new_home() as home, serve(lambda socket: respond(bench, socket), "127.0.0.1", 0, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        is_socket = way == "websocket"
        port = server.socket.getsockname()[1] if is_socket else bench.model.server_port
        provider = {"base_url": f"http://127.0.0.1:{port}", "protocol": "responses" if is_socket else "chat"}
        config = {"model": "lab/m", "tools": "full", "providers": {"lab": {**provider, "upload": way}}}
        (home / ".termigo").mkdir()
        (home / ".termigo/config.json").write_text(json.dumps(config))
        return bench.medians(lambda _: bench.turn(home, task(), "--yolo", "--max-turns", "200"))[2:]


def case(way: str) -> Callable[[Bench], list[float]]:
    return lambda bench: upload(bench, way)


COLUMNS = ["CPU ms", "peak MB", "sent kB"]
CASES = {f"{STEPS} steps by {way}": case(way) for way in ("plain", "gzip", "websocket")}
