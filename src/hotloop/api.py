"""The public functions. DaCe and torch are imported only once one of them is called."""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from numbers import Integral
from pathlib import Path
from types import FunctionType
from typing import TYPE_CHECKING, Any

from hotloop.accelerate.options import Options as LoopOptions
from hotloop.bench.options import Options as BenchOptions
from hotloop.measure.machine import available_cpus
from hotloop.search.budget import Budget
from hotloop.search.options import Options
from hotloop.search.result import TuneResult
from hotloop.support.errors import HotloopError
from hotloop.support.progress import Progress

if TYPE_CHECKING:
    import pandas as pd

    from hotloop.bench.frontends.pytorch.training import TrainingStep
    from hotloop.bench.inline import CompiledModel
    from hotloop.dispatch.tuning import Tuning
    from hotloop.trace.capture import Capture


def tune(
    program: Any,
    output: str | Path | None = None,
    *,
    symbols: Mapping[str, Any] | None = None,
    inputs: str | Path | Mapping[str, Any] | None = None,
    mode: str = Options.mode,
    model: str | Path | None = None,
    plugins: Sequence[str | Path] = (),
    beam_width: int = Options.beam_width,
    depth: int = Options.depth,
    max_candidates: int | None = None,
    budget: float = Options.budget,
    threads: int | None = None,
    seed: int = Options.seed,
    cache: bool = True,
    progress: bool = True,
) -> "TuneResult | Tuning":
    """Searches for a faster version of a program, and returns the fastest one that it has verified.

    `program` is a plain function, an SDFG, a `@dace.program`, or `file.py:function`, `.sdfg`, `.sdfgz` or
    `.mlir`; it is not modified. `inputs` is a mapping or an `.npz` file. With `output`, the result is also
    saved in that folder. The other arguments are those of `hotloop tune`. Bad input raises HotloopError.
    """
    options = Options(
        mode=mode,
        model=Path(model).expanduser() if model else None,
        plugins=tuple(map(Path, plugins)),
        beam_width=beam_width,
        depth=depth,
        max_candidates=max_candidates,
        budget=budget,
        threads=available_cpus() if threads is None else threads,
        seed=seed,
        cache=cache,
    )
    clock = Budget(budget, progress)
    folder = None if output is None else Path(output).expanduser()

    from hotloop.programs.functions import is_plain, load_call

    if is_plain(program):
        from hotloop.dispatch.commands import tune_call

        settings = {name: value for name, value in vars(options).items() if name != "threads"}
        return tune_call(load_call(program, symbols, inputs), folder, threads, **settings)

    from hotloop.programs.load import load_program
    from hotloop.search.tuner import tune_program

    return tune_program(lambda: load_program(program, symbols, inputs), options, clock, folder)


def jit(function: Any = None, /, *, strict: bool = False, cache: bool = True) -> Any:
    """Compiles a plain NumPy function when it is called. Use it as `@jit` or as `@jit(strict=True)`.

    Python runs what cannot be compiled. With `strict`, that is a HotloopError which names the line.
    """
    from hotloop.dispatch.dispatcher import Dispatcher

    if function is None:
        return partial(jit, strict=strict, cache=cache)
    function = function.py_func if isinstance(function, Dispatcher) else function
    if not isinstance(function, FunctionType):
        raise HotloopError(
            f"hotloop.jit takes a Python function, not {function!r}. Put it right above the `def`."
        )
    return Dispatcher(function, strict, cache)


def load(path: str | Path) -> Callable[..., Any]:
    """The program that `tune` or `apply` wrote to a folder, as a function with the original's signature.

    Sizes are read from the arrays. Arguments that the program cannot take raise HotloopError.
    """
    path = Path(path).expanduser()
    file = path / "function.json" if path.is_dir() and not (path / "tuned.sdfg").exists() else path
    if file.name == "function.json" and file.exists():
        from hotloop.dispatch.commands import load as load_function

        return load_function(file)
    from hotloop.search import saved

    return saved.load(path)


def capture(folder: str | Path, *, memory: bool = False) -> AbstractContextManager["Capture"]:
    """Records the PyTorch code in a `with` block, as host.RANK.json and kineto.RANK.json in `folder`.

    Wrap each step in `with recording.step():`, where `recording` is what the block gives.
    With `memory` it records every allocation too.
    """
    from hotloop.trace import capture as recorder

    return recorder.capture(Path(folder).expanduser(), memory)


def analyze(
    path: str | Path,
    *,
    steps: Collection[int] = (),
    ranks: Collection[int] = (),
    gflops: float | None = None,
    memory: float | None = None,
) -> dict[str, "pd.DataFrame"]:
    """The tables of `hotloop trace analyze`, by name, for a profiler's file, an ET, or a folder of either.

    `gflops` and `memory` are the roofline's peaks, in GFLOP/s and GB/s.
    """
    from hotloop.trace.analyse.rates import Roof
    from hotloop.trace.analyse.summary import analysis_of
    from hotloop.trace.load import doubts, load_run, only_steps

    if not all(
        isinstance(own, Collection) and all(isinstance(n, Integral) for n in own) for own in (steps, ranks)
    ):
        raise HotloopError("`steps` and `ranks` take lists of whole numbers, as in ranks=[0].")
    roof, traces = Roof(gflops, memory), load_run(path := Path(path).expanduser())
    for text in doubts(path, traces):
        warnings.warn(text, stacklevel=2)
    return analysis_of(only_steps(traces, steps), ranks, roof).frames()


def benchmark(
    models: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    backends: Sequence[str] = (),
    threads: int | Sequence[int] | None = None,
    cpus: str | None = None,
    numa_node: int | None = None,
    inputs: str | Path | None = None,
    seconds: float = BenchOptions.seconds,
    budget: float = BenchOptions.budget,
    timeout: float = BenchOptions.timeout,
    tolerance: float | None = None,
    search_flags: bool = True,
    iree_flags: Sequence[str] = (),
    tuning_spec: str | Path | None = None,
    keep_steps: bool = False,
    profile: bool = False,
    progress: bool = True,
) -> list[dict[str, Any]]:
    """Does what `hotloop bench` does, and returns the rows that it added to `results.csv`."""
    from hotloop.bench.models import distinct
    from hotloop.bench.placement import choose_cpus
    from hotloop.bench.run import bench_model
    from hotloop.bench.table import TABLE, read_table

    chosen = distinct([str(model) for model in ([models] if isinstance(models, str | Path) else models)])
    threads = len(choose_cpus(available_cpus(), cpus, numa_node)) if threads is None else threads
    every = [
        BenchOptions(
            threads=count,
            backends=tuple(backends.split(",") if isinstance(backends, str) else backends),
            cpus=cpus,
            numa_node=numa_node,
            inputs=Path(inputs).expanduser() if inputs else None,
            seconds=seconds,
            budget=budget,
            timeout=timeout,
            tolerance=tolerance,
            search_flags=search_flags,
            iree_flags=tuple(iree_flags),
            tuning_spec=Path(tuning_spec).expanduser() if tuning_spec else None,
            keep_steps=keep_steps,
            profile=profile,
        )
        for count in dict.fromkeys(threads if isinstance(threads, Sequence) else [threads])
    ]
    folder, lines = Path(output).expanduser(), Progress(progress)
    made = {
        record.folder_name
        for model in chosen
        for options in every
        for record in bench_model(model, options, folder, lines)
    }
    return [line for line in read_table(folder / TABLE) if Path(line["log"]).parent.name in made]


def compile(model: Any, inputs: Any, backend: str = "iree-cpu", *, nested: bool = False) -> "CompiledModel":
    """Compiles a model for inputs like these, and checks it against its own framework.

    The result takes such inputs, or just their arrays in order. It returns a list of NumPy arrays, or if
    `nested` what the model returns. Its `mlir` is the module. The model and the example are not changed.
    """
    from hotloop.bench.inline import CompiledModel

    return CompiledModel(model, inputs, backend, nested)


def training_step(
    model: Any, loss: Callable[..., Any], batch: Sequence[Any], *, lr: float, momentum: float = 0.0
) -> tuple["TrainingStep", tuple[Any, ...]]:
    """One step of SGD on a PyTorch module, as a model and its example inputs.

    `batch` is the module's inputs, then the target for `loss(outputs, target)`. The step takes
    `(*state, *batch)` and returns `(loss, *state)`. The example inputs hold the initial state.
    """
    from hotloop.bench.frontends.pytorch.training import TrainingStep

    step = TrainingStep(model, loss, lr, momentum)
    return step, (*step.initial_state(), *batch)


def accelerate_model(
    model: str | Path,
    output: str | Path,
    *,
    budget: float = LoopOptions.budget,
    threads: int | None = None,
    inference: bool = False,
    inductor: bool = LoopOptions.inductor,
    seconds: float = LoopOptions.seconds,
    progress: bool = True,
) -> dict[str, Any]:
    """Does what `hotloop accelerate` does, and returns the contents of `result.json`."""
    from hotloop.accelerate import run
    from hotloop.experiment.report.accelerate import render

    options = LoopOptions(budget, threads, inference, inductor, seconds)
    return run.accelerate(str(model), Path(output).expanduser(), options, Progress(progress).say, render)
