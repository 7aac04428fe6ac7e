"""A run as one table of nodes, which the other tables group, and its graph, which what-ifs run again."""

from collections.abc import Collection
from copy import copy
from functools import cached_property

import numpy as np
import pandas as pd

from hotloop.support.errors import HotloopError
from hotloop.trace.et.context import BACKWARD, DATA, Context, contexts
from hotloop.trace.et.graph import COMMUNICATION, MODULE, Node, Trace, Type, is_autograd
from hotloop.trace.et.matching import meetings
from hotloop.trace.et.steps import count_steps, recorded_steps, step_number
from hotloop.trace.simulate import schedule

OUTSIDE = "[outside operators]"
HOST, DEVICE, NETWORK, WAITING = "host", "device", "network", "waiting"
NO_STEP = -1
_COLUMNS = [
    "rank",
    "id",
    "step",
    "phase",
    "name",
    "role",
    "on",
    "lane",
    "operator",
    "part",
    "scopes",
    "start",
    "duration",
    "span",
    "queued",
    "launch",
]


class Run:
    """`nodes` has times in microseconds. A transfer's `own` time leaves out its waiting for other ranks.

    An op's `end` is that of all inside it. Without recorded start times, they come from the dependencies.
    """

    def __init__(self, traces: list[Trace], ranks: Collection[int] = ()) -> None:
        """Tables are about `ranks`, or all. The graph always has all."""
        present = [trace.rank for trace in traces]
        if missing := set(ranks).difference(present):
            raise HotloopError(
                f"{traces[0].origin}: the run has no trace of rank {min(missing)}. "
                f"Choose from: {', '.join(map(str, present))}."
            )
        self.traces, self.steps, self.meetings = traces, count_steps(traces), meetings(traces)
        self.shown = [trace for trace in traces if not ranks or trace.rank in ranks]
        self.schedule = schedule.run(traces, found=self.meetings).complete(traces)
        self.contexts = list(map(contexts, traces))
        self.scopes: dict[tuple[str, ...], int] = {}
        """Numbers each stack of labels and modules."""
        self.all_nodes = self._table()
        self.nodes = self.all_nodes[self.all_nodes["rank"].isin(ranks)] if ranks else self.all_nodes

    def of_all_ranks(self) -> "Run":
        whole = copy(self)
        whole.shown, whole.nodes = self.traces, self.all_nodes
        return whole

    @property
    def unit(self) -> float:
        """Divides a sum of microseconds into milliseconds per step and rank."""
        return 1000 * self.steps * len(self.shown)

    @cached_property
    def step_nodes(self) -> dict[int, list[Node]]:
        return {trace.rank: recorded_steps(trace.nodes) for trace in self.traces}

    @cached_property
    def step_numbers(self) -> list[int]:
        """Those of the steps that all ranks mark."""
        marked = [set(map(step_number, own)) for own in self.step_nodes.values()]
        return sorted(number for number in set.intersection(*marked) if number is not None)

    @cached_property
    def has_device(self) -> bool:
        return bool((self.all_nodes["on"] == DEVICE).any())

    def _table(self) -> pd.DataFrame:
        pairs = zip(self.traces, self.contexts, strict=True)
        table = pd.DataFrame(
            [self._row(trace.rank, each) for trace, own in pairs for each in own], columns=_COLUMNS
        )
        self.places = list(zip(table["rank"].tolist(), table["id"].tolist(), strict=True))
        table["id"] = table["id"].astype("uint64")
        for column in ("start", "duration", "span", "queued", "launch"):
            table[column] = table[column].astype(float) / (1000 if column in ("queued", "launch") else 1)
        starts, ends = (
            np.fromiter(map(times.__getitem__, self.places), float)
            for times in (self.schedule.starts, self.schedule.ends)
        )
        critical = set(self.schedule.critical_path())
        table["own"], table["estimated_start"] = ends - starts, starts
        table["critical"] = table["own"] * np.fromiter(map(critical.__contains__, self.places), bool)
        table["end"] = table["start"] + table.pop("span").fillna(table["duration"])
        if not table.groupby("rank")["start"].any().all():
            table["start"], table["end"] = starts, ends
        return table

    def _row(self, rank: int, each: Context) -> tuple:
        node, attrs = each.node, each.node.attrs
        operator = each.operator.node.name if each.operator else ""
        if node.type in COMMUNICATION:
            on, part = NETWORK, node.transfer
        elif node.is_stall:
            on, part = WAITING, node.name
        else:
            on = HOST if node.on_host else DEVICE
            part = (each.phase != DATA and operator) or _innermost(each)
        step = NO_STEP if each.step is None else each.step
        scopes = self.scopes.setdefault(each.scopes, len(self.scopes))
        role = attrs.get("role") or ("kernel" if on == DEVICE and node.type == Type.COMPUTE else "")
        times = (
            node.start,
            node.duration,
            attrs.get("span_micros"),
            attrs.get("queued_nanos"),
            attrs.get("launch_nanos"),
        )
        return (
            rank,
            node.id,
            step,
            each.phase,
            node.name,
            str(role),
            on,
            node.lane,
            operator,
            part,
            scopes,
            *times,
        )

    def longest_path(self, durations: np.ndarray) -> float:
        """In microseconds, with other `own` times for all nodes."""
        order, waits = self._graph
        ends: list[float] = [0.0]
        add, end_of = ends.append, ends.__getitem__
        for before, micros in zip(waits, durations[order].tolist(), strict=True):
            add((ends[before] if type(before) is int else max(map(end_of, before))) + micros)  # type: ignore[arg-type]
        return max(ends)

    @cached_property
    def _graph(self) -> tuple[np.ndarray, list[int | list[int]]]:
        """The rows in the order in which they start, and for each the ones it waits for, counted from 1."""
        numbers = {place: n for n, place in enumerate(self.schedule.ends, 1)}
        nodes = self.schedule.nodes
        waits = [
            [n for dep in nodes[place].deps if (n := numbers.get((place[0], dep), own)) < own]
            for place, own in numbers.items()
        ]
        for meeting in self.meetings:
            members = {numbers[rank, node.id]: node for rank, node in meeting.nodes.items()}
            shared = sorted({before for n in members for before in waits[n - 1]})
            for n in (n for n, node in members.items() if node.type != Type.SEND):
                waits[n - 1] = shared
        order = np.argsort(np.fromiter(map(numbers.__getitem__, self.places), int))
        return order, [own if len(own) > 1 else sum(own) for own in waits]


def _innermost(each: Context) -> str:
    """The label, module or node of autograd's that it lies in."""
    for node in (each.node, (each.parent or each).node) if each.phase == BACKWARD else ():
        if is_autograd(node.name):
            return node.name.rpartition(": ")[2]
    return each.scopes[-1].removeprefix(MODULE) if each.scopes else OUTSIDE


def rows_of(table: pd.DataFrame) -> list[dict]:
    """With None for what is unknown."""
    return table.astype(object).where(table.notna(), None).to_dict("records")
