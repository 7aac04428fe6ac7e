"""What each node is a part of: its step, its phase, and the labels and modules around it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from hotloop.trace.et.graph import MODULE, Node, Trace, is_autograd
from hotloop.trace.et.operators import Operator, operators
from hotloop.trace.et.order import in_order
from hotloop.trace.et.steps import step_number

PHASES = DATA, FORWARD, BACKWARD, OPTIMISER, OTHER = "data", "forward", "backward", "optimiser", "other"
LOADER = "DataLoader"
_LOADER = re.compile(r"enumerate\(Data(Loader|Pipe)\)#.*")
_INTERNAL = re.compile(
    r"\w+::\w+(\.\w+)?|Python(Subclass|DispatchMode|TLSSnapshot)|## process_group.*|\[pytorch\|.*"
)
_OPERATORS = re.compile(r"(aten|prims?|_?c10d\w*|_dtensor)::")
_PHASES = {
    DATA: re.compile(
        r"\W*(data(.?(load|fetch)(er|ing)?)?|(load|fetch|next|get).?(data|batch))\W*", re.IGNORECASE
    ),
    OPTIMISER: re.compile(r"Optimizer\.\w+#.*|\W*optimi[sz]er(.?step)?\W*", re.IGNORECASE),
    BACKWARD: re.compile(r"(?!.*forward).*backward.*|torch\.distributed\.ddp\.reducer.*", re.IGNORECASE),
    FORWARD: re.compile(r"(?!.*backward).*forward.*", re.IGNORECASE),
}


@dataclass(slots=True, eq=False)
class Context:
    node: Node
    parent: "Context | None"
    step: int | None
    phase: str
    scopes: tuple[str, ...]
    """The labels and modules, from the outside in. The backward pass has its forward ops' modules."""
    operator: Operator | None
    origin: "Context | None" = None
    """In the backward pass, the forward op that it belongs to."""
    opens: str | None = None
    """Its own name among the `scopes`."""
    is_recomputed: bool = False
    """It is a forward op that activation checkpointing runs again in the backward pass."""


@lru_cache(maxsize=4096)
def _meaning(name: str) -> tuple[str | None, str | None]:
    """Of a scope: its name as a label, and the phase that it begins."""
    if _LOADER.fullmatch(name):
        return LOADER, DATA
    if is_autograd(name):
        return None, BACKWARD
    if name.startswith(MODULE):
        return name, FORWARD
    if _INTERNAL.fullmatch(name) and (_OPERATORS.match(name) or "::" not in name):
        return None, FORWARD if name.startswith("aten::") else None
    return name, next((phase for phase, pattern in _PHASES.items() if pattern.fullmatch(name)), None)


def contexts(trace: Trace) -> list[Context]:
    """In the order in which the nodes can run."""
    nodes, owners = in_order(trace), {node: each for each in operators(trace) for node in each.nodes}
    is_nested = any("role" in node.attrs or node.attrs.get("op_schema") for node in nodes)
    found: dict[int, Context] = {}
    forward: dict[int, Context] = {}
    modules: dict[str, tuple[str, ...]] = {}
    """The scopes around each one's first call."""
    main: Context | None = None
    """The latest node of the thread that runs the loop."""
    backward_threads = set()
    for node in nodes:
        attrs, operator = node.attrs, owners.get(node)
        parent = found.get(node.ctrl_deps[0]) if is_nested and node.ctrl_deps else None
        is_scope = operator is None and node.on_host and attrs.get("role") != "gap"
        number = step_number(node) if is_scope else None
        label, begins = _meaning(node.name) if is_scope and number is None else (None, None)
        thread = attrs.get("tid")
        if parent is None and main and thread != main.node.attrs.get("tid") and node.on_host:
            if begins == BACKWARD:
                backward_threads.add(thread)
            parent = _open_scope(main, node) if thread in backward_threads else None
        if parent:
            own = Context(node, parent, parent.step, parent.phase, parent.scopes, operator, parent.origin)
        else:
            is_beside = main and (not node.on_host or thread != main.node.attrs.get("tid"))
            own = Context(node, None, main.step if main and is_beside else None, OTHER, (), operator)
        if number is not None:
            own.step = number
        sequence, is_gradient = attrs.get("seq_id", -1), begins == BACKWARD and not label
        if is_gradient and (origin := forward.get(sequence)):
            own.origin, own.scopes = origin, _with_modules(own.scopes, origin.scopes)
        if label and label.startswith(MODULE) and own.phase == BACKWARD and label in modules:
            own.scopes, own.opens = _with_modules(own.scopes, modules[label]), label
        elif label and label not in own.scopes:
            own.scopes, own.opens = (*own.scopes, label), label
            modules.setdefault(label, own.scopes)
        if own.phase == BACKWARD and not is_gradient:
            is_new = sequence >= 0 and not (parent and parent.node.attrs.get("seq_id") == sequence)
            own.is_recomputed = is_new or bool(parent and parent.is_recomputed)
        if attrs.get("phase") in PHASES:
            own.phase = attrs["phase"]
        elif begins and (begins != FORWARD or own.phase == OTHER or (label and own.phase == OPTIMISER)):
            own.phase = begins
        elif operator and own.phase == OTHER and node.on_host:
            own.phase = (
                OPTIMISER if node.name.startswith(("aten::_foreach_", "aten::_fused_ada")) else FORWARD
            )
        # Ops that add nothing to autograd's graph carry the number of the next one that does.
        if sequence >= 0 and (own.phase != BACKWARD or own.is_recomputed):
            forward[sequence] = own
        if node.on_host and (number is not None or not main or thread == main.node.attrs.get("tid")):
            main = own if main or begins != BACKWARD else None
        found[node.id] = own
    _fill_gaps(list(found.values()))
    return list(found.values())


def _with_modules(scopes: tuple[str, ...], source: tuple[str, ...]) -> tuple[str, ...]:
    """The labels of `scopes`, and the modules of `source`."""
    labels = (name for name in scopes if not name.startswith(MODULE))
    return (*labels, *(name for name in source if name.startswith(MODULE)))


def _open_scope(latest: Context, node: Node) -> Context | None:
    """A backward pass on autograd's thread runs inside what the main thread has open."""
    each: Context | None = latest
    while each and (
        each.node.attrs.get("role") != "scope"
        or each.node.start + each.node.attrs.get("span_micros", 0) < node.start
    ):
        each = each.parent
    return each


def _fill_gaps(contexts: list[Context]) -> None:
    """Host time between two ops of one phase and step belongs to that phase."""
    latest: dict[object, Context] = {}
    waiting: dict[object, list[Context]] = {}
    for each in (each for each in contexts if each.node.on_host and "phase" not in each.node.attrs):
        thread = each.node.attrs.get("tid")
        if each.phase == OTHER:
            waiting.setdefault(thread, []).append(each)
            continue
        before = latest.get(thread)
        for gap in waiting.pop(thread, ()):
            if before and (before.phase, before.step) == (each.phase, each.step):
                gap.phase = each.phase
        latest[thread] = each
