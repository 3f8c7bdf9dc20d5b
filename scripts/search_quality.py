"""Scores code_search, and grep beside it, on questions about real source trees. Started by scripts/search-quality.

Each line of the questions has a tree, a question, the regex that a model might give grep in its place, and the files
that count as right. They are model-labelled.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from bench_cases import Bench

TOP = 5


def files_found(bench: Bench, home: Path, tool: str, **arguments: Any) -> list[str]:
    bench.turn(home, [(tool, arguments), "done"])
    events = [json.loads(line) for line in (home / "events").read_text().splitlines()]
    output = next(event["output"] for event in events if event["type"] == "tool_result")
    return [line.split(":")[0] for line in output.splitlines() if not line.startswith((" ", "["))]


def main(binary: str, trees: str, questions: str) -> None:
    hits: Counter[str] = Counter()
    lines = Path(questions).read_text().splitlines()
    with tempfile.TemporaryDirectory() as home:
        for line in lines:
            tree, question, pattern, right = line.split("\t")
            bench = Bench(Path(binary).resolve(), Path(trees) / tree)
            searched = files_found(bench, Path(home), "code_search", query=question)
            grepped = Counter(files_found(bench, Path(home), "grep", pattern=f"(?i){pattern}"))
            rankings = {
                "code_search, first": searched[:1],
                "code_search, top five": searched[:TOP],
                "grep, first five files": list(grepped)[:TOP],
                "grep, five with most lines": [name for name, _ in grepped.most_common(TOP)],
            }
            for name, found in rankings.items():
                hits[name] += bool(set(found) & set(right.split()))
            if not set(searched[:TOP]) & set(right.split()):
                print(f"missed in {tree}: {question}")
    for name, count in hits.items():
        print(f"{name}: {count} of {len(lines)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
