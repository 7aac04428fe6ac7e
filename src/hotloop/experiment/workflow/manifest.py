"""What a finished run was made from, and a hash of all that it made."""

import hashlib
import json
import platform
import shutil
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from hotloop.codegen.toolchain import find_openblas, find_toolchain
from hotloop.experiment.workflow.home import workflow_folder
from hotloop.measure.machine import available_cpus, cpu_name
from hotloop.support.codehash import code_hash
from hotloop.support.files import write_json
from hotloop.support.formats import Format

FORMAT = Format("a run's manifest", "Restore the file, or delete it.")
NAME = "manifest.json"
_NO_OUTPUTS = (NAME, "logs", "reference", "reference_figures")
_CONDA = "conda's, which each measured row names"


def _git(folder: str | Path | None, *arguments: str) -> str | None:
    if folder is None or not Path(folder, ".git").exists() or not shutil.which("git"):
        return None
    answer = subprocess.run(["git", "-C", str(folder), *arguments], capture_output=True, text=True)
    return answer.stdout.strip() if answer.returncode == 0 else None


def commit_of(folder: str | Path | None) -> str | None:
    """None unless the folder is a git checkout."""
    return _git(folder, "rev-parse", "HEAD")


def _code() -> dict[str, Any]:
    if commit := commit_of(workflow_folder()):
        return {"commit": commit, "modified": bool(_git(workflow_folder(), "status", "--porcelain"))}
    # pip notes the commit of what it installs from a git URL.
    origin = json.loads(metadata.distribution("hotloop").read_text("direct_url.json") or "{}")
    return {"commit": origin.get("vcs_info", {}).get("commit_id"), "modified": None}


def _hashes(results: Path) -> dict[str, str]:
    hashes = {}
    for path in sorted(results.rglob("*")):
        parts = path.relative_to(results).parts
        if path.is_file() and parts[0] not in _NO_OUTPUTS and not any(part.startswith(".") for part in parts):
            with path.open("rb") as file:
                hashes["/".join(parts)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


class _Run(TypedDict):
    outputs: dict[str, str]


class _Manifest(_Run):
    earlier: NotRequired[list[_Run]]


def read_runs(path: Path) -> list[dict[str, Any]]:
    """The runs in a manifest, the latest first, each with only the outputs that it made."""
    if not path.exists():
        return []
    latest = FORMAT.read_whole(path, _Manifest)
    earlier = latest.pop("earlier", [])
    taken = {name for run in earlier for name in run["outputs"]}
    own = {name: digest for name, digest in latest["outputs"].items() if name not in taken}
    return [latest | {"outputs": own}, *earlier]


def _still_there(runs: list[dict[str, Any]], outputs: Mapping[str, str]) -> list[dict[str, Any]]:
    kept = [run | {"outputs": dict(sorted(run["outputs"].items() & outputs.items()))} for run in runs]
    return [run for run in kept if run["outputs"]]


def write_manifest(
    results: Path, config: Mapping[str, Any], generated: Mapping[str, list[int]], conda: bool = False
) -> None:
    """`generated` has the seeds of each shard's programs, which follow each other."""
    seeds = [seed for shard in generated.values() for seed in (shard[0], shard[-1])]
    suites = {
        suite["name"]: commit_of(Path(suite["path"]).expanduser())
        for suite in config["suites"]
        if suite["path"]
    }
    packages = {each.name: each.version for each in metadata.distributions() if each.name}
    manifest = {
        "version": FORMAT.version,
        "finished": datetime.now(UTC).isoformat(timespec="seconds"),
        "config": config,
        "seeds": {"run": config["seed"], "programs": [min(seeds), max(seeds)] if seeds else []},
        "hotloop": _code() | {"code": code_hash("hotloop")},
        "suites": suites,
        "versions": {"python": platform.python_version(), **dict(sorted(packages.items()))},
        "machine": {
            "cpu": cpu_name(),
            "cores": available_cpus(),
            "system": platform.platform(),
            "compiler": _CONDA if conda else find_toolchain().version,
            "blas": _CONDA if conda else find_openblas() or "none",
        },
        "outputs": (outputs := _hashes(results)),
        "earlier": _still_there(read_runs(results / NAME), outputs),
    }
    write_json(results / NAME, manifest)
