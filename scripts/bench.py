"""Prints the medians of each case as Markdown tables. Started by scripts/bench."""

import sys
import tempfile
from pathlib import Path

import bench_cases
import bench_remote
import bench_server
import bench_sessions
import bench_soak
import bench_terminal


def main(binary: str, *wanted: str) -> None:
    for suite in (bench_cases, bench_terminal, bench_sessions, bench_server, bench_remote, bench_soak):
        print("\n| case |", " | ".join(suite.COLUMNS), "|\n|" + " --- |" * (len(suite.COLUMNS) + 1))
        for name, case in suite.CASES.items():
            if not wanted or any(word in name for word in wanted):
                with tempfile.TemporaryDirectory() as work:
                    figures = case(bench_cases.Bench(Path(binary).resolve(), Path(work)))
                print(f"| {name} |", " | ".join(f"{figure:,.1f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
