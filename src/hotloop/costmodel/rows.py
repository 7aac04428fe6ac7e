"""The features of one loop, in the groups that a model can do without.

They describe what the transformed program does and never name the action that made it so. A new
action therefore needs no change here. A model stores the names of the features that it takes, so one can be
added at any time. A name never changes its meaning.
"""

import math
from dataclasses import dataclass

from hotloop.costmodel import estimate
from hotloop.costmodel.details import size
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.iteration import PATTERNS, Iteration, analyse, pattern, vectorises
from hotloop.costmodel.memory import LINE, Access, Memory, itemsize
from hotloop.costmodel.plugins import FEATURES, own_features
from hotloop.costmodel.statements import OPERATIONS, Region, Statement
from hotloop.tree.affine import sub
from hotloop.tree.expr import Expr, Op, mentioned, subexpressions
from hotloop.tree.nodes import STACK_BYTES, Call, Loop, While

_CAPACITIES = {
    "half_l1": ("l1_bytes", 0.5), "l1": ("l1_bytes", 1), "half_l2": ("l2_bytes", 0.5), "l2": ("l2_bytes", 1),
    "4_l2": ("l2_bytes", 4), "quarter_l3": ("l3_bytes", 0.25), "l3": ("l3_bytes", 0.6),
}  # fmt: skip
"""Caches are not ideal, and the last one is shared, so misses are counted at sizes around the real ones."""
_PAGE = 4096


@dataclass(frozen=True)
class Surroundings:
    """What the rest of the program means for one nest."""

    footprint: float
    """The bytes that the program touches."""
    forks: bool
    branches_kept: bool
    handed_over: frozenset[str]
    """The nest's arrays that one thread writes and another uses."""


class Rows:
    def __init__(self, memory: Memory, hardware: Hardware, around: Surroundings) -> None:
        self.tree, self.memory, self.hardware, self.around = memory.tree, memory, hardware, around
        self.constants = set(dict(self.tree.specialized))
        self.capacities = sorted(
            (getattr(hardware, cache) * n, name) for name, (cache, n) in _CAPACITIES.items()
        )

    def describe(self, region: Region) -> tuple[dict[str, dict[str, float]], dict[str, float]]:
        """The features of a loop by group, and the nanoseconds of its own statements."""
        iteration, vector_math, hardware = analyse(region), self.tree.vector_math, self.hardware
        vectorised = vectorises(region, iteration, vector_math)
        width = estimate.lanes(region, iteration, hardware) if vectorised else 1.0
        traffic = self._traffic(region, iteration)
        misses = [traffic[f"misses_{cache}"] for cache in ("l1", "l2", "l3")]
        times = estimate.nanoseconds(region, iteration, width, misses, hardware)
        times["heap"] = self._heap(region)
        own = {cause: times.get(cause, 0) for cause in estimate.OF_STATEMENTS}
        total, runs = sum(own.values()), region.inside.runs / region.inside.sharing(hardware.threads)
        groups = {
            "loop": self._loop(region),
            "threads": self._threads(region),
            "work": _work(region, iteration),
            "accesses": _accesses(iteration) | self._vectors(region, iteration),
            "chains": _chains(iteration),
            "caches": {name: size(LINE * lines) for name, lines in traffic.items()}
            | self._footprints(region),
            "calls": _calls(region),
            "estimate": {
                **{f"share_{cause}": time / total for cause, time in own.items()},
                "vectorised": vectorised,
                "lanes": math.log2(width),
                "vector_bytes": math.log2(hardware.speeds.vector_bytes),
                "vector_math": vector_math,
                "branches_kept": self.around.branches_kept,
                "iteration_time": size(20 * total / runs),
                "time": size(total),
            },
        }
        return groups | {name: own_features(name, region, hardware) for name in FEATURES}, times

    def _is_fixed(self, region: Region | None) -> bool:
        """Whether the compiler knows its trip count."""
        loop = region and region.node
        return isinstance(loop, Loop) and mentioned(sub(loop.stop, loop.start)) <= self.constants

    def _loop(self, region: Region) -> dict[str, float]:
        node, levels = region.node, region.inside.levels
        trips = [1.0, 1.0, 1.0, *(level.trips for level in levels)]
        parent = region.parent
        return {
            "program": node is None,
            "while": isinstance(node, While),
            "depth": size(len(levels)),
            "innermost": not region.regions,
            "inner_loops": size(len(region.regions)),
            "siblings": size(len(parent.regions) - 1) if parent else 0,
            "outer_statements": size(len(parent.statements)) if parent else 0,
            "step": size(node.step) if isinstance(node, Loop) else 0,
            "downwards": isinstance(node, Loop) and node.step < 0,
            "simd": isinstance(node, Loop) and node.simd,
            "aligned": isinstance(node, Loop) and node.stores == "aligned",
            "streaming": isinstance(node, Loop) and node.stores == "streaming",
            "skewed": isinstance(node, Loop) and len(region.inside.slopes.keys() & mentioned(node.start)) > 1,
            "in_registers": estimate.is_in_registers(region, self.hardware),
            "fixed": self._is_fixed(region),
            "unrolled": self._is_fixed(region) and trips[-1] <= 16,
            "outer_fixed": self._is_fixed(parent),
            "outer_unrolled": self._is_fixed(parent) and trips[-2] <= 16,
            "entries": size(levels[-1].entries) if levels else 0,
            **{f"trips_{n}": size(trips[-1 - n]) for n in range(3)},
            **{f"inverse_trips_{n}": 1 / max(trips[-1 - n], 1) for n in range(2)},
            **{f"multiple_of_{n}": trips[-1] % n == 0 for n in (2, 4, 8)},
            "bounds": 2 * size(_operators(node.start) + _operators(node.stop))
            if isinstance(node, Loop)
            else 0,
            "outer_step": size(parent.node.step) if parent and isinstance(parent.node, Loop) else 0,
            "loops_below": size(sum(1 for _ in region.walk()) - 1),
            "spread": levels[-1].spread if levels else 1,
        }

    def _footprints(self, region: Region) -> dict[str, float]:
        footprints = [self.around.footprint] * 3 + list(
            map(self.memory.iteration_bytes, region.inside.levels)
        )
        return {
            "run_over_l1": size(16 * footprints[-2] / self.hardware.l1_bytes),
            "outer_run_over_l2": size(16 * footprints[-3] / self.hardware.l2_bytes),
            "program_over_l2": size(16 * footprints[0] / self.hardware.l2_bytes),
            "program_over_l3": size(64 * footprints[0] / self.hardware.l3_bytes),
        }

    def _threads(self, region: Region) -> dict[str, float]:
        at = region.inside
        depth = next((n for n, level in enumerate(at.levels) if level.parallel), None)
        shared = at.levels[depth:] if depth is not None else ()
        return {
            "threads": math.log2(self.hardware.threads),
            "sharing": math.log2(at.sharing(self.hardware.threads)),
            "map": estimate.is_parallel(region),
            "threaded": bool(shared),
            "forks": len(shared) == 1,
            "loops_below_fork": size(len(shared)),
            "fork_count": size(shared[0].entries) if shared else 0,
            "fork_trips": size(shared[0].trips) if shared else 0,
            "runs_per_fork": size(at.runs / shared[0].entries) if shared else 0,
            "chunk": size(shared[0].chunk) if shared else 0,
            "uneven": max((level.spread for level in shared[1:]), default=1)
            if shared and not shared[0].chunk
            else 1,
            "imbalance": self.hardware.threads / at.sharing(self.hardware.threads) if shared else 1,
            "program_forks": self.around.forks,
        }

    def _traffic(self, region: Region, iteration: Iteration) -> dict[str, float]:
        """Cache lines per iteration."""
        capacities, names = zip(*self.capacities, strict=True)
        lines = dict.fromkeys((f"misses_{name}" for name in _CAPACITIES), 0.0)
        kinds = ("written", "scattered", "paged")
        lines |= {f"{kind}_misses_{cache}": 0.0 for kind in kinds for cache in ("l1", "l2", "l3")}
        lines |= dict.fromkeys(("conflicting", "handed_over", "falsely_shared", "shared", "on_stack"), 0.0)
        calls = [
            (access, each)
            for each in region.statements
            if isinstance(each.node, Call)
            for access in each.accesses
        ]
        for access, each in (*iteration.accesses, *calls):
            share, stride = each.at.runs / region.inside.runs, abs(access.inner_stride) * access.itemsize
            counts = self.memory.misses(access, each.at, capacities, self.around.footprint)
            misses = dict(zip(names, counts, strict=True))
            for name in names:
                lines[f"misses_{name}"] += share * misses[name]
            for kind, applies in zip(kinds, (access.written, stride >= LINE, stride >= _PAGE), strict=True):
                for cache_name in ("l1", "l2", "l3") if applies else ():
                    lines[f"{kind}_misses_{cache_name}"] += share * misses[cache_name]
            between, fresh = (
                between_threads(access, each),
                _lines_per_fork(access, each) / region.inside.runs,
            )
            lines["conflicting"] += (
                0 < stride < math.inf and stride % 512 == 0
            )  # They fall on few cache sets.
            lines["falsely_shared"] += access.written and between is not None and between < 4 * LINE
            lines["shared"] += fresh * (between == 0)
            lines["on_stack"] += access.array_bytes <= STACK_BYTES and not self._is_argument(access.array)
            lines["handed_over"] += fresh * (access.array in self.around.handed_over)
        return lines

    def _is_argument(self, name: str) -> bool:
        return name in self.tree.arrays and self.tree.arrays[name].role == "argument"

    def _heap(self, region: Region) -> float:
        if not (isinstance(region.node, Loop) and region.node.parallel):
            return 0.0
        runs = region.inside.runs / region.inside.sharing(self.hardware.threads)
        return runs * estimate.allocations(self.tree, region.node.private)

    def _vectors(self, region: Region, iteration: Iteration) -> dict[str, float]:
        """How well the loop would fill vectors, whether or not it is vectorised."""
        vector_bytes, levels = self.hardware.speeds.vector_bytes, region.inside.levels
        lanes, trips = max(vector_bytes // iteration.itemsize, 1), levels[-1].trips if levels else 1
        step = abs(region.node.step) if isinstance(region.node, Loop) else 1
        accesses = [access for access, _ in iteration.accesses]
        dense = [access for access in accesses if abs(access.inner_stride) == step]
        near = [abs(access.inner_stride) for access in accesses if pattern(access) == "near"]
        askew = [
            access
            for access in dense
            if any(part % vector_bytes for part in access.strides[:-1] if abs(part) < math.inf)
        ]
        return {
            "whole_vectors": 2 * size(trips // lanes),
            "remainder": trips % lanes / max(trips, 1),
            "dense": len(dense) / max(len(accesses), 1),
            "near_stride": 2 * size(max(near, default=0)),
            "near_power_of_2": bool(near) and all(math.log2(stride).is_integer() for stride in near),
            "askew_reads": 3 * size(sum(not access.written for access in askew)),
            "askew_writes": 3 * size(sum(access.written for access in askew)),
            "gathered_bytes": size(
                max((a.array_bytes for a in accesses if pattern(a) == "irregular"), default=0)
            ),
        }


def _operators(expr: Expr) -> int:
    return sum(isinstance(part, Op) for part in subexpressions(expr))


def between_threads(access: Access, statement: Statement) -> float | None:
    """The bytes between the elements that two threads have at one moment; None outside parallel loops."""
    for level, stride in zip(statement.at.levels, access.strides, strict=True):
        if level.parallel:
            return abs(stride) * (level.chunk or math.ceil(level.trips / 2))
    return None


def _lines_per_fork(access: Access, statement: Statement) -> float:
    """The distinct lines of each parallel region, or of the outermost loop, summed over the program."""
    levels = statement.at.levels
    depth = next((n for n, level in enumerate(levels) if level.parallel), 0)
    return access.new_lines[depth] * (levels[depth].entries if levels else 1)


def _work(region: Region, iteration: Iteration) -> dict[str, float]:
    return {
        **{kind: 3 * size(iteration.operations[kind]) for kind in OPERATIONS},
        "operations": 2 * size(sum(iteration.operations.values())),
        "hoisted": 2 * size(iteration.hoisted),
        "statements": 2 * size(len(region.statements)),
        "guarded": 2 * size(sum(each.guarded for each in region.statements)),
        "guarded_stores": 2
        * size(sum(each.guarded and access.written for access, each in iteration.accesses)),
        "data_branches": 3 * size(iteration.data_branches),
        "index_branches": 3 * size(iteration.index_branches),
        "atomics": 3 * size(sum(each.atomic for each in region.statements)),
        "itemsize": iteration.itemsize / 8,
        "integer": iteration.integer,
        "mixed_types": len(iteration.dtypes) > 1,
    }


def _accesses(iteration: Iteration) -> dict[str, float]:
    accesses = [access for access, _ in iteration.accesses]
    outer = [(access.written, pattern(access, -2)) for access in accesses]
    return {
        **{
            f"{verb}_{how}": 3 * size(iteration.stride_counts[writes, how])
            for writes, verb in ((False, "reads"), (True, "writes"))
            for how in PATTERNS
        },
        **{
            f"outer_{verb}_{how}": 3 * size(outer.count((writes, how)))
            for writes, verb in ((False, "reads"), (True, "writes"))
            for how in ("fixed", "next", "near", "far")
        },
        "arrays": 3 * size(len({access.array for access in accesses})),
        "streams": 3 * size(len({(access.array, access.address // (4 * LINE)) for access in accesses})),
        "tangled": 2 * size(iteration.tangled),
    }


def _chains(iteration: Iteration) -> dict[str, float]:
    return {
        f"{where}{name}": 2 * size(getattr(chains, name))
        for where, chains in (("", iteration.chains), ("outer_", iteration.outer_chains))
        for name in ("reduction", "recurrence", "accumulators", "distance")
    }


def _calls(region: Region) -> dict[str, float]:
    """Of the loop's largest library call."""

    def sides(call: Statement) -> list[float]:
        return [length for access in call.accesses for _, length in access.block]

    calls = (each for each in region.statements if isinstance(each.node, Call))
    largest = max(calls, key=lambda call: math.prod(sides(call)), default=None)
    lengths = sides(largest) if largest else []
    return {
        "call_is_blas": bool(largest and getattr(largest.node, "implementation", "") == "OpenBLAS"),
        "call_itemsize": itemsize(largest.dtype) / 8 if largest else 0,
        "call_work": size(math.prod(lengths) ** 0.5) if lengths else 0,
        "call_shortest": size(min(lengths, default=0)),
        "call_longest": size(max(lengths, default=0)),
    }
