"""Suites: named programs with size presets, inputs and NumPy references."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from hotloop.programs.program import Program
from hotloop.support.errors import HotloopError


class Entry(Protocol):
    @property
    def presets(self) -> Mapping[str, Mapping[str, Any]]: ...

    def load(self, preset: str) -> Program: ...


class Suite:
    def __init__(self, origin: str, entries: Mapping[str, Entry]) -> None:
        self._origin, self._entries = origin, entries
        self.names = sorted(entries)

    def presets(self, name: str) -> list[str]:
        if name not in self._entries:
            raise HotloopError(f"{self._origin}: no kernel `{name}`. Choose from: {', '.join(self.names)}.")
        return list(self._entries[name].presets)

    def load(self, name: str, preset: str = "S") -> Program:
        if preset not in (presets := self.presets(name)):
            raise HotloopError(
                f"{self._origin}: `{name}` has no preset `{preset}`. Choose from: {', '.join(presets)}."
            )
        return self._entries[name].load(preset)


def open_suite(folder: str | Path | None = None) -> Suite:
    """A folder in NPBench's layout, or the bundled kernels for None."""
    if folder is None:
        from hotloop.programs.bundled import bundled_kernels

        return Suite("the bundled kernels", bundled_kernels())
    from hotloop.programs.npbench import read_benchmarks

    return Suite(str(folder), read_benchmarks(Path(folder).expanduser()))
