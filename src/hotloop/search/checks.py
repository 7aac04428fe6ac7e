"""What a program has to pass before it is called verified."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial

from hotloop.measure.binary import Binary
from hotloop.measure.case import Case
from hotloop.measure.limits import Limits
from hotloop.measure.machine import cache_sizes, first_cpu
from hotloop.measure.phases import Phases
from hotloop.measure.server import Server
from hotloop.measure.session import KEPT_BYTES, Session
from hotloop.programs.domains import choose_domains
from hotloop.programs.invented import InventedInputs
from hotloop.programs.probes import Probe, Probes, other_sizes
from hotloop.programs.program import Inputs, Program
from hotloop.programs.signature import Signature
from hotloop.programs.slab import slab_of
from hotloop.schedule.space import Space
from hotloop.search.describe import with_interface
from hotloop.search.kernels import BuiltKernel
from hotloop.search.watch import OutOfBounds, Watch
from hotloop.support.errors import HotloopError
from hotloop.support.results import Failure
from hotloop.tree.nodes import Call
from hotloop.tree.races import races
from hotloop.tree.reductions import accumulations
from hotloop.tree.walk import walk

_QUICK_S, _SLOW_S = 0.02, 0.5
"""A reference that takes longer gets few probes at the sizes at which it is timed, and then only one."""
_SLAB_S = 2.0
"""If the reference takes longer than this, a slab of the program is looked for."""
_ATTEMPTS = 3
"""After so many probes without a meaning, the inputs that may be the cause keep their values."""
_LIMITS, _MARGINS = Limits(seconds=0.02, max_seconds=0.3), (1.3, 1.08, 1.0, 1.0)
"""A search only has to find the candidates that lead. The races at its end give the times."""
_ORDINARY = Probe("ordinary inputs", {})


@dataclass(eq=False)
class _Point:
    symbols: Mapping[str, int]
    probe: Probe
    seconds: float = 0.0
    """For the reference, where its time at the given sizes says nothing."""


class Checks:
    def __init__(self, space: Space, session: Session, branches: bool = False) -> None:
        """Raises HotloopError for an access out of bounds. With `branches`, `unreached` can be asked."""
        self._program, self._tree, self.session = space.program, space.root.tree, session
        self._watch = Watch(self._tree, session, branches)
        inputs = session.inputs(0)
        fault = self._watch.fault(
            inputs, self._program.symbols, session.limits.reference_timeout_s, casts=False
        )
        if isinstance(fault, OutOfBounds):
            raise self._refusal(fault)
        self.notes = (
            [f"Its accesses could not be checked against their bounds ({fault.reason})."] if fault else []
        )
        # A map that only its author knows to be independent may rely on sizes, or on distinct indices.
        self._is_free = isinstance(self._program.inputs, InventedInputs) or not races(self._tree)
        self._probes = Probes(self._tree, inputs, self._is_free)
        self._cases: dict[_Point, Case | None] = {}
        self._large: dict[_Point, Case | None] = {}
        """Only the latest."""
        self._meaningless, self._is_complete = 0, True
        self._smaller: Program | None = None
        self._on_slab: list[_Point] = []
        self._invented = cache(self._invent)

    @classmethod
    @contextmanager
    def open(
        cls,
        space: Space,
        reference: Binary,
        threads: int,
        branches: bool = False,
        phases: Phases | None = None,
        server: Server | None = None,
    ) -> Iterator["Checks"]:
        """Looks for accesses out of bounds before the reference runs, since they may well crash it."""
        with closing(
            Session(space.program, reference, threads, _LIMITS, server=server, phases=phases)
        ) as session:
            session.margins = _MARGINS
            checks = cls(space, session, branches)
            with session:
                yield checks

    @property
    def unreached(self) -> str | None:
        return (
            self._watch.unreached
            if self._is_complete
            else "its branches with a result that could be compared"
        )

    def saved(self, text: str, kernel: BuiltKernel | None = None) -> str:
        """The contents of `tuned.sdfg`: the SDFG, and what a call has to check."""
        return with_interface(text, self._watch.tree, self._program.sdfg, self._program.python, kernel)

    def include(self, sizes: Mapping[str, int]) -> bool:
        """Adds these to the other sizes. False if there are no valid inputs for them."""
        point = _Point({**self._program.symbols, **sizes}, _ORDINARY, self.session.limits.reference_timeout_s)
        if is_valid := self._is_free and bool(self._case(point)):
            self._others.append(point)
        return is_valid

    @cached_property
    def slab(self) -> Program | None:
        """A smaller run of a slow program, if it stays in bounds there and its results mean something."""
        if self.session.reference_s < _SLAB_S or self._tree.is_opaque or not self._is_free:
            return None
        cache_bytes = max(cache_sizes(first_cpu()).values(), default=2**25)
        self._smaller = slab_of(self._program, self._tree, cache_bytes)
        self._on_slab = [_Point(self._smaller.symbols, _ORDINARY)] if self._smaller else []
        return self._smaller if any(map(self._case, self._on_slab)) else None

    @cached_property
    def _seeds(self) -> tuple[int, ...]:
        """With a slab, a probe stands in for the fresh inputs at the given sizes, if any has a meaning."""
        whole = (point for point in self._given if point not in self._on_slab)
        return (0,) if self.slab and any(map(self._case, whole)) else (0, 1)

    def on_ordinary_inputs(self, binary: Binary) -> Failure | None:
        return self.session.verify(binary, self._seeds)

    def at_given_sizes(self, binary: Binary) -> Failure | None:
        return self.on_ordinary_inputs(binary) or self._verify(binary, self._given)

    def at_other_sizes(self, binary: Binary) -> Failure | None:
        return self._verify(binary, self._others)

    def everywhere(self, binaries: Sequence[Binary]) -> list[Failure | None]:
        """At the given sizes and at others. They take each case together, as large ones are not kept."""
        failures = self.session.verify_together(binaries, self._seeds)
        for points in (self._given, self._others):
            for number, point in enumerate(points):
                failures = [
                    failure or self._check(binary, point, number)
                    for binary, failure in zip(binaries, failures, strict=True)
                ]
        return failures

    def where_cheap(self, binary: Binary) -> Failure | None:
        """For a program that may be as slow as the reference."""
        return self.at_other_sizes(binary) or (None if self._is_slow else self.at_given_sizes(binary))

    @property
    def seconds_left(self) -> float:
        """About what a fast program's checks take after `where_cheap`."""
        return 0.5 + self.session.reference_s * (3 if self.slab else 5 if self._is_slow else 2)

    @property
    def _is_slow(self) -> bool:
        return self.session.reference_s > _SLOW_S and self.has_other_sizes

    @property
    def has_other_sizes(self) -> bool:
        return bool(self.slab) or any(self._case(point) for point in self._others)

    def _verify(self, binary: Binary, points: list[_Point]) -> Failure | None:
        return next(filter(None, (self._check(binary, point, n) for n, point in enumerate(points))), None)

    def _check(self, binary: Binary, point: _Point, number: int) -> Failure | None:
        if (case := self._case(point)) and (failure := self.session.check(binary, case, number)):
            sizes = ", ".join(f"{name}={value}" for name, value in point.symbols.items())
            is_given = point.symbols == self._program.symbols
            where = "" if is_given else f", in the version for other sizes at {sizes}"
            return Failure(failure.status, f"{failure.reason} (on {point.probe.name}{where})")
        self._is_complete &= case is None or case.is_complete
        return None

    @cached_property
    def _given(self) -> list[_Point]:
        probes = self._probes.all() if self.session.reference_s < _QUICK_S else self._probes.few()
        probes = probes[:1] if self._is_slow else probes
        on_slab = self._on_slab if self.slab else []
        # The slab comes last, since it would evict the large case that `_seeds` has just made.
        return [*(_Point(self._program.symbols, probe) for probe in probes if probe.draws), *on_slab]

    @cached_property
    def _others(self) -> list[_Point]:
        sizes = other_sizes(self._program.symbols) if self._is_free else []
        if self.session.reference_s > _SLOW_S:
            sizes = [each for each in sizes if max(each.values()) < max(self._program.symbols.values()) - 1]
        if self._watch.is_needless(self._program.symbols):  # Then the doubt is that they are too small.
            sizes = list(filter(self._watch.is_needless, sizes))
        points = [point for each in sizes if self._case(point := _Point(each, _ORDINARY))]
        probes = self._probes.few() if self.session.reference_s < _QUICK_S else self._probes.all()
        return points + [
            _Point(point.symbols, probe) for point in points[:1] for probe in probes if probe.draws
        ]

    def _refusal(self, fault: Failure, more: str = "") -> HotloopError:
        return HotloopError(
            f"{self._program.name}: {fault.reason}. Correct the program, its sizes or its index arrays. "
            f"In DaCe, a computed index below zero does not count from the end.{more}"
        )

    def _invent(self, sizes: tuple[tuple[str, int], ...]) -> InventedInputs | None:
        name, symbols = self._program.name, dict(sizes)
        try:
            layouts = Signature(self._program.sdfg, name).layouts(symbols)
            return InventedInputs(layouts, choose_domains(self._tree, name, symbols, layouts, {}), {})
        except HotloopError:
            return None

    def _case(self, point: _Point) -> Case | None:
        """None where the original has no meaning, as when an index leaves its array."""
        if point in self._cases:
            return self._cases[point]
        if point in self._large:
            return self._large[point]
        self._large.clear()
        is_given = point.symbols == self._program.symbols
        source: Callable[[int], Inputs] | None = self.session.inputs
        if self._smaller and point.symbols == self._smaller.symbols:
            source = self._smaller.inputs
        elif not is_given:
            source = self._invented(tuple(point.symbols.items()))
        variants = self._variants(point.probe, source) if source else ()
        cases = map(partial(self._reference, point), variants)
        case = next(filter(None, cases), None)
        (self._cases if case is None or case.nbytes <= KEPT_BYTES // 4 else self._large)[point] = case
        return case

    def _variants(self, probe: Probe, source: Callable[[int], Inputs]) -> Iterator[Callable[[], Inputs]]:
        delicate = {name for name in self._probes.delicate if name in probe.draws}
        if not delicate or self._meaningless < _ATTEMPTS:
            yield lambda: probe(source(1))
            self._meaningless += bool(delicate)
        if delicate and delicate != set(probe.draws):
            yield lambda: probe(source(1), delicate)

    def _reference(self, point: _Point, make: Callable[[], Inputs]) -> Case | None:
        inputs, symbols = make(), point.symbols
        seconds = point.seconds or 0.25 + 10 * self.session.reference_s
        fault = self._watch.fault(inputs, symbols, seconds)
        # Without inputs of the user's, nothing says that the program is not meant for these values.
        is_made_up = isinstance(self._program.inputs, InventedInputs) and symbols == self._program.symbols
        if isinstance(fault, OutOfBounds) and fault.is_fixed and is_made_up:
            raise self._refusal(fault, " If valid inputs never lead there, give some with --inputs.")
        if fault and not self.notes:
            return None
        case = self.session.probe_case(inputs, symbols)
        del inputs  # The case has a copy, and the reference needs the memory.
        return self.session.probe(case, seconds, self._keeps_signs)

    @cached_property
    def _keeps_signs(self) -> bool:
        """Which zero a sum or a maximum gives depends on the order of its terms."""
        calls = (node for node, _ in walk(self._tree.body) if isinstance(node, Call))
        return not accumulations(self._tree) and all(call.kind == "MergeLibraryNode" for call in calls)
