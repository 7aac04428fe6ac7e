"""Compiles sources without CMake: a precompiled header, and many candidates per translation unit."""

import contextlib
import hashlib
import math
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from filelock import FileLock

from hotloop.errors import HotloopError, refuse_full_disk
from hotloop.files import atomic, cache_dir, write_text
from hotloop.measure import cache
from hotloop.measure.binary import Binary, entry_name
from hotloop.measure.results import Failure
from hotloop.measure.source import NAME, Source
from hotloop.measure.toolchain import Toolchain, environment_flags, find_toolchain

BATCH_SOURCES = 16
BATCH_CHARACTERS = 200_000
COMPILER_BYTES = 6 * 2**30

Batch = list[Source]


def build(
    sources: Sequence[Source],
    jobs: int = 1,
    timeout: float = 120.0,
    *,
    alone: bool = False,
    deadline: float = math.inf,
) -> list[Binary | Failure]:
    """One result for each source, in order.

    `timeout` limits each run of the compiler, and `deadline` (on `time.monotonic`) the whole call.
    Neighbours in a translation unit can sway inlining, so a final comparison builds `alone`, as DaCe does.
    """
    builder = _Builder(find_toolchain(), timeout, deadline)
    results: dict[str, Binary | Failure] = {}
    missing = []
    for source in {source.key: source for source in sources}.values():
        entries = (builder.entry(source, shared) for shared in ([False] if alone else [False, True]))
        if found := next(filter(cache.touch, entries), None):
            results[source.key] = Binary(source, str(found))
        else:
            missing.append(source)
    if missing:
        header = precompile_header(builder.toolchain)
        batches = [[source] for source in missing] if alone else _batches(missing, jobs)
        results |= builder.run(batches, header, jobs)
        cache.evict_now_and_then(builder.folder, cache.BINARY_BYTES)
    return [results[source.key] for source in sources]


def precompile_header(toolchain: Toolchain | None = None) -> Path:
    """Takes seconds the first time on a machine. A caller can start it early in a thread."""
    toolchain = toolchain or find_toolchain()
    folder = cache_dir("headers")
    header = folder / f"{toolchain.key}-{hashlib.sha256(os.fsencode(toolchain.runtime)).hexdigest()[:8]}.h"
    compiled = header.with_suffix(".h.gch")
    if cache.touch(compiled) and header.exists():
        return header
    with FileLock(header.with_suffix(".lock")):
        if not header.exists():
            write_text(header, "#include <dace/dace.h>\n#include <time.h>\n")
        if not compiled.exists():
            with atomic(compiled) as scratch:
                command = [*_command(toolchain), "-x", "c++-header", str(header), "-o", str(scratch)]
                if failure := _compile(command, 600.0, folder)[0]:
                    raise HotloopError(
                        f"{toolchain.compiler} cannot compile DaCe's headers ({failure.reason}). "
                        "Install g++ 11 or newer, or name one in CXX."
                    )
            cache.evict(folder, cache.HEADER_BYTES)
    return header


def _batches(sources: Sequence[Source], jobs: int) -> list[Batch]:
    groups: dict[object, Batch] = defaultdict(list)
    for source in sources:
        groups[(source.prelude, source.environments) if source.shareable else source.key].append(source)
    share = min(BATCH_SOURCES, math.ceil(len(sources) / jobs))
    batches = []
    for group in groups.values():
        count = max(math.ceil(len(group) / share), math.ceil(_size(group) / BATCH_CHARACTERS))
        batches += [group[start::count] for start in range(min(count, len(group)))]
    return sorted(batches, key=_size, reverse=True)


def _size(batch: Batch) -> int:
    return sum(len(source.body) for source in batch)


def _unit(batch: Batch) -> str:
    parts = [batch[0].prelude]
    for source in batch:
        name = entry_name(source.key)
        body = f'#line 1 "{source.key}"\n{source.body.replace(NAME, name)}'
        parts.append(body if len(batch) == 1 else f"namespace {name} {{\n{body}\n}}")
    return "\n".join(parts)


def _command(toolchain: Toolchain) -> list[str]:
    return [toolchain.compiler, *toolchain.flags, "-w", "-pipe", f"-I{toolchain.runtime}"]


def _compile(command: list[str], seconds: float, folder: Path) -> tuple[Failure | None, str]:
    """Runs the compiler; returns what went wrong, and its messages."""
    if seconds <= 0:
        return Failure("build_timeout", "no time was left to build it"), ""
    # The limits also end a compiler whose parent was killed.
    limits = f'ulimit -t {math.ceil(seconds) + 5}; ulimit -v {COMPILER_BYTES // 1024}; exec "$@"'
    with subprocess.Popen(
        ["/bin/sh", "-c", limits, "sh", *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        env=os.environ | {"LC_ALL": "C", "TMPDIR": str(folder)},
        process_group=0,
    ) as process:
        try:
            log = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            return Failure("build_timeout", f"the compiler took more than {seconds:.3g} s"), ""
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode == 0:
        return None, log
    refuse_full_disk(log, folder)
    message = re.search(r"(error: |undefined reference|cannot find).*", log)
    reason = message[0] if message else log.strip() or f"the compiler ended with status {process.returncode}"
    return Failure("build_error", reason[:400]), log


class _Builder:
    def __init__(self, toolchain: Toolchain, timeout: float, deadline: float) -> None:
        self.toolchain, self.timeout, self.deadline = toolchain, timeout, deadline
        self.folder = cache_dir("binaries").absolute()

    def entry(self, source: Source, shared: bool) -> Path:
        return self.folder / f"{self.toolchain.key}-{source.key}{'-shared' * shared}.so"

    def run(self, batches: list[Batch], header: Path, jobs: int) -> dict[str, Binary | Failure]:
        results: dict[str, Binary | Failure] = {}
        pool = ThreadPoolExecutor(jobs)
        try:
            running = {pool.submit(self._build, batch, header) for batch in batches}
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    finished, again = future.result()
                    results |= finished
                    running |= {pool.submit(self._build, batch, header) for batch in again}
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _build(self, batch: Batch, header: Path) -> tuple[dict[str, Binary | Failure], list[Batch]]:
        """Results, and the smaller batches to try instead. Only a source built by itself can fail."""
        includes, libraries = environment_flags(batch[0].environments)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            unit, library = Path(folder, "unit.cpp"), Path(folder, "unit.so")
            unit.write_text(_unit(batch), encoding="utf-8")
            command = [*_command(self.toolchain), *includes, "-include", str(header), str(unit)]
            # Without -z defs, one undefined function would keep the whole batch from loading.
            command += ["-shared", "-Wl,-z,defs", "-o", str(library), *self.toolchain.link_flags, *libraries]
            seconds = min(self.timeout, self.deadline - time.monotonic())
            failure, log = _compile(command, seconds, Path(folder))
            if failure is None:
                results: dict[str, Binary | Failure] = {}
                for source in batch:
                    entry = self.entry(source, len(batch) > 1)
                    cache.publish(library, entry)
                    results[source.key] = Binary(source, str(entry))
                return results, []
        if len(batch) == 1:
            return {batch[0].key: failure}, []
        suspects = [source for source in batch if source.key in log] or batch
        others = [source for source in batch if source not in suspects]
        return {}, [[source] for source in suspects] + ([others] if others else [])
