"""The stage that tunes a plain function, and races it against NumPy."""

import copy
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from hotloop.experiment.workflow.isolate import isolated
from hotloop.experiment.workflow.kernels import timed_out
from hotloop.support.formats import Format
from hotloop.support.results import Failure

if TYPE_CHECKING:
    import pandas as pd

RACE = Format("a function's race", "Delete its folder, and run the workflow again.")
CONTENDERS = ("numpy", "jit", "tuned")
_COLUMNS = [
    "suite",
    "function",
    "contender",
    "status",
    "reason",
    "median_ms",
    "speedup",
    "speedup_low",
    "speedup_high",
]
_ROUNDS = 9
_log = logging.getLogger(__name__)


def tune_function(file: Path, folder: Path, timeout: float, threads: int, **options: Any) -> bool:
    """Leaves `function.json` and `race.json` in `folder`. Says whether it ran into its timeout."""
    rows = isolated(lambda: _raced(file, folder, threads, options), timeout)
    late = timed_out(rows)
    if isinstance(rows, Failure):
        _log.error("%s: %s: %s", file.stem, rows.status, rows.reason)
        rows = [{"contender": name, "status": rows.status, "reason": rows.reason} for name in CONTENDERS]

    from hotloop.measure.machine import cpu_name

    RACE.write(folder / "race.json", {"threads": threads, "cpu": cpu_name(), "rows": rows})
    return late


def _raced(file: Path, folder: Path, threads: int, options: dict[str, Any]) -> list[dict[str, Any]]:
    from hotloop.dispatch.commands import FILE, load, tune_call, using_threads
    from hotloop.dispatch.dispatcher import Dispatcher
    from hotloop.measure.race import Entrant, Race, Turn, TurnLength, seconds_of, time_turn
    from hotloop.measure.statistics import paired_speedup
    from hotloop.programs.functions import load_call

    call = load_call(f"{file}:{file.stem}")

    class Contender(Entrant):
        def __init__(self, function: Callable[..., Any]) -> None:
            super().__init__()
            self.function = function
            self.call()

        def call(self) -> float:
            """On fresh arguments, since a function may write to them."""
            args, kwargs = copy.deepcopy((call.args, call.kwargs))
            return seconds_of(lambda: self.function(*args, **kwargs))

        def take_turn(self) -> Turn:
            return time_turn(self.call, TurnLength(0.05))

    with using_threads(threads):
        print(tune_call(call, folder, threads, **options), flush=True)
        compiled = [Dispatcher(call.function, cache=False), load(folder / FILE)]
        entrants = [Contender(call.function), *map(Contender, compiled)]
        Race(entrants).run(_ROUNDS)
    reasons = ["", *("; ".join(each.reasons) for each in compiled)]
    return [
        {"contender": name, "status": "ok", "reason": reason, "median_ms": 1e3 * median(each.medians)}
        | dict(zip(_COLUMNS[-3:], paired_speedup(entrants[0].medians, each.medians), strict=True))
        for name, each, reason in zip(CONTENDERS, entrants, reasons, strict=True)
    ]


def function_table(folders: Sequence[Path]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        {"version": 1, "suite": folder.parent.name, "function": folder.name, **row, **race}
        for folder in folders
        for race in [RACE.read_whole(folder / "race.json")]
        for row in race["rows"]
    ]
    return pd.DataFrame(rows, columns=["version", *_COLUMNS, "threads", "cpu"])
