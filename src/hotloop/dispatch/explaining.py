"""What runs for a call: each loop nest with its time, its threads and SIMD, and what Python runs."""

import ctypes
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from hotloop.dispatch import roofline
from hotloop.dispatch.dispatcher import Dispatcher, compiler_lock
from hotloop.dispatch.explanation import Explanation, Kernel, LeftToPython, Nest
from hotloop.dispatch.glue import MOST_TIMED, kernel_source
from hotloop.dispatch.parts import Part, parts
from hotloop.dispatch.planning import replayed, with_estimates
from hotloop.dispatch.variant import Loaded, threads
from hotloop.importers.python.function import Imported
from hotloop.runtime.compiler import find_compiler
from hotloop.schedule.action import IllegalError
from hotloop.schedule.actions.parallelize import isolated
from hotloop.schedule.draft import Draft, Target
from hotloop.schedule.nests import is_innermost
from hotloop.schedule.schedule import Schedule
from hotloop.tree.dependences import can_be_private, carried
from hotloop.tree.expr import loads
from hotloop.tree.nodes import Assign, Body, Call, Let, Loop, Node, Tree, While
from hotloop.tree.reductions import reductions
from hotloop.tree.walk import aborts, children, walk

_WORTH_A_CLOCK = 5000
"""Operations. Reading the clock would distort a shorter nest, so it counts with the loop around it."""
_RUNS = 5
_VECTORISED = re.compile(r"unit\.c:(\d+):\d+: (?:optimized: .*vectorized|remark: vectorized)")


def explain(dispatcher: Dispatcher, args: tuple, kwargs: dict[str, Any]) -> Explanation:
    kernels, left, code = [], [], dispatcher.py_func.__code__
    if dispatcher.disabled_by:
        left.append(LeftToPython(code.co_filename, code.co_firstlineno, dispatcher.disabled_by))
    for part in parts(dispatcher, args, kwargs):
        variant, code = part.loaded.variant, part.function.__code__
        if variant.library and not variant.reason and variant.limit > 0:
            kernels.append(_kernel(part))
        else:
            file, line = variant.line or (code.co_filename, code.co_firstlineno)
            left.append(
                LeftToPython(file, line, variant.reason or "its arguments overlap, or one is read-only")
            )
    return Explanation(dispatcher.py_func.__name__, threads(), kernels, list(dict.fromkeys(left)))


def _kernel(part: Part) -> Kernel:
    imported, variant = part.imported(), part.loaded.variant
    with compiler_lock():
        candidate = replayed(variant.schedule, imported)
    # Without its steps, since the loops that one of them has finished would count for nothing.
    draft = Draft(
        replace(candidate, schedule=Schedule()),
        Target(with_estimates(imported, imported.sizes), threads()),
        {},
    )
    found = list(_nests(draft, draft.tree.body, ()))[:MOST_TIMED]
    totals, scalar = _measured(part, imported, draft.tree, [_name(node) for node, _ in found])
    with compiler_lock():
        nests = [
            _nest(draft, *place, total[0], total[1], scalar, variant.least_threaded_work)
            for place, total in zip(found, totals, strict=False)
            if total[1]
        ]
    nests = _with_inlined_lines(nests, imported.untidied, draft.tree)
    seconds = min(part.example.with_kernel(part.loaded).seconds for _ in range(_RUNS))
    code = part.function.__code__
    return Kernel(
        code.co_filename,
        code.co_firstlineno,
        seconds,
        variant.speedup,
        variant.is_tuned,
        candidate.schedule.changes(),
        nests,
    )


def _with_inlined_lines(nests: list[Nest], original: Tree, scheduled: Tree) -> list[Nest]:
    """A line of which no statement is left counts for the nests that use its values."""
    kept = {node.line for node, _ in walk(scheduled.body) if isinstance(node, Assign | Let | Call)}
    behind: dict[str, set[tuple[str, int]]] = defaultdict(set)
    inlined: dict[tuple[str, int], set[tuple[str, int]]] = defaultdict(set)
    for node, _ in walk(original.body):
        if isinstance(node, Assign) and node.line:
            line = node.line.file, node.line.number
            inlined[line].update(*(behind[each.array] for each in loads(node.value)))
            if node.line not in kept:
                behind[node.target.array] |= {line, *inlined[line]}
    return [replace(n, lines=sorted(set(n.lines).union(*(inlined[each] for each in n.lines)))) for n in nests]


def _name(node: Node) -> str:
    return node.var if isinstance(node, Loop) else node.label if isinstance(node, Call) else ""


def _nests(draft: Draft, body: Body, around: Body) -> Iterator[tuple[Node, Body]]:
    """A sequential loop around large nests, such as one over time steps, is not a nest itself."""
    for node in body:
        inner = [
            each for each in children(node) if children(each) or (isinstance(each, Call) and each.operands)
        ]
        large = [each for each in inner if draft.cost(each, (*around, node)) > _WORTH_A_CLOCK]
        is_wrapper = not isinstance(node, Loop) or (
            not node.parallel and (large[1:] or any(_is_shared(n) for n in large))
        )
        if is_wrapper and children(node):
            yield from _nests(draft, children(node), (*around, node))
        elif isinstance(node, Loop) or (isinstance(node, Call) and node.operands):
            yield node, around


def _is_shared(node: Node) -> bool:
    return isinstance(node, Call) or (isinstance(node, Loop) and node.parallel)


def _measured(part: Part, imported: Imported, tree: Tree, names: list[str]) -> tuple[np.ndarray, set[str]]:
    """The seconds and the runs of each nest, and the loops that the compiler has left scalar."""
    source, flags = kernel_source(imported, tree, (), names)
    compiler = find_compiler()
    with tempfile.TemporaryDirectory() as folder:
        report = "-fopt-info-vec-optimized" if compiler.is_gcc else "-Rpass=loop-vectorize"
        log = compiler.compile(source, path := Path(folder, "timed.so"), 600.0, "-shared", report, *flags)
        (timed := Loaded(part.loaded.variant)).open(path)
        totals = np.ctypeslib.as_array(
            (ctypes.c_double * 2 * MOST_TIMED).in_dll(ctypes.CDLL(str(path)), "hotloop_totals")
        )
    runs = []
    for _ in range(_RUNS):
        totals[:] = 0
        part.example.with_kernel(timed)
        runs.append(totals.copy())
    return np.min(runs, axis=0), _scalar_loops(source, set(map(int, _VECTORISED.findall(log))))


def _scalar_loops(source: str, vectorised: set[int]) -> set[str]:
    """A line that the compiler reports counts for the innermost loop around it."""
    inside: list[tuple[str, str]] = []
    found, with_simd = set(), set()
    for number, line in enumerate(source.splitlines(), 1):
        if loop := re.fullmatch(r"( *).*/\* loop (\w+) \*/ \{", line):
            inside.append((loop[1] + "}", loop[2]))
            found.add(loop[2])
        if inside and number in vectorised:
            with_simd.add(inside[-1][1])
        if inside and line == inside[-1][0]:
            inside.pop()
    return found - with_simd


def _nest(
    draft: Draft, node: Node, around: Body, seconds: float, runs: float, scalar: set[str], least_work: int
) -> Nest:
    tree, inner = draft.tree, list(walk((node,), around))
    lines = sorted({each.line for each, _ in inner if isinstance(each, Assign | Let | Call) and each.line})
    flops, moved, footprint = roofline.demands(tree, node, draft.values(around))
    is_counted = not any(isinstance(each, While) for each, _ in inner)
    hot = max(
        ((each, outer) for each, outer in inner if isinstance(each, Loop) and is_innermost(each)),
        key=lambda found: draft.share(*found),
        default=None,
    )
    return Nest(
        lines=[(each.file, each.number) for each in lines],
        seconds=float(seconds),
        runs=int(runs),
        threads=_threads(draft, node, around, least_work),
        simd="BLAS" if hot is None else _simd(tree, *hot, hot[0].var in scalar),
        flops=flops * runs * is_counted,
        bytes=moved * runs * is_counted,
        peak_flops=roofline.peak_flops(),
        bandwidth=roofline.bandwidth(footprint),
    )


def _through(names: set[str]) -> str:
    stems = sorted({re.sub(r"(_?\d+)+$", "", name) or name for name in names})
    return "each iteration needs an earlier one's " + ", ".join(
        "temporary" if stem == "t" else f"`{stem}`" for stem in stems
    )


def _threads(draft: Draft, node: Node, around: Body, least_work: int) -> str:
    if not isinstance(node, Loop):
        return "BLAS"
    shared = (each for each in walk((node,), around) if isinstance(each[0], Loop) and each[0].parallel)
    if any(draft.cost(*each) >= least_work for each in shared):
        return "yes"
    if draft.target.threads == 1 or draft.cost(node, around) < 2 * least_work:
        return "no: one thread is allowed" if draft.target.threads == 1 else "no: too little work"
    try:
        cursor, names = isolated(draft.tree, node.var)
    except IllegalError:
        return "no: too little work"
    names -= set(reductions(cursor.tree, cursor.loop.body))
    return f"no: {_through(names)}" if names else "no: the schedule chose one"


def _simd(tree: Tree, loop: Loop, around: Body, is_scalar: bool) -> str:
    names = {name for name in carried(tree, around, loop) if not can_be_private(tree, around, loop, name)}
    # The compiler also reports a loop of which it has only paired some statements.
    if (names := names - set(reductions(tree, loop.body))) and (is_scalar or len(loop.body) == 1):
        return f"no: {_through(names)}"
    if not is_scalar:
        return "yes"
    if aborts(loop):
        return "no: it checks for an exception"
    has_while = any(isinstance(each, While) for each, _ in walk(loop.body))
    return "no: it holds a `while` loop" if has_while else "no: the compiler chose not to"
