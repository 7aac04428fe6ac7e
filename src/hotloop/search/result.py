"""What a search returns, in Python, in words and in files."""

import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.search.budget import duration
from hotloop.search.outputs import foreign_kernel, write_all
from hotloop.support.formats import Format

if TYPE_CHECKING:
    from dace import SDFG

FORMAT = Format("a result of `hotloop tune`", "Tune the program again.")
_CALLED = {"original": "the original", "auto_optimize": "auto_optimize"}


@dataclass(frozen=True)
class Gain:
    """The returned program against a rival, both timed in one race after the winner was chosen."""

    rival_s: float
    speedup: float
    low: float
    high: float


@dataclass(frozen=True)
class KernelRace:
    """`kernel.c` in the same race. Its rivals include `tuned.sdfg`."""

    median_s: float
    gains: Mapping[str, Gain]


@dataclass(frozen=True)
class TuneResult:
    program: str
    winner: str
    """`hotloop`, or `original` where nothing beat that."""
    schedule: str
    changes: list[str]
    median_s: float | None
    """None in model mode, which times nothing."""
    baseline: str | None
    """`auto_optimize`, or `original` where that fails or is wrong."""
    gains: Mapping[str, Gain]
    baseline_score_s: float | None
    """What a candidate's `score_s` had to beat."""
    predicted_speedup: float | None
    """Over the original."""
    waiting: float
    """The share of the last race for which threads had no CPU."""
    notes: list[str]
    seconds: float
    symbols: Mapping[str, int]
    options: Mapping[str, Any]
    machine: Mapping[str, Any]
    candidates: list[dict[str, Any]] = field(repr=False)
    sdfg_json: str = field(repr=False)
    captured: Mapping[str, Callable[[], Any]] = field(default_factory=dict, repr=False, compare=False)
    """What gives each global array that the function reads."""
    kernel: KernelRace | None = None
    kernel_files: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The text of `kernel.c` and `kernel.h`, if there are such."""
    phases: Mapping[str, float] = field(default_factory=dict, repr=False)
    """Where the seconds went."""
    measurements_json: str = field(default="", repr=False)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the tuned program, as `hotloop.load` would give it."""
        return self._function(*args, **kwargs)

    @property
    def version(self) -> int:
        return FORMAT.version

    def __getstate__(self) -> dict[str, Any]:
        """A copy treats global arrays as `hotloop.load` does."""
        return {**{each.name: getattr(self, each.name) for each in fields(self)}, "captured": {}}

    @cached_property
    def _function(self) -> Callable[..., Any]:
        from hotloop.search.saved import function_of

        return function_of(self.sdfg_json, self.program, self.captured)

    @property
    def sdfg(self) -> "SDFG":
        """A fresh copy of the tuned program."""
        from dace import SDFG

        return SDFG.from_json(json.loads(self.sdfg_json))

    @property
    def speedup(self) -> float | None:
        """Over the baseline."""
        gain = self.gains.get(self.baseline or "")
        return gain.speedup if gain else None

    @property
    def summary(self) -> str:
        verdict = "The tuned program"
        if self.winner != "hotloop":
            passed = any(each["status"] in ("ok", "predicted") for each in self.candidates)
            cause = "beat the original" if passed else "passed the checks" if self.candidates else "was tried"
            verdict = f"No schedule {cause}, so {'that' if passed else 'the original'} is returned. It"
        if self.median_s is None:
            predicted = f"the model predicts {self.predicted_speedup or 1:.3g}x the speed of the original"
            return f"{verdict} is verified but was not timed; {predicted}."
        return f"{verdict} is verified and {timing(self.median_s, self.gains, self.kernel)}"

    def __str__(self) -> str:
        lines = [f"{self.program}: {self.summary}", *(f"  - {change}" for change in self.changes)]
        return "\n".join(lines + [f"Note: {note}" for note in self.notes])

    def save(self, folder: str | Path) -> None:
        """Writes `tuned.sdfg`, the JSON files and the kernel: all of them, or none."""
        from hotloop.schedule.schedule import Schedule

        record = {
            "version": FORMAT.version,
            "summary": self.summary,
            "speedup": self.speedup,
            **asdict(replace(self, captured={})),
        }
        del record["captured"], record["kernel_files"]
        files = {
            "tuned.sdfg": record.pop("sdfg_json"),
            "measurements.json": record.pop("measurements_json"),
            "schedule.json": Schedule.parse(self.schedule).to_json(self.program),
            "result.json": json.dumps(record, indent=1, default=str) + "\n",
        }
        for note in set(foreign_kernel(Path(folder))).difference(self.notes):
            warnings.warn(note, stacklevel=2)
        write_all(Path(folder), files, self.kernel_files)


def timing(seconds: float, gains: Mapping[str, Gain], kernel: KernelRace | None) -> str:
    """The end of a sentence about a program, and one about its kernel."""

    def against(name: str, gain: Gain) -> str:
        return (
            f"{gain.speedup:.2f}x the speed of {_CALLED[name]} "
            f"({duration(gain.rival_s)}; 95% interval {gain.low:.2f} to {gain.high:.2f})"
        )

    text = (
        f"takes {duration(seconds)}{': ' * bool(gains)}{' and '.join(map(against, gains, gains.values()))}."
    )
    return f"{text} As kernel.c it takes {duration(kernel.median_s)}." if kernel else text
