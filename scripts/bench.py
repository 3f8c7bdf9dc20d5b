"""Prints the medians of each case as Markdown tables. Started by scripts/bench."""

import sys
import tempfile
from pathlib import Path

import bench_cases
import bench_growth
import bench_remote
import bench_server
import bench_sessions
import bench_soak
import bench_terminal
import bench_uploads

SUITES = (
    bench_cases,
    bench_uploads,
    bench_growth,
    bench_terminal,
    bench_sessions,
    bench_server,
    bench_remote,
    bench_soak,
)


def main(binary: str, *wanted: str) -> None:
    for suite in SUITES:
        print("\n| case |", " | ".join(suite.COLUMNS), "|\n|" + " --- |" * (len(suite.COLUMNS) + 1))
        for name, case in suite.CASES.items():
            if not wanted or any(word in name for word in wanted):
                with tempfile.TemporaryDirectory() as work:
                    rows = case(bench_cases.Bench(Path(binary).resolve(), Path(work)))
                for part, figures in rows.items() if isinstance(rows, dict) else [("", rows)]:
                    label = f"{name}: {part}" if part else name
                    print(f"| {label} |", " | ".join(f"{figure:,.1f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
