"""Compiles sources without CMake: a precompiled header, and many candidates per translation unit."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from functools import cached_property
from pathlib import Path

from hotloop.codegen.header import HEADERS, header_flags, precompile_header
from hotloop.codegen.toolchain import (
    Toolchain,
    compile_command,
    compiler_key,
    environment_flags,
    find_toolchain,
)
from hotloop.measure.binary import Binary, entry_name
from hotloop.measure.c_build import CBuilder
from hotloop.measure.source import NAME, Source
from hotloop.support.cache import Cache, key
from hotloop.support.codehash import code_hash
from hotloop.support.compiler import Rejected, Starved, run_compiler
from hotloop.support.errors import MachineError
from hotloop.support.results import Failure

BINARIES = Cache("binaries")
BATCH_SOURCES = 16
BATCH_CHARACTERS = 200_000

Batch = list[Source]


def build(
    sources: Sequence[Source],
    jobs: int = 1,
    timeout: float = 120.0,
    *,
    alone: bool = False,
    deadline: float = math.inf,
) -> list[Binary | Failure]:
    """One result for each source, in order. A Failure is the source's own: the machine's raise MachineError.

    `timeout` limits each run of the compiler, and `deadline` (on `time.monotonic`) the whole call.
    Neighbours in a translation unit can sway inlining, so a final comparison builds `alone`, as DaCe does.
    """
    builder = _Builder(timeout, deadline)
    try:
        return builder.build(sources, jobs, alone)
    except Starved:
        # One small unit at a time needs the least memory.
        return builder.build(sources, 1, alone, batched=False)


def build_key(toolchain: Toolchain) -> str:
    """A hash of all that shapes a binary, other than its source."""
    return compiler_key(toolchain) + code_hash(__name__)


def _batches(sources: Sequence[Source], jobs: int) -> list[Batch]:
    groups: dict[object, Batch] = defaultdict(list)
    for source in sources:
        kind = source.generator, source.prelude, source.environments, source.flags
        groups[kind if source.shareable else source.key].append(source)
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


class _Builder:
    def __init__(self, timeout: float, deadline: float) -> None:
        self.timeout, self.deadline = timeout, deadline
        self.header: Path | None = None
        self.works = False
        """Whether the compiler has built an empty program with this header."""

    @cached_property
    def toolchain(self) -> Toolchain:
        return find_toolchain()

    @cached_property
    def key(self) -> str:
        return build_key(self.toolchain)

    @cached_property
    def c(self) -> CBuilder:
        return CBuilder()

    def build(
        self, sources: Sequence[Source], jobs: int, alone: bool, batched: bool = True
    ) -> list[Binary | Failure]:
        results: dict[str, Binary | Failure] = {}
        missing = []
        for source in {source.key: source for source in sources}.values():
            entries = (self._entry(source, shared) for shared in ([False] if alone else [False, True]))
            if found := next(filter(None, map(BINARIES.find, entries)), None):
                results[source.key] = Binary(source, str(found))
            else:
                missing.append(source)
        if not all(source.c for source in missing):
            self.header = precompile_header(self.toolchain)
        if missing:
            batches = _batches(missing, jobs) if batched and not alone else [[source] for source in missing]
            results |= self._run(batches, jobs)
        return [results[source.key] for source in sources]

    def _entry(self, source: Source, shared: bool) -> str:
        tools = self.c.key if source.c else key(self.key, environment_flags(source.environments))
        return f"{tools}-{source.key}{'-shared' * shared}.so"

    def _run(self, batches: list[Batch], jobs: int) -> dict[str, Binary | Failure]:
        results: dict[str, Binary | Failure] = {}
        pool = ThreadPoolExecutor(jobs)
        try:
            running = {pool.submit(self._build, batch) for batch in batches}
            while running:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    finished, again = future.result()
                    results |= finished
                    running |= {pool.submit(self._build, batch) for batch in again}
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _build(self, batch: Batch) -> tuple[dict[str, Binary | Failure], list[Batch]]:
        """Results, and the smaller batches to try instead. Only a source built by itself can fail."""

        def compile_batch(library: Path) -> None:
            seconds = min(self.timeout, self.deadline - time.monotonic())
            if batch[0].c:
                return self.c.build(batch, library, seconds)
            try:
                failure, log = self._compile(
                    _unit(batch), library, seconds, batch[0].environments, batch[0].flags
                )
            except MachineError:
                if self._mend_header():
                    return compile_batch(library)
                raise
            if failure and self._mend_header():
                return compile_batch(library)
            if failure and failure.status == "build_error" and not self.works:
                self._require_working_compiler(library)
            if failure:
                raise Rejected(failure, log)

        try:
            paths = BINARIES.make([self._entry(source, len(batch) > 1) for source in batch], compile_batch)
            return {each.key: Binary(each, str(path)) for each, path in zip(batch, paths, strict=True)}, []
        except Rejected as rejected:
            failure, log = rejected.args
        if len(batch) == 1:
            return {batch[0].key: failure}, []
        suspects = [source for source in batch if source.key in log] or batch
        others = [source for source in batch if source not in suspects]
        return {}, [[source] for source in suspects] + ([others] if others else [])

    def _mend_header(self) -> bool:
        """Whether it was damaged, which the compiler may report as a crash, a hang or a lack of memory."""
        if self.works or not self.header or HEADERS.find(f"{self.header.name}.gch", recheck=True):
            return False
        self.header = precompile_header(self.toolchain)
        return True

    def _require_working_compiler(self, library: Path) -> None:
        """No source is to blame where an empty one fails too, as without a linker."""
        if failure := self._compile("", library, 600.0)[0]:
            raise MachineError(
                f"{self.toolchain.compiler} cannot build an empty program ({failure.reason}). "
                "Install g++ 11 or newer, or name one in CXX."
            )
        self.works = True

    def _compile(
        self,
        text: str,
        library: Path,
        seconds: float,
        environments: tuple[str, ...] = (),
        flags: Sequence[str] = (),
    ) -> tuple[Failure | None, str]:
        includes, libraries = environment_flags(environments)
        (unit := library.with_name("unit.cpp")).write_text(text, encoding="utf-8")
        command = [*compile_command(self.toolchain), *flags, *includes, *header_flags(self.header), str(unit)]
        # Without -z defs, one undefined function would keep the whole batch from loading.
        command += ["-shared", "-Wl,-z,defs", "-o", str(library), *self.toolchain.link_flags, *libraries]
        return run_compiler(command, seconds, library.parent)
