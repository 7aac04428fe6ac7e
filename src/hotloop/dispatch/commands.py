"""`hotloop tune`, `hotloop explain` and `hotloop.load` for plain functions."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hotloop.dispatch.dispatcher import Dispatcher
from hotloop.dispatch.variant import threads
from hotloop.programs.functions import FunctionCall, find_function
from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError
from hotloop.support.files import staged
from hotloop.support.formats import Format

if TYPE_CHECKING:
    from hotloop.dispatch.explanation import Explanation
    from hotloop.dispatch.tuning import Tuning

FILE = "function.json"
FORMAT = Format("a tuned function", "Tune the function again.")


@dataclass(frozen=True)
class _StoredKernel:
    code: str
    schedule: str


@dataclass(frozen=True)
class _Stored:
    file: str
    function: str
    kernels: list[_StoredKernel]
    absolute_file: str = ""
    """For a folder that was moved without the function's file."""


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """For kernels and for NumPy's BLAS alike."""
    if count is None or count == (before := threads()):
        yield
        return
    from threadpoolctl import threadpool_limits

    old = os.environ.get("OMP_NUM_THREADS")
    os.environ["OMP_NUM_THREADS"] = str(count)
    try:
        with threadpool_limits(count):
            yield
    finally:
        threadpool_limits(before, "openmp")  # It may have been loaded in the meantime.
        os.environ.pop("OMP_NUM_THREADS")
        os.environ.update({} if old is None else {"OMP_NUM_THREADS": old})


@contextmanager
def _running(call: FunctionCall) -> Iterator[None]:
    """What the function itself raises is bad input."""
    try:
        yield
    except (HotloopError, MemoryError):
        raise
    except Exception as error:
        trace, lines = error.__traceback__, []
        while trace:
            lines += [trace.tb_lineno] * (
                trace.tb_frame.f_code.co_filename == call.function.__code__.co_filename
            )
            trace = trace.tb_next
        if not lines:
            raise
        raise HotloopError(
            f"{call.origin}, line {lines[-1]}: the call raised {describe(error)}. Correct it or its inputs."
        ) from None


def explain_call(call: FunctionCall, count: int | None = None) -> "Explanation":
    from hotloop.dispatch.explaining import explain

    with using_threads(count), _running(call):
        return explain(Dispatcher(call.function), call.args, call.kwargs)


def tune_call(call: FunctionCall, folder: Path | None, count: int | None, **options: Any) -> "Tuning":
    """The winner goes into the cache, and with a `folder` its schedule into a file too."""
    from hotloop.dispatch.tuning import tune
    from hotloop.search.options import Options

    if folder and (folder / "tuned.sdfg").exists():
        raise HotloopError(f"{folder}: it holds another program's tuned.sdfg. Name another folder.")
    code = call.function.__code__
    if folder and (code.co_qualname != code.co_name or not os.path.isfile(code.co_filename)):
        raise HotloopError(f"{call.origin}: only a function at the top level of a file can be saved.")
    with using_threads(count), _running(call):
        settings = Options(threads=threads(), **options)
        if folder is None:
            return tune(Dispatcher(call.function), call.args, call.kwargs, settings)
        with staged(folder) as scratch:
            result = tune(Dispatcher(call.function), call.args, call.kwargs, settings)
            kernels = [asdict(each) | {"gain": each.gain._asdict()} for each in result.kernels]
            file = os.path.realpath(code.co_filename)
            source = {"file": os.path.relpath(file, folder.resolve()), "absolute_file": file}
            source["function"] = code.co_name
            FORMAT.write(
                scratch / FILE, source | {"threads": threads(), "seconds": result.seconds, "kernels": kernels}
            )
        return result


def load(path: Path) -> Dispatcher:
    """The function from its file, with the stored schedule for each kernel whose source is unchanged."""
    from hotloop.schedule.schedule import Schedule

    stored = FORMAT.read(path, _Stored)
    schedules = {each.code: each.schedule for each in stored.kernels}
    try:
        for schedule in schedules.values():
            Schedule.parse(schedule)
    except HotloopError as error:
        raise HotloopError(f"{path}: {error}") from None
    file = next(filter(Path.is_file, (path.parent / stored.file, Path(stored.absolute_file))), None)
    if file is None:
        raise HotloopError(f"{path}: the function's file {stored.file} is missing. Correct `file` there.")
    return Dispatcher(find_function(file, stored.function), cache=False, schedules=schedules)
