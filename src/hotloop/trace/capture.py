"""Recording the host trace and the Kineto trace of a piece of PyTorch code."""

import os
import re
import shutil
import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.profiler import ExecutionTraceObserver, ProfilerActivity, profile, record_function

from hotloop.support.errors import HotloopError
from hotloop.support.files import staged, writing
from hotloop.trace.convert.collectives import GROUP_LABEL
from hotloop.trace.et.graph import MODULE, STEP

_UNSAFE = re.compile(r'["\\\x00-\x1f]')
_LAST_KEY = re.compile(rb'"(finish_ts|traceName)"[^{}]*}\s*$')


class Capture:
    def __init__(self) -> None:
        self.steps = 0

    def step(self) -> record_function:
        """A context manager for one step of the loop. Figures are given per step."""
        self.steps += 1
        return record_function(f"{STEP}{self.steps - 1}")


@contextmanager
def capture(folder: Path, memory: bool = False) -> Iterator[Capture]:
    if torch.autograd._profiler_enabled():
        raise HotloopError(
            f"{folder}: a profiler is running already. End it before `hotloop.capture` begins."
        )
    with staged(folder):
        pass  # A folder that cannot be written should not cost a run.
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * torch.cuda.is_available()]
    # The profiler puts its file's path into the JSON unescaped, so it gets a plain one.
    with tempfile.TemporaryDirectory() as scratch:
        observer = ExecutionTraceObserver().register_callback(f"{scratch}/host.json")
        try:
            profiler = profile(
                activities=activities,
                record_shapes=True,
                profile_memory=memory,
                execution_trace_observer=observer,
            )
            with _safe_labels(), _named_groups(), _named_modules(), profiler:
                profiler.add_metadata_json("intra_op_threads", str(torch.get_num_threads()))
                rank = _rank()
                yield Capture()
                rank = rank or _rank()
        finally:
            observer.unregister_callback()
        profiler.export_chrome_trace(f"{scratch}/kineto.json")
        _require_whole(Path(scratch))
        with staged(folder) as outputs:
            for kind in ("host", "kineto"):
                shutil.move(f"{scratch}/{kind}.json", outputs / f"{kind}.{rank}.json")


def _require_whole(scratch: Path) -> None:
    """PyTorch only logs that it could not write a trace. Writing on where it stopped shows the cause."""
    if all(_is_whole(scratch / f"{kind}.json") for kind in ("host", "kineto")):
        return
    with writing(scratch.parent):
        for path in scratch.iterdir():
            with path.open("ab") as file:
                file.write(bytes(2**16))
    raise HotloopError(
        f"{scratch.parent}: PyTorch could not write its traces there. Make room, raise the file size limit "
        "(ulimit -f), or set TMPDIR to another folder."
    )


def _is_whole(path: Path) -> bool:
    if not path.exists():
        return False
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4096, 0))
        return bool(_LAST_KEY.search(file.read()))


def _rank() -> int:
    return (
        dist.get_rank() if dist.is_available() and dist.is_initialized() else int(os.environ.get("RANK") or 0)
    )


@contextmanager
def _safe_labels() -> Iterator[None]:
    """PyTorch writes labels into both files unescaped."""
    enter = record_function.__enter__

    def safely(self: Any) -> Any:
        self.name = _UNSAFE.sub("'", self.name)
        return enter(self)

    record_function.__enter__ = safely  # type: ignore[method-assign]
    try:
        yield
    finally:
        record_function.__enter__ = enter  # type: ignore[method-assign]


@contextmanager
def _named_modules() -> Iterator[None]:
    """Labels each call of a module with its path. The profiler's own way traces all Python, which is slow."""
    names, roots, calls = dict[int, str](), Counter[str](), threading.local()

    def enter(module: torch.nn.Module, _: Any) -> None:
        if torch.compiler.is_compiling():
            return
        if id(module) not in names:
            roots[kind := type(module).__name__] += 1
            paths = module.named_modules(prefix=kind if roots[kind] == 1 else f"{kind}#{roots[kind]}")
            # The model inside a wrapper is named when it is called.
            own = islice(paths, 1 if isinstance(module, torch.nn.parallel.DistributedDataParallel) else None)
            names.update({id(each): path for path, each in own if id(each) not in names})
        label = record_function(MODULE + names[id(module)]).__enter__()
        vars(calls).setdefault("open", []).append((module, label))

    def leave(module: torch.nn.Module, *_: Any) -> None:
        if (
            not torch.compiler.is_compiling()
            and (opened := vars(calls).get("open"))
            and opened[-1][0] is module
        ):
            opened.pop()[1].__exit__(None, None, None)

    with (
        register_module_forward_pre_hook(enter),
        register_module_forward_hook(leave, always_call=True),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Using `torch.compile.module.` when there are global hooks")
        yield


@contextmanager
def _named_groups() -> Iterator[None]:
    """No gloo collective records its group. A kernel in the dispatcher also sees those that C++ starts."""

    def labelled(op: Any, position: int, keys: Any, *args: Any, **kwargs: Any) -> Any:
        with record_function(f"{GROUP_LABEL}{dist.ProcessGroup.unbox(args[position]).group_name} ##"):
            pass
        return op.redispatch(keys.remove(torch._C.DispatchKey.BackendSelect), *args, **kwargs)

    with ExitStack() as stack:
        if dist.is_available():
            library = stack.enter_context(torch.library._scoped_library("c10d", "IMPL"))
            for name in (each for each in torch._C._dispatch_get_all_op_names() if each.startswith("c10d::")):
                op = getattr(torch.ops.c10d, name.removeprefix("c10d::")).default
                arguments = [argument.name for argument in op._schema.arguments]
                if "process_group" in arguments:
                    kernel = partial(labelled, op, arguments.index("process_group"))
                    library.impl(op, kernel, "BackendSelect", with_keyset=True)
        yield
