"""Scheduling and building kernels. It runs in a worker, so that a crash does not take the model with it."""

import ctypes
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hotloop.support.errors import HotloopError
from hotloop.tree.affine import evaluate, mul
from hotloop.tree.blocks import span
from hotloop.tree.dtypes import itemsize
from hotloop.tree.expr import Expr, show
from hotloop.tree.layers import Fused
from hotloop.tree.nodes import Array, Tree
from hotloop.tree.stored import to_document
from hotloop.tree.walk import loops, needs

_BUILD_S = 300.0
_LEAST_PLANNED = 32
"""A symbolic size is planned for at least this, since a small example stands for larger calls too."""
_THREADED = "40000"


class Task(NamedTuple):
    fused: Fused
    sizes: Mapping[str, int]
    threads: int
    choices: Mapping[str, object] | None = None
    """None leaves them to the cost model."""


class Choice(NamedTuple):
    options: tuple
    chosen: object
    weight: float


class Built(NamedTuple):
    library: bytes
    parameters: list[str]
    scratch: dict[str, str]
    width: int | None
    choices: dict[str, Choice]
    files: dict[str, str]


def build_kernels(tasks: Sequence[Task]) -> list[Built | str] | HotloopError:
    """For each task its kernel or the cause of its failure, unless nothing can be built."""
    import hotloop.codegen.c.kernel
    import hotloop.dispatch.planning
    import hotloop.schedule.layers.plan  # noqa: F401  Once here, and not in every fork.
    from hotloop.runtime.compiler import find_compiler
    from hotloop.search.forks import jobs
    from hotloop.support.isolation import run_isolated

    try:
        find_compiler()
    except HotloopError as error:
        return error
    outcomes = run_isolated(_guarded, tasks, jobs(), _BUILD_S)
    return [each.interruption or each.values[0] for each in outcomes]


def _guarded(task: Task) -> Iterator[Built | str]:
    from hotloop.support.compiler import Rejected
    from hotloop.support.results import brief

    try:
        yield build_kernel_for(task)
    except Rejected as error:
        yield error.args[0].reason
    except Exception as error:  # A fault in one kernel must leave the others.
        yield brief(error)


def build_kernel_for(task: Task) -> Built:
    from hotloop.codegen.c.kernel import kernel_parameters, write_kernel
    from hotloop.codegen.c.style import Style
    from hotloop.dispatch.planning import first_plan, target_for
    from hotloop.runtime.kernel import build_kernel
    from hotloop.schedule.layers.plan import schedule_fused
    from hotloop.schedule.plan import Planner

    planned = {name: max(size, _LEAST_PLANNED) for name, size in task.sizes.items()}
    target = replace(target_for(planned, task.threads), blas=False)
    plan = first_plan if task.choices is None and not task.fused.layer else Planner.plan
    found = schedule_fused(task.fused, target, task.choices or {}, plan)
    tree, scratch = _with_scratch(found.tree)
    steps = list(map(str, found.schedule.steps))
    # PyTorch uses AVX-512 around it.
    code = write_kernel(tree, None, steps, Style(True, _THREADED * bool(task.sizes)))
    path, parameters = build_kernel(code, _BUILD_S), kernel_parameters(tree, None)
    _survive(path, tree, parameters, task.sizes)
    files = {
        "kernel.c": code.source,
        "kernel.h": code.header,
        "schedule.json": found.schedule.to_json("part"),
    } | ({} if task.fused.layer else {"tree.json": json.dumps(to_document(task.fused.tree))})
    sizes = {name: show(_bytes(tree.arrays[name])).replace(" / ", " // ") for name in scratch}
    choices = {key: Choice(each.options, each.chosen, each.weight) for key, each in found.decisions.items()}
    return Built(path.read_bytes(), parameters, sizes, found.width, choices, files)


def _bytes(array: Array) -> Expr:
    return mul(span(array), itemsize(array.dtype))


def _with_scratch(tree: Tree) -> tuple[Tree, list[str]]:
    """Its large temporaries become arguments, so that they can lie in the graph's arena."""
    from hotloop.codegen.c.placement import Placement

    used, placement = needs(tree, tree.body), Placement(tree)
    private = {name for loop in loops(tree.body) for name in loop.private}
    arrays = {name: array for name, array in tree.arrays.items() if name in used}
    scratch = [
        name
        for name, array in arrays.items()
        if array.role == "temporary" and name not in private and placement.storage(name) == "heap"
    ]
    arrays |= {name: replace(arrays[name], role="argument") for name in scratch}
    return replace(tree, arrays=arrays), scratch


def _survive(path: Path, tree: Tree, parameters: list[str], sizes: Mapping[str, int]) -> None:
    from hotloop.runtime.kernel import Kernel

    values = [
        np.array(sizes[name])
        if name in sizes
        else np.zeros(evaluate(_bytes(tree.arrays[name]), sizes) or 1, "u1")
        for name in parameters
    ]
    Kernel(path)((ctypes.c_void_p * len(values))(*(each.ctypes.data for each in values)), {})
