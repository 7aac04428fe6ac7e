"""The values from which each argument is made up."""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hotloop.programs.bounds import Proof
from hotloop.programs.intervals import Interval
from hotloop.programs.signature import Layout
from hotloop.support.errors import HotloopError
from hotloop.tree.affine import evaluate
from hotloop.tree.influence import Influence, elements, pivots, positive_operands
from hotloop.tree.nodes import Call, Tree, While
from hotloop.tree.walk import expressions, loops, walk

STEPS = 10
"""For an integer that bounds a loop, where no array limits it."""
OFFSET = 3
"""For an integer scalar that shifts an index or the start of a loop, such as a radius."""


@dataclass(frozen=True)
class Domain:
    low: float
    high: float
    signed: bool = False
    """A quarter of the values are negated."""
    ascending: bool = False
    """Sorted along the last axis from `low` to `high`, like the row pointers of a sparse matrix."""
    dominant: bool = False
    """A square matrix whose diagonal outweighs the rest, so that it can be factorised without pivoting."""


def choose_domains(
    tree: Tree,
    origin: str,
    symbols: Mapping[str, int],
    layouts: Mapping[str, Layout],
    fixed: Mapping[str, np.ndarray],
) -> dict[str, Domain]:
    """A domain for every argument that is not `fixed`, within which all indices are provably valid."""
    values = Influence.of(tree, through_loops=False)
    positive, factorised = values.behind(positive_operands(tree)), values.behind(pivots(values))
    if any(isinstance(node, Call) and node.kind == "SDFG" for node in tree.body):
        positive = set(layouts)
    domains = {}
    for name, layout in layouts.items():
        if name in fixed:
            continue
        if layout.dtype.kind in "biu":
            domains[name] = Domain(0, 1) if layout.dtype.kind == "b" else Domain(1, 20)
        elif layout.shape:
            square = len(layout.shape) > 1 and layout.shape[-1] == layout.shape[-2]
            domains[name] = Domain(0.05, 0.95, name not in positive, dominant=square and name in factorised)
        else:
            domains[name] = Domain(0.1, 0.2)  # Small enough for explicit time steps to be stable.
    return _Steering(tree, origin, symbols, layouts, fixed, values).narrow(domains)


@dataclass
class _Steering:
    """The arguments that decide indices and trip counts."""

    tree: Tree
    origin: str
    symbols: Mapping[str, int]
    layouts: Mapping[str, Layout]
    fixed: Mapping[str, np.ndarray]
    values: Influence

    def __post_init__(self) -> None:
        tree, nodes = self.tree, [node for node, _ in walk(self.tree.body)]
        self.control = Influence.of(tree, through_loops=True)
        self.free = set(self.layouts) - set(self.fixed)
        self.behind = functools.cache(lambda expr: self.control.behind([expr]) & self.free)
        self.axes = [
            axis
            for load in elements(tree)
            for axis in zip(load.index, tree.arrays[load.array].shape, strict=True)
        ]
        self.calls = [node for node in nodes if isinstance(node, Call)]
        self.starts, self.stops = (
            [loop.start for loop in loops(tree.body)],
            [loop.stop for loop in loops(tree.body)],
        )
        self.sizes = [size for _, size in self.axes]
        self.sizes += [size for call in self.calls for operand in call.operands for size in operand.shape]
        self.indices = [index for index, _ in self.axes]
        self.conditions = [node.condition for node in nodes if isinstance(node, While)]
        self.tracked = self.control.behind(
            [*self.indices, *self.sizes, *self.starts, *self.stops, *self.conditions]
        )

    def narrow(self, domains: dict[str, Domain]) -> dict[str, Domain]:
        self._refuse_hidden_indices()
        steering = [name for name in domains if name in self.tracked]
        if not steering:
            return domains
        integers = [name for name in steering if self.layouts[name].dtype.kind in "iu"]
        addressing = self.control.behind([*self.indices, *self.sizes])
        domains = domains | {
            name: replace(domains[name], signed=False) for name in steering if name in addressing
        }
        pointers = self.values.behind(self.starts + self.sizes) | (
            self.values.behind(self.indices) & self.values.behind(self.stops)
        )
        limits = {name: self._limit(name) for name in integers}

        def raised(trial: dict[str, Domain], names: Iterable[str], top: int) -> dict[str, Domain]:
            trial = dict(trial)
            for name in names:
                high = max(min(top, limits[name]), trial[name].high)
                trial[name] = replace(
                    trial[name], low=trial[name].low if self._array(name) else high, high=high
                )
            return trial

        def provable(attempt: Callable[[int], dict[str, Domain]], top: int) -> bool:
            return not self._doubtful(attempt(top))

        # Indices count from 0 or from 1; a scalar n may have to allow for x[n - 2].
        doubtful: list[str] = []
        for first, scalar in ((0, 1), (1, 1), (0, OFFSET), (1, OFFSET)):
            trial = domains | {
                name: Domain(first, first, ascending=name in pointers)
                if self._array(name)
                else Domain(scalar, scalar)
                for name in integers
            }
            if found := self._doubtful(trial):
                doubtful = doubtful or found
                continue
            # All together first, so that in x[offset + i] neither takes all the room.
            for names in (integers, *([name] for name in integers if len(integers) > 1)):
                attempt = functools.partial(raised, trial, names)
                top = max((limits[name] for name in names), default=0)
                trial = attempt(_largest(functools.partial(provable, attempt), top))
            return trial
        raise self._request(doubtful, "made-up values could lead outside an array")

    def _array(self, name: str) -> bool:
        return any(size > 1 for size in self.layouts[name].shape)

    def _limit(self, name: str) -> int:
        """The largest value worth trying."""
        if not self._array(name) and name in self.values.behind(self.indices + self.starts):
            return OFFSET
        sizes = [evaluate(size, self.symbols) or 0 for index, size in self.axes if name in self.behind(index)]
        for operand in (operand for call in self.calls for operand in call.operands):
            if any(name in self.behind(size) for size in operand.shape):
                sizes += [
                    evaluate(size, self.symbols) or 0
                    for size in self.tree.arrays[operand.element.array].shape
                ]
        return min(max([STEPS, *sizes]), np.iinfo(self.layouts[name].dtype).max)

    def _doubtful(self, domains: Mapping[str, Domain]) -> list[str]:
        """The arguments behind the indices that cannot be proved valid."""
        ranges = {}
        for name, layout in self.layouts.items():
            if name not in self.tracked or layout.dtype.kind == "c":
                found = Interval()
            elif name in self.fixed:
                found = Interval(self.fixed[name].min().item(), self.fixed[name].max().item())
            else:
                domain = domains[name]
                found = Interval(
                    -domain.high if domain.signed or domain.dominant else domain.low,
                    domain.high + domain.dominant,
                )
            ranges[name] = found.converted(layout.dtype.name)
        ascending = frozenset(name for name, domain in domains.items() if domain.ascending)
        proof = Proof(
            self.tree, self.symbols, ranges, ascending, self.tracked, lambda expr: bool(self.behind(expr))
        )
        loads = proof.doubtful()
        culprits = self.control.behind(
            part for load in loads for part in (*load.index, *self.tree.arrays[load.array].shape)
        )
        return (sorted(culprits & self.free) or sorted(self.tracked & self.free)) if loads else []

    def _refuse_hidden_indices(self) -> None:
        integers = {name for name in self.free if self.layouts[name].dtype.kind in "iu"}
        for call in self.calls:
            if call.kind == "SDFG" and integers:
                raise self._request(sorted(integers), "the indices of this program cannot be checked")
            opaque = call.kind in ("Tasklet", "NestedSDFG") and any(
                operand.shape for operand in call.operands
            )
            if opaque and (found := self.control.behind(expressions(call)) & integers):
                raise self._request(sorted(found), "they reach code whose indices cannot be checked")
        chased = self.values.behind(self.conditions) & self.values.behind(self.indices) & integers
        if found := set(filter(self._array, chased)):
            raise self._request(sorted(found), "a `while` loop that follows made-up indices may never end")

    def _request(self, names: list[str], cause: str) -> HotloopError:
        scalars = not any(map(self._array, names))
        other = f", or --symbols {' '.join(f'{name}=VALUE' for name in names)}" if scalars else ""
        return HotloopError(
            f"{self.origin}: cannot make up values for {', '.join(names)}: {cause}. Give real ones with "
            f"--inputs FILE.npz{other}."
        )


def _largest(accepts: Callable[[int], bool], top: int) -> int:
    """The largest value up to `top` that passes, given that 0 does. Most answers are `top` or just below."""
    for value in (top, top - 1):
        if value <= 0 or accepts(value):
            return max(value, 0)
    low, high = 0, top - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if accepts(middle) else (low, middle)
    return low
