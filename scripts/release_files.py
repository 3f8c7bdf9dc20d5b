"""Writes a release's files so that the same input gives the same bytes. Started by scripts/release."""

import gzip
import hashlib
import io
import json
import os
import subprocess
import sys
import tarfile
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# 2020-01-01. tar calls a time of 0 implausible.
TIME = int(os.environ.get("SOURCE_DATE_EPOCH", 1577836800))
ADDRESSES = {name: os.environ.get(f"TERMIGO_{name}_URL", "") for name in ("RELEASE_BASE", "SOURCE")}
LICENCE_NAMES = ("licen", "copying", "copyright", "notice", "unlicense")


def cargo(*arguments: str) -> str:
    return subprocess.run(["cargo", *arguments], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def packages(*options: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = json.loads(cargo("metadata", "--locked", "--format-version=1", *options))["packages"]
    return found


def version() -> str:
    return str(packages("--no-deps")[0]["version"])


def third_party_licences(triple: str) -> str:
    """Each crate that is linked in, and each different licence text once."""
    tree = cargo("tree", "--locked", f"--target={triple}", "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {tuple(line.split()[:2]) for line in tree.splitlines()[1:]}
    crates, holders = [], defaultdict(list)
    for package in sorted(packages(f"--filter-platform={triple}"), key=lambda found: (found["name"], found["version"])):
        if (package["name"], f"v{package['version']}") not in linked:
            continue
        name = f"{package['name']} {package['version']}"
        crates.append(f"{name}: {package['license']}; source at {package['repository']}")
        for path in sorted(Path(package["manifest_path"]).parent.iterdir()):
            if path.is_file() and path.name.lower().startswith(LICENCE_NAMES):
                holders[path.read_text(encoding="utf-8").strip()].append(name)
    texts = (f"{'=' * 72}\n{', '.join(names)}\n\n{text}" for text, names in holders.items())
    return "\n\n".join([(ROOT / "release/notices.txt").read_text().strip(), "\n".join(crates), *texts]) + "\n"


def archive(target: str, triple: str, binary: str, manuals: str, folder: str) -> None:
    files = {
        "bin/termigo": Path(binary).read_bytes(),
        "share/doc/termigo/LICENSE": (ROOT / "LICENSE").read_bytes(),
        "share/doc/termigo/THIRD-PARTY-LICENSES": third_party_licences(triple).encode(),
        **{str(path.relative_to(manuals)): path.read_bytes() for path in Path(manuals).rglob("*") if path.is_file()},
    }
    name, packed = f"termigo-{version()}-{target}", io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for path, content in sorted(files.items()):
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size, entry.mtime, entry.mode = len(content), TIME, 0o755 if path.startswith("bin/") else 0o644
            tar.addfile(entry, io.BytesIO(content))
    (Path(folder) / f"{name}.tar.gz").write_bytes(gzip.compress(packed.getvalue(), mtime=0))


def source_digest() -> str:
    """Of what goes into a binary."""
    paths = [ROOT / "Cargo.toml", ROOT / "Cargo.lock", *sorted((ROOT / "src").rglob("*"))]
    contents = b"".join(path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(contents + json.dumps(ADDRESSES).encode()).hexdigest()


def index(staged: str, folder: str) -> None:
    """Keeps the earlier archives of the same source and addresses, so that targets can be built one by one."""
    dist, current, source = Path(folder), version(), source_digest()
    manifest_path = dist / "release-manifest.json"
    if not manifest_path.exists() or source not in manifest_path.read_text():
        for stale in dist.glob(f"termigo-{current}-*.tar.gz"):
            stale.unlink()
    for new in Path(staged).glob("*.tar.gz"):
        new.rename(dist / new.name)
    targets = [line.split()[0] for line in (ROOT / "release/targets").read_text().splitlines() if line[0] != "#"]
    built = [(target, path) for target in targets if (path := dist / f"termigo-{current}-{target}.tar.gz").exists()]
    artifacts = [
        {
            "target": target,
            "name": path.name,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
            "bytes": path.stat().st_size,
        }
        for target, path in built
    ]
    manifest = {"schema": 1, "product": "termigo", "version": current, "source": source, "artifacts": artifacts}
    manifest_path.write_text(json.dumps(manifest, indent=2) + "\n")
    (dist / "SHA256SUMS").write_text("".join(f"{artifact['sha256']}  {artifact['name']}\n" for artifact in artifacts))

    installer = (ROOT / "release/install.sh").read_text()
    for name, address in ADDRESSES.items():
        installer = installer.replace(f"stamped_{name.lower()}_url=\n", f"stamped_{name.lower()}_url='{address}'\n")
    if "-" in current:
        installer = installer.replace("stamped_prerelease=\n", f"stamped_prerelease='{current}'\n")
    (dist / "install.sh").write_text(installer)
    if ADDRESSES["SOURCE"]:
        recipe = (ROOT / "release/termux/build.sh").read_text().replace("@VERSION@", current)
        (dist / "termux-build.sh").write_text(recipe.replace("@SOURCE_URL@", ADDRESSES["SOURCE"]))


if __name__ == "__main__":
    if sys.argv[1] == "archive":
        archive(*sys.argv[2:])
    else:
        index(*sys.argv[2:])
