"""2,000 turns in one session of one process, which must not grow with them."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from bench_cases import Bench, Step, status_of
from bench_server import Server, read_turn

MARKS = (200, 1000, 2000)


def soak(bench: Bench) -> list[float]:
    home = bench.work / "home"
    (home / ".termigo").mkdir(parents=True)
    provider = {"base_url": bench.environment(home)["OPENAI_BASE_URL"], "context_window": 16000}
    settings = {"model": "lab/m", "providers": {"lab": provider}, "approval": "all"}
    (home / ".termigo/config.json").write_text(json.dumps(settings))
    bench.work = bench.work / "work"
    bench.work.mkdir()
    server, figures = Server(bench, home), list[float]()
    session, pid = server.session(), server.process.pid
    for turn in range(1, MARKS[-1] + 1):
        # A summary takes a step too.
        steps: list[Step] = [("bash", {"command": f"seq {turn} {turn + 50} | tee out"}), *["done"] * 3]
        bench.model.script = steps
        assert read_turn(server.send("POST", f"{session}/prompt", {"prompt": f"step {turn}"})).endswith("done")
        if turn in MARKS:
            children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            figures += [status_of(pid, "VmRSS") / 1024, len(os.listdir(f"/proc/{pid}/fd")), len(children)]
    server.close()
    return figures


COLUMNS = [f"{what} at {mark}" for mark in MARKS for what in ("MB", "files", "children")]
CASES: dict[str, Callable[[Bench], list[float]]] = {"soak: a command and a checkpoint in each turn": soak}
