"""`record.json`: all that is known about one row."""

import hashlib
import json
import platform
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from hotloop.support.formats import Format

FORMAT = Format("a record of `hotloop bench`", "Run that again.")
NAME, LOG, REPRO = "record.json", "log.txt", "repro.sh"
NOT_RUN = "compiled, not run"
FINE = ("ok", NOT_RUN)
STATUSES = (*FINE, "wrong", "failed", "crashed", "timeout", "unsupported", "unavailable")
_PACKAGES = (
    "hotloop", "numpy", "torch", "iree-base-compiler", "iree-base-runtime", "dace", "tensorflow",
    "tensorflow-cpu", "apache-tvm", "transformers", "onnxruntime",
)  # fmt: skip


@dataclass
class Record:
    model: str
    backend: str
    run: str
    """When the comparison began. Only rows of one run were timed in turns."""
    status: str = "ok"
    reason: str = ""
    notes: list[str] = field(default_factory=list)
    source: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    compiler_flags: list[str] = field(default_factory=list)
    tuning: dict[str, Any] = field(default_factory=dict)
    """The chosen `config` and its `id`, and how each setting that was `tried` did."""
    runtime: dict[str, Any] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    machine: dict[str, Any] = field(default_factory=dict)
    measured: dict[str, Any] = field(default_factory=dict)

    @property
    def folder_name(self) -> str:
        from hotloop.bench.networks.load import safe_label

        return f"{self.model}-{safe_label(self.backend)}-{self.settings['threads']}t"

    def write(self, folder: Path) -> None:
        FORMAT.write(folder / NAME, asdict(self))

    @classmethod
    def read(cls, folder: Path) -> "Record":
        record = FORMAT.read(folder / NAME, cls)
        if not isinstance(record.settings.get("threads"), int):
            raise FORMAT.damaged(folder / NAME, "its settings have no number of threads")
        return record


def content_id(document: Any) -> str:
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()[:16]


def files_id(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def versions() -> dict[str, str]:
    """Of the frameworks, and of every package that registers a frontend or backend."""
    from hotloop.bench.plugins import registered

    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    points = [*registered("frontend").values(), *registered("backend").values()]
    return found | {point.dist.name: point.dist.version for point in points if point.dist}


def machine(cpu: int) -> dict[str, Any]:
    from hotloop.measure.machine import cache_sizes, cpu_name

    caches = {f"l{level}_bytes": size for level, size in sorted(cache_sizes(cpu).items())}
    return {"cpu": cpu_name(), **caches, "system": platform.platform()}
