"""A host thread's time as a chain of nodes. Each moment belongs to one node, or is spent waiting."""

from dataclasses import dataclass, field
from typing import Any

from hotloop.trace.et.graph import Node, Type
from hotloop.trace.pytorch.timeline import TICK, Op

GAP = "[between operators]"
_SMALLEST_GAP = 10.0
"""In microseconds. Less is carried over to the next gap."""


class Graph:
    """A node can only depend on those added before it, so there is no cycle and no dangling id."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.of: dict[Op, Node] = {}

    def add(
        self, name: str, kind: int, start: float, after: list[Node], parent: Op | None, attrs: dict[str, Any]
    ) -> Node:
        deps = [after[0].id] if len(after) == 1 else sorted({each.id for each in after})
        node = Node(
            len(self.nodes), name, kind, deps, [self.of[parent].id] if parent else [], start, 0.0, attrs
        )
        self.nodes.append(node)
        return node


@dataclass(eq=False)
class Thread:
    """An op's node has the op's own time. A scope's has only that before its first op, and the rest is in
    gap nodes where it happened, or else launches and waits would move."""

    graph: Graph
    number: int
    ops: list[Op]
    now: float
    begun: int = 0
    stack: list[Op] = field(default_factory=list)
    chain: list[Node] = field(default_factory=list)
    _awaited: list[Node] = field(default_factory=list)
    _gap: float = 0.0
    _fence: int = 0
    """Nodes below this id take no more time: something has been waited for since."""

    @property
    def current(self) -> Op | None:
        return self.stack[-1] if self.stack else None

    @property
    def in_operator(self) -> bool:
        return bool(self.stack and self.stack[-1].operator)

    def begin(self, op: Op, after: list[Node], attrs: dict[str, Any]) -> Node:
        stack = self.stack
        while stack and stack[-1] is not op.parent and stack[-1].end <= op.start + TICK:
            self._leave()
        self._spend(op.start)
        if self._gap >= _SMALLEST_GAP:
            self._add_gap()
        node = self.graph.of[op] = self._add(op.name, op.start, after, op.parent, attrs)
        stack.append(op)
        self.begun += 1
        return node

    def unwind(self, moment: float) -> None:
        """Leaves the ops that have ended before `moment`."""
        while self.stack and self.stack[-1].end < moment:
            self._leave()

    def move(self, moment: float) -> None:
        self.unwind(moment)
        self._spend(moment)

    def position(self) -> list[Node]:
        """What anything that the thread starts now has to come after."""
        if self._awaited or self._gap >= _SMALLEST_GAP:
            self._add_gap()
        if not self.in_operator:
            self._fence = len(self.graph.nodes)
        return self.chain[-1:]

    def wait(self, until: float, nodes: list[Node]) -> None:
        if self._gap >= _SMALLEST_GAP:
            self._add_gap()
        self._awaited += nodes
        self.now, self._fence = max(self.now, until), len(self.graph.nodes)

    def finish(self) -> None:
        self.unwind(float("inf"))
        if self._awaited or self._gap >= 0.5:
            self._add_gap()

    def _leave(self) -> None:
        self._spend(self.stack[-1].end)
        op = self.stack[-1]
        # What follows a scope's last op, or a wait inside an operator, is still their time.
        is_after_wait = op.operator is op and self.graph.of[op].id < self._fence
        if is_after_wait or (op.operator is None and self._gap >= _SMALLEST_GAP):
            self._add_gap()
        self.stack.pop()

    def _spend(self, until: float) -> None:
        if until <= self.now:
            return
        op = self.stack[-1] if self.stack else None
        node = self.graph.of[op] if op else None
        if op and node and node.id >= self._fence and (op.operator or node is self.chain[-1]):
            node.duration += until - self.now
        else:
            self._gap += until - self.now
        self.now = until

    def _add_gap(self) -> None:
        node = self._add(GAP, self.now - self._gap, [], self.current, {"role": "gap"})
        node.duration, self._gap = self._gap, 0.0

    def _add(
        self, name: str, start: float, after: list[Node], parent: Op | None, attrs: dict[str, Any]
    ) -> Node:
        attrs["is_cpu_op"], attrs["tid"] = True, self.number
        node = self.graph.add(
            name, Type.COMPUTE, start, self.chain[-1:] + self._awaited + after, parent, attrs
        )
        self.chain.append(node)
        self._awaited = []
        return node
