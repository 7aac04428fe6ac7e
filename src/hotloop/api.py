"""The public functions. DaCe and torch are imported only once one of them is called."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.search.clock import Clock
from hotloop.search.options import Options, available_cpus
from hotloop.search.result import TuneResult

if TYPE_CHECKING:
    from hotloop.trace.capture import Capture


def tune(
    program: Any,
    output: str | Path | None = None,
    *,
    symbols: Mapping[str, Any] | None = None,
    inputs: str | Path | Mapping[str, Any] | None = None,
    mode: str = Options.mode,
    model: str | Path | None = None,
    beam_width: int = Options.beam_width,
    depth: int = Options.depth,
    max_candidates: int | None = None,
    budget: float = Options.budget,
    threads: int | None = None,
    seed: int = Options.seed,
    cache: bool = True,
    progress: bool = True,
) -> TuneResult:
    """Searches for a faster version of a program, and returns the fastest one that it has verified.

    `program` is an SDFG, a `@dace.program`, or `file.py:function`, `.sdfg`, `.sdfgz` or `.mlir`; it is not
    modified. `inputs` is a mapping or an `.npz` file. With `output`, the result is also saved in that folder.
    The other arguments are those of `hotloop tune`. Bad input raises HotloopError.
    """
    options = Options(
        mode=mode,
        model=Path(model).expanduser() if model else None,
        beam_width=beam_width,
        depth=depth,
        max_candidates=max_candidates,
        budget=budget,
        threads=available_cpus() if threads is None else threads,
        seed=seed,
        cache=cache,
    )
    clock = Clock(budget, progress)

    from hotloop.programs.load import load_program
    from hotloop.search.tuner import tune_program

    folder = None if output is None else Path(output).expanduser()
    return tune_program(lambda: load_program(program, symbols, inputs), options, clock, folder)


def capture(folder: str | Path) -> AbstractContextManager["Capture"]:
    """Records the PyTorch code in a `with` block, as host.RANK.json and kineto.RANK.json in `folder`.

    Wrap each step in `with recording.step():`, where `recording` is what the block gives.
    """
    from hotloop.trace import capture as recorder

    return recorder.capture(Path(folder).expanduser())
