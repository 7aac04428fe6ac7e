"""One whole comparison: a model on several backends, at one thread count."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from hotloop.bench import record as records
from hotloop.bench.entrant import race
from hotloop.bench.models import Model
from hotloop.bench.options import Options
from hotloop.bench.placement import choose_cpus
from hotloop.bench.record import Record
from hotloop.bench.remote import RemoteSteps
from hotloop.bench.row import Row
from hotloop.bench.subject import Subject
from hotloop.bench.table import TABLE, rows_in, write_table
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text, writing
from hotloop.support.progress import Progress

COMPILERS = ("iree-cpu", "dace")


def bench_model(model: Model, options: Options, output: Path, progress: Progress) -> list[Record]:
    """Adds a folder for each row to `output`, and writes the table of all the rows there."""
    cpus = choose_cpus(options.threads, options.cpus, options.numa_node)
    if options.inputs and not model.is_mlir:
        raise HotloopError(f"{model.name}: has inputs of its own. --inputs is for .mlir files.")
    spec = read_text(options.tuning_spec) if options.tuning_spec else None
    with writing(output), ExitStack() as stack:
        output.mkdir(parents=True, exist_ok=True)
        _check_table(output)
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix=".hotloop-", dir=output.absolute()))
        )
        if spec is not None:
            options = replace(options, tuning_spec=scratch / "spec")
            (scratch / "spec").write_text(spec, encoding="utf-8")
        rows = _compare(model, options, cpus, scratch, stack, output, progress)
        with FileLock(output / ".lock"):
            for row in rows:
                if (target := output / row.folder.name).exists():
                    target.rename(scratch / f".old.{target.name}")
                row.folder.rename(target)
            write_table(output)
    return [row.record for row in rows]


def _check_table(output: Path) -> None:
    if (table := output / TABLE).exists() and not read_text(table).startswith("model,backend,"):
        raise HotloopError(f"{table}: is no table of `hotloop bench`. Move it, or name another folder.")
    for row in rows_in(output):
        Record.read(row)


def _compare(
    model: Model,
    options: Options,
    cpus: Sequence[int],
    scratch: Path,
    stack: ExitStack,
    output: Path,
    progress: Progress,
) -> list[Row]:
    def start(log: Path, environment: Mapping[str, str] | None = None) -> RemoteSteps:
        return RemoteSteps(log, options.threads, cpus, options.numa_node, options.timeout, environment)

    def say(text: str) -> None:
        progress.say(f"{model.label}, {options.threads} thread{'s' * (options.threads > 1)}: {text}")

    say("exporting")
    began = datetime.now(UTC).isoformat(timespec="milliseconds")
    subject = Subject.prepare(model, options, scratch / ".subject", start)
    settings = {name: getattr(options, name) for name in ("threads", "numa_node", "seconds", "budget")}
    settings |= {"cpus": list(cpus), "iree_flags": list(options.iree_flags)}
    about: dict[str, Any] = {
        "source": subject.facts,
        "versions": records.versions(),
        "machine": records.machine(cpus[0]),
    }
    rows = []
    for backend in dict.fromkeys(options.backends or (*subject.baselines, *COMPILERS)):
        record = Record(model.label, backend, began, settings=settings, **about)
        if (target := output / record.folder_name).exists() and not (target / records.NAME).exists():
            raise HotloopError(f"{target}: is in the way, and is no row. Move it, or name another folder.")
        rows.append(Row(record, scratch / record.folder_name, subject, options, start))
        stack.callback(rows[-1].close)
    shutil.rmtree(subject.folder)
    for row in (row for row in rows if row.entrants):
        say(f"compiling for {row.record.backend}")
        row.compile()
    say("checking and timing")
    for row in rows:
        row.choose()
    race([entrant for row in rows for entrant in row.finalists], options.seconds)
    for row in rows:
        row.finish()
    return rows
