"""Runs usual work under QEMU, and writes a linker script that puts its code together. Started by scripts/order-code."""

import bisect
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from fnmatch import translate
from pathlib import Path

from bench_cases import Bench, Step, shell_steps
from bench_server import Server, fan_out
from bench_terminal import SECTION, Session

HEAD = """/* Written by scripts/order-code. The kernel maps a binary in steps of 64 KiB or more, so code that runs
   together is put together. The patterns match the names of functions. */
"""
# A shorter pattern is taken if it brings no more unused code than this along.
SPARE_BYTES = 200


def task(bench: Bench, home: Path) -> None:
    subprocess.run("git init -q; echo Be brief. >AGENTS.md", shell=True, cwd=bench.work, check=True)
    steps: list[Step] = [
        *shell_steps(2, 20_000),
        ("bash", {"command": "git status | tee made; sleep 0.3"}),
        ("write", {"path": "a.rs", "content": "fn one() {}\n" * 500}),
        ("read", {"path": "a.rs"}),
        ("edit", {"path": "made", "old_text": "branch", "new_text": "twig"}),
    ]
    bench.turn(home, [*steps, SECTION * 20], "--yolo")
    bench.model.script = [*shell_steps(1, 10), "done"]
    command = [str(bench.binary), "-c", "-p", "more"]
    subprocess.run(command, cwd=bench.work, env=bench.environment(home), input=b"", capture_output=True, check=True)


def conversation(bench: Bench, home: Path) -> None:
    session = Session(bench, home)
    bench.model.script = [*shell_steps(1, 10), ("write", {"path": "b", "content": "b"}), SECTION * 3 + "FINISHED"]
    session.time("a task\x7f\x1b[D\x1b[C\r", "FINISHED")
    session.time("/hel", "help")
    session.close()


def encrypted(bench: Bench, home: Path) -> None:
    for key in ("rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-256", "ec -pkeyopt ec_paramgen_curve:P-384"):
        bench.encrypted(key).turn(home, ["done"])


def search(bench: Bench, home: Path) -> None:
    (bench.work / ".gitignore").write_text("*.o\n/target\n")
    bench.turn(home, [("grep", {"pattern": r"fn \w+|two", "glob": "*.rs"}), ("glob", {"pattern": "**/*.rs"}), "done"])


def server(bench: Bench, home: Path) -> None:
    running = Server(bench, home)
    fan_out(running, 1, 1, 1, 0)
    running.close()


# Each part has what the ones before it lack.
PARTS: list[Callable[[Bench, Path], None]] = [task, conversation, encrypted, search, server]


class Build:
    def __init__(self, emulator: str, binary: str, link_map: str) -> None:
        self.emulator, self.binary = emulator, binary
        rows = re.findall(r"^ *(\w+) +\w+ +(\w+) +\d+ .*:\(\.text\.(\S+)\)$", Path(link_map).read_text(), re.M)
        self.sections = sorted((int(start, 16), int(size, 16), name) for start, size, name in rows)
        self.entry = int.from_bytes(Path(binary).read_bytes()[24:28], "little") & ~1

    def used(self, part: Callable[[Bench, Path], None], work: Path) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as folder:
            home, traced = Path(folder), Path(folder) / "termigo"
            words = [self.emulator, "-d", "in_asm", "-D", f"{home}/trace.%d", self.binary]
            traced.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
            traced.chmod(0o700)
            part(Bench(traced, work), home)
            for trace in home.glob("trace.*"):
                blocks = [int(start, 16) for start in re.findall(rb"^IN:.*\n0x(\w+):", trace.read_bytes(), re.M)]
                for address in {block - blocks[0] + self.entry for block in blocks}:
                    start, size, name = self.sections[bisect.bisect(self.sections, (address + 1,)) - 1]
                    if start <= address < start + size:
                        yield name


def words_of(symbol: str) -> list[str]:
    """Its identifiers, each with its length, and without the hashes and places that change from build to build."""
    words, rest = [], re.sub(r"Cs[0-9A-Za-z]+_", "C", symbol.removeprefix("unlikely.").split(".")[0])
    while found := re.search(r"[Bs][0-9A-Za-z]{0,3}_|([1-9][0-9]*)_?", rest):
        end = found.end() + int(found[1] or 0)
        words += [rest[found.start() : end]] if found[1] else []
        rest = rest[end:]
    return words


def patterns(wanted: set[str], unused: dict[str, int]) -> Iterator[str]:
    """Takes what they match out of `unused`."""
    for symbol in sorted(wanted, key=lambda name: (words_of(name), name)):
        if symbol not in unused:
            continue
        words, start = words_of(symbol), re.match(r"(unlikely\.)?_R..", symbol)
        rarest = sorted(range(len(words)), key=lambda at: -len(words[at]))
        choices = ("*".join(words[at] for at in sorted(rarest[:count])) for count in range(1, len(words) + 1))
        pattern, matched = symbol, list(unused) if start else [symbol]
        for choice in choices if start else []:
            pattern = f"{start[0] if start else ''}*{choice}*"
            matched = list(filter(re.compile(translate(pattern)).match, matched))
            if sum(unused[name] for name in matched if name not in wanted) <= SPARE_BYTES:
                break
        for name in matched:
            del unused[name]
        yield pattern


def main(script: str, *triples: str) -> None:
    builds = [Build(*triples[at : at + 3]) for at in range(0, len(triples), 3)]
    unused = {name: size for build in builds for _, size, name in build.sections}
    lines = ["SECTIONS {", ".text.ordered : {"]
    with tempfile.TemporaryDirectory() as work:
        for part in PARTS:
            wanted: set[str] = set()
            for build in builds:
                (Path(work) / build.emulator).mkdir(exist_ok=True)
                wanted.update(build.used(part, Path(work) / build.emulator))
            lines += [f"/* {part.__name__} */", "*(", *(f".text.{it}" for it in patterns(wanted, unused)), ")"]
    Path(script).write_text(HEAD + "\n".join([*lines, "*(.text.*)", "}", "} INSERT AFTER .text;", ""]))


if __name__ == "__main__":
    main(*sys.argv[1:])
