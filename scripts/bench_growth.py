"""Each case at a usual size and at ten times that, to show what grows faster than its job."""

import json
import random
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench_cases import Bench, Step, shell_steps
from bench_sessions import exchange, new_home, timed, write_log

# Fills the workspace and the home, at 1 or 10 times the usual size.
Setup = Callable[[Bench, Path, int], None]
# Gives milliseconds and peak MB.
Work = Callable[[Bench, Path], list[float]]

MCP_SERVER = """
import json, sys
fields = {f"field{n}": {"type": "string", "description": "one of its fields " * 4} for n in range(10)}
tools = [{"name": f"act{n}", "description": f"Does thing{n}. " + "It is well described. " * 20,
          "inputSchema": {"type": "object", "properties": fields}} for n in range(int(sys.argv[1]))]
results = {"initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}},
           "tools/list": {"tools": tools}, "tools/call": {"content": [{"type": "text", "text": "done"}]}}
for request in map(json.loads, sys.stdin):
    reply = {"result": results[request["method"]]} if request["method"] in results else {"error": {"code": -32601}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def context(bench: Bench, home: Path, scale: int) -> None:
    words = random.Random(1)
    entries = [entry for _ in range(20 * scale) for entry in exchange(words, 4000)]
    write_log(home / ".termigo/sessions/any/long.jsonl", bench.work, entries)


def tree(bench: Bench, home: Path, scale: int) -> None:
    for number in range(10_000 * scale):
        path = bench.work / f"src/{number // 2500}/{number // 50}/file{number}.rs"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"pub fn item{number}() {{\n    item{number // 2}();\n}}\n" + "// some more words\n" * 20)
    commit = "git init -q; git add .; git -c gc.auto=0 -c user.name=b -c user.email=b@example.org commit -qm first"
    subprocess.run(f"sleep 1; {commit}; sync", shell=True, cwd=bench.work, check=True)


def big_file(bench: Bench, home: Path, scale: int) -> None:
    with (bench.work / "big.log").open("w") as file:
        file.writelines("2027-01-01 12:00:00 INFO a request was served okay\n" * 20_000 for _ in range(98 * scale))


def rewritten(bench: Bench, home: Path, scale: int) -> None:
    """A turn has changed every other line of a file."""
    bench.source("code.rs", 1000 * scale)
    bench.turn(home, [("bash", {"command": "sed -i '2~2s/compute/work/' code.rs"}), "done"], "--yolo")


def skills(bench: Bench, home: Path, scale: int) -> None:
    for number in range(50 * scale):
        path = home / f".termigo/skills/skill-{number}/SKILL.md"
        path.parent.mkdir(parents=True)
        path.write_text(f"---\ndescription: Helps with topic{number} and more\n---\n" + "Take this step.\n" * 400)


def mcp_tools(bench: Bench, home: Path, scale: int) -> None:
    (home / "server.py").write_text(MCP_SERVER)
    server = {"command": sys.executable, "args": ["-S", str(home / "server.py"), str(30 * scale)]}
    (home / ".termigo").mkdir()
    (home / ".termigo/mcp.json").write_text(json.dumps({"mcpServers": {"big": server}}))


def turn(*steps: Step, flags: tuple[str, ...] = ()) -> Work:
    """The median leaves out a first run that fills a cache."""
    return lambda bench, home: bench.medians(lambda _: bench.turn(home, [*steps, "done"], "--yolo", *flags))[1:4:2]


def tool(name: str, /, **arguments: Any) -> Work:
    return turn((name, arguments))


def command(*words: str) -> Work:
    return lambda bench, home: timed(bench, home, str(bench.binary), *words)


def first(name: str, /, **arguments: Any) -> Work:
    return lambda bench, home: bench.turn(home, [(name, arguments), "done"], "--yolo")[1:4:2]


SUBJECTS: dict[str, tuple[Setup, dict[str, Work]]] = {
    "a context of 100 kB, 1 MB": (
        context,
        {
            "/context": command("-r", "long", "-p", "/context"),
            "/fork": command("-r", "long", "-p", "/fork"),
            "sessions export": command("sessions", "export", "long"),
            "five commands": turn(*shell_steps(5, 10), flags=("-r", "long")),
        },
    ),
    "10,000, 100,000 files": (
        tree,
        {
            "one answer": turn(),
            "grep": tool("grep", pattern=r"missing_\w+"),
            "glob": tool("glob", pattern="file9999*.rs"),
            "a command that writes": tool("bash", command="date +%N >now"),
            "/checkpoint": command("-p", "/checkpoint"),
            "the first code_search": first("code_search", query="item77"),
            "code_search": tool("code_search", query="item77"),
            "repo_map": tool("repo_map"),
        },
    ),
    "a file of 100 MB, 1 GB": (
        big_file,
        {
            "read its start": tool("read", path="big.log"),
            "grep": tool("grep", pattern=r"ERROR \w+"),
            "grep for what spans lines": tool("grep", pattern="[^#]*okay\\s+2027"),
            "a command beside it": tool("bash", command="date +%N >now"),
        },
    ),
    "a diff of 1,000, 10,000 lines": (
        rewritten,
        {
            "/diff": command("-c", "-p", "/diff"),
            "two edits of all lines": turn(
                ("edit", {"path": "code.rs", "old_text": "input", "new_text": "source", "replace_all": True}),
                ("edit", {"path": "code.rs", "old_text": "source", "new_text": "input", "replace_all": True}),
            ),
        },
    ),
    "50, 500 skills": (
        skills,
        {
            "one answer": turn(),
            "search them": tool("use_skill", query="topic7"),
            "load one": tool("use_skill", name="skill-7"),
            "skill list": command("skill", "list"),
        },
    ),
    "30, 300 MCP tools": (
        mcp_tools,
        {
            "call one": tool("use_tool", name="mcp__big__act7", arguments={}),
            "find_tools": tool("find_tools", query="thing7"),
            "one answer": turn(),
        },
    ),
}


def grow(bench: Bench, setup: Setup, works: dict[str, Work]) -> dict[str, list[float]]:
    rows: dict[str, list[float]] = {name: [] for name in works}
    base = bench.work
    for scale in (1, 10):
        bench.work = base / str(scale)
        bench.work.mkdir()
        with new_home() as home:
            setup(bench, home, scale)
            for name, work in works.items():
                rows[name] += work(bench, home)
    return rows


def case(setup: Setup, works: dict[str, Work]) -> Callable[[Bench], dict[str, list[float]]]:
    return lambda bench: grow(bench, setup, works)


COLUMNS = ["usual ms", "peak MB", "ten times ms", "peak MB"]
CASES = {f"growth: {name}": case(*subject) for name, subject in SUBJECTS.items()}
