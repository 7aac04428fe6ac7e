"""A model, made into the files that every row starts from."""

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hotloop.bench.backends.base import Job
from hotloop.bench.frontends.base import MLIR
from hotloop.bench.models import Model
from hotloop.bench.options import Options
from hotloop.bench.record import LOG, files_id
from hotloop.bench.remote import Failed, RemoteSteps


@dataclass
class Subject:
    folder: Path
    facts: dict[str, Any] = field(default_factory=dict)
    baselines: tuple[str, ...] = ()
    failures: dict[str, Failed] = field(default_factory=dict)
    """By step: `examine` stops every backend, `save` the framework's own, and `export` the others.

    Where `make_probes` fails, the backends are checked on the probes that it has written.
    """

    @classmethod
    def prepare(
        cls, model: Model, options: Options, folder: Path, start: Callable[[Path], RemoteSteps]
    ) -> "Subject":
        subject, shared = cls(folder, {"name": model.name}), folder / "shared"
        shared.mkdir(parents=True)
        (folder / "native").mkdir()
        with closing(start(shared / LOG)) as process:

            def ask(step: str, *arguments: Any) -> Any:
                try:
                    return process.ask(step, *arguments)
                except Failed as failure:
                    # Most messages about a file name it already.
                    named = model.name in failure.reason or str(model.file) in failure.reason
                    reason = failure.reason if named else f"{model.name}: {failure.reason}"
                    subject.failures[step] = Failed(failure.status, reason)

            if not (facts := ask("examine", model, options.inputs, shared, options.tolerance)):
                return subject
            subject.baselines = facts.pop("baselines")
            subject.facts |= facts | {"inputs_id": files_id(Job(shared, 1).files("input"))}
            ask("save", folder / "native")
            if seconds := ask("export", shared):
                subject.facts |= {"export_s": seconds, "mlir_id": files_id([shared / MLIR])}
                ask("make_probes", shared, options.tolerance)
        if model.file and not model.is_mlir:
            shutil.copyfile(model.file, shared / ("source.py" + ".gz" * (model.file.suffix == ".gz")))
        return subject

    def obstacle(self, native: bool) -> Failed | None:
        return self.failures.get("examine") or self.failures.get("save" if native else "export")

    def copy_to(self, row: Path, native: bool) -> None:
        """Copies and not links, so that a row can be edited or sent on by itself."""
        for part in ("shared", *["native"] * native):
            shutil.copytree(self.folder / part, row, dirs_exist_ok=True)
