"""The cases of large and many sessions, and of checkpoints."""

import json
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench_cases import RUNS, Bench

Entry = dict[str, Any]
WORDS = [f"{start}{number}" for start in ("parse", "build", "test", "fix") for number in range(2000)]


def timed(bench: Bench, home: Path, *command: str, before: Callable[[], object] = lambda: None) -> list[float]:
    results = []
    for _ in range(RUNS):
        before()
        start = time.monotonic()
        subprocess.run(
            ["time", "-f", "%M", "-o", str(home / "peak"), *command],
            cwd=bench.work,
            env=bench.environment(home),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        results.append([(time.monotonic() - start) * 1000, int((home / "peak").read_text()) / 1024])
    return [statistics.median(column) for column in zip(*results, strict=True)]


@contextmanager
def new_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as home:
        yield Path(home)


def exchange(words: random.Random, output_bytes: int) -> Iterator[Entry]:
    call = {"call": {"id": "call", "name": "bash", "arguments": '{"command":"make"}'}}
    answer = {"text": {"text": "the " + " ".join(words.choices(WORDS, k=60))}}
    yield {"message": {"user": {"text": " ".join(words.choices(WORDS, k=12))}}}
    yield {"message": {"assistant": {"origin": "chat:openai/m", "blocks": [call]}}}
    yield {"message": {"tool": {"call_id": "call", "output": "a line of output\n" * (output_bytes // 17)}}}
    yield {"message": {"assistant": {"origin": "chat:openai/m", "blocks": [answer]}}}


def write_log(path: Path, workspace: Path, entries: Iterable[Entry]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"version": 1, "id": path.stem, "time": 0, "workspace": str(workspace), "system": "-", "tools": []}
    with path.open("w") as log:
        print(json.dumps(header), file=log)
        for parent, entry in enumerate(entries):
            print(json.dumps({"id": parent + 1, "parent": parent, "time": 0, "entry": entry}), file=log)


def resume(bench: Bench, exchanges: int) -> list[float]:
    """Of 20 kB each. termigo itself compacts them, and the time is that to the first request."""
    words = random.Random(1)
    entries = [entry for _ in range(exchanges) for entry in exchange(words, 20_000)]
    with new_home() as home:
        write_log(home / ".termigo/sessions/any/long.jsonl", bench.work, entries)
        bench.model.script = ["A summary."]
        compact = [str(bench.binary), "-r", "long", "-p", "/compact"]
        subprocess.run(compact, cwd=bench.work, env=bench.environment(home), input=b"", capture_output=True, check=True)
        runs = [bench.turn(home, ["done"], "-r", "long") for _ in range(RUNS)]
    return [statistics.median(run[column] for run in runs) for column in (0, 3)]


def sessions(bench: Bench, *arguments: str, is_indexed: bool = True) -> list[float]:
    """5,000 in 50 folders, with five exchanges each."""
    words = random.Random(1)
    with new_home() as home:
        for number in range(5000):
            entries = (entry for _ in range(5) for entry in exchange(words, 2000))
            write_log(home / f".termigo/sessions/{number % 50}/{number:08}.jsonl", bench.work, entries)
        index = home / ".termigo/sessions.db"
        command = [str(bench.binary), "sessions", *arguments]
        return timed(bench, home, *command, before=lambda: None if is_indexed else index.unlink(missing_ok=True))


def repository(bench: Bench, is_git: bool = True) -> Bench:
    """20,000 different files of 4 kB."""
    for path in bench.tree().work.rglob("*.rs"):
        path.write_text(f"// {path.name}\n{path.read_text()}")
    commit = "git init -q; git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@example.org commit -qm first"
    # Until the files are a second old, git reads them all.
    subprocess.run(f"sleep 1; {commit if is_git else ':'}; sync", shell=True, cwd=bench.work, check=True)
    return bench


def checkpoint(bench: Bench, is_first: bool) -> list[float]:
    with new_home() as home:

        def forget() -> None:
            if is_first:
                shutil.rmtree(home / ".termigo", ignore_errors=True)

        return timed(bench, home, str(bench.binary), "-p", "/checkpoint", before=forget)


def git_status(bench: Bench) -> list[float]:
    with new_home() as home:
        return timed(bench, home, "git", "status")


def undo(bench: Bench, command: str) -> list[float]:
    with new_home() as home:

        def turn() -> None:
            bench.turn(home, [("bash", {"command": command}), "done"], "--yolo")

        return timed(bench, home, str(bench.binary), "-c", "-p", "/undo", before=turn)


COLUMNS = ["ms", "peak MB"]
CASES: dict[str, Callable[[Bench], list[float]]] = {
    "resume a compacted 100 kB session": lambda bench: resume(bench, 5),
    "resume a compacted 200 MB session": lambda bench: resume(bench, 10_000),
    "list 20 of 5,000 sessions": lambda bench: sessions(bench, "list", "--limit", "20"),
    "list all 5,000 sessions": lambda bench: sessions(bench, "list"),
    "search 5,000 sessions for two words": lambda bench: sessions(bench, "search", "parse1234", "fix1234"),
    "search 5,000 sessions for a word in all": lambda bench: sessions(bench, "search", "the"),
    "index 5,000 sessions anew": lambda bench: sessions(bench, "list", is_indexed=False),
    "git status of 20,000 files": lambda bench: git_status(repository(bench)),
    "checkpoint of them, unchanged": lambda bench: checkpoint(repository(bench), False),
    "first checkpoint of them": lambda bench: checkpoint(repository(bench), True),
    "first checkpoint without git": lambda bench: checkpoint(repository(bench, is_git=False), True),
    "undo the deletion of 1,100 of them": lambda bench: undo(repository(bench), "rm -r src/2 src/2?"),
}
