"""From an imported call to variants."""

import math
from types import CodeType

import numpy as np

from hotloop.dispatch.glue import kernel_source, launcher
from hotloop.dispatch.variant import Variant
from hotloop.importers.python.function import Imported, Refusal
from hotloop.importers.python.values import NotWorthCompiling
from hotloop.runtime.library import build_library
from hotloop.schedule.space import Candidate
from hotloop.tree.dtypes import DTYPES, component, kind
from hotloop.tree.expr import Op, subexpressions
from hotloop.tree.nodes import Loop, Tree
from hotloop.tree.walk import expressions, walk

_BUILD_SECONDS = 300.0


def refused(refusal: Refusal, code: CodeType) -> Variant:
    error, first = refusal.error, code.co_firstlineno
    is_refused = not isinstance(error, NotWorthCompiling)
    span = error.span if is_refused else None
    return Variant(
        launcher(refusal.guards),
        refusal.guards.pins,
        reason=str(error),
        line=error.line or (code.co_filename, first),
        cut=span and (span[0] - first, span[1], span[2] - first, span[3]),
        is_refused=is_refused,
        limit=math.inf,
    )


def built(imported: Imported, candidate: Candidate) -> Variant:
    """Raises Rejected. It has not been checked yet."""
    steps = list(map(str, candidate.schedule.steps))
    source, flags = kernel_source(imported, candidate.tree, steps)
    places = list(imported.values)
    return Variant(
        launcher(imported.guards, imported),
        imported.guards.pins,
        library=build_library(source, flags, _BUILD_SECONDS).name,
        schedule="; ".join(steps),
        changed=list(map(places.index, imported.changed)),
        results=list(map(places.index, imported.results)),
        unset=list(map(places.index, imported.unset)),
        precision=_precision(imported.tree),
        has_loops=bool(imported.tree.loop_names),
        has_while=imported.has_while,
        has_threads=any(isinstance(node, Loop) and node.parallel for node, _ in walk(candidate.tree.body)),
    )


def _precision(tree: Tree) -> int:
    parts = (
        part for node, _ in walk(tree.body) for expr in expressions(node) for part in subexpressions(expr)
    )
    dtypes = {array.dtype for array in tree.arrays.values()} | {
        p.op for p in parts if isinstance(p, Op) and p.op in DTYPES
    }
    return min((np.finfo(component(dtype)).bits for dtype in dtypes if kind(dtype) in "fc"), default=64)
