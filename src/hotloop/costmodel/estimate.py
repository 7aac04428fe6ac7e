"""A first estimate of the time in a loop's own statements, by cause, from round figures for a current CPU.

The figures are scaled by how the machine's calibration differs from that CPU's.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.iteration import SLOW, Iteration
from hotloop.costmodel.memory import itemsize
from hotloop.costmodel.statements import Region, Statement
from hotloop.measure.calibration import Calibration
from hotloop.tree.affine import constant
from hotloop.tree.nodes import Call, Loop, Tree

CAUSES = ("arithmetic", "access", "latency", "l1", "l2", "l3", "control", "threads", "atomic", "call", "heap")
OF_STATEMENTS = CAUSES[: CAUSES.index("call")]

# All in nanoseconds.
_CYCLE = 0.33
_OPERATION = {
    "add": 0.2, "multiply": 0.2, "divide": 1.6, "root": 2.8, "remainder": 3.0, "extreme": 0.3, "compare": 0.2,
    "select": 0.3, "bitwise": 0.12, "convert": 0.1, "exponential": 7.0, "trigonometric": 10.0, "power": 20.0,
    "function": 15.0, "index_division": 1.0,
}  # fmt: skip
_LOAD, _STORE = 0.2, 0.4
_MISSES = (0.8, 1.2, 3.5)
_MISPREDICTION = 2.0
_PROGRAM_CALL = 40.0
_LOOP_START, _LOOP_STEP = 1.0, 0.3
_FORK_AND_JOIN, _LONE_FORK, _CHUNK = 2000.0, 400.0, 60.0
_ATOMIC = 20.0
_ALLOCATION = 50.0
_LIBRARY_CALL = 150.0
_BLOCK_BYTES = 64
_MOST_SCALING = 8.0


def lanes(region: Region, iteration: Iteration, hardware: Hardware) -> float:
    """Iterations per instruction if the loop is vectorised, with the remainder that runs one by one."""
    trips, width = region.inside.levels[-1].trips, max(hardware.speeds.vector_bytes // iteration.itemsize, 1)
    return trips / (trips // width + trips % width / 1.5) if trips >= width else 1.0


def is_in_registers(region: Region, hardware: Hardware) -> bool:
    """Whether it is a few whole vectors of a block that stays in registers, with no loop left of it."""
    stores = [access for each in region.statements for access in each.accesses if access.written]
    most = max(_BLOCK_BYTES, 2 * hardware.speeds.vector_bytes)
    is_block = bool(stores) and all(access.itemsize < access.array_bytes <= most for access in stores)
    return (
        isinstance(region.node, Loop)
        and not region.regions
        and is_block
        and constant(region.node.stop) is not None
    )


def nanoseconds(
    region: Region, iteration: Iteration, width: float, misses: Sequence[float], hardware: Hardware
) -> dict[str, float]:
    """Over the whole program. `misses` are the lines per iteration that each of the three caches lacks."""
    at, node, threads = region.inside, region.node, hardware.threads
    sharing = at.sharing(threads)
    runs = at.runs / sharing
    arithmetic = sum(_OPERATION[kind] * count for kind, count in iteration.operations.items())
    if not any(iteration.operations[kind] for kind in SLOW):
        arithmetic *= 0.7  # Fused multiply-adds, and loads beside them.
    access = sum(
        count * (_STORE if written else _LOAD) / (width if how in ("next", "previous") else 1)
        for (written, how), count in iteration.stride_counts.items()
        if how != "fixed" or region.regions
    )
    if in_registers := is_in_registers(region, hardware):
        access /= 4
    chain = max(iteration.chains.recurrence, iteration.chains.reduction / width)
    times = {
        "arithmetic": runs * (arithmetic / width + _MISPREDICTION * iteration.data_branches / width**2),
        "access": runs * access,
        "latency": runs * _CYCLE * chain,
        **{
            cause: runs * cost * lines
            for cause, cost, lines in zip(CAUSES[3:6], _MISSES, misses, strict=True)
        },
        "control": _LOOP_START if region.statements else _PROGRAM_CALL,
        "atomic": _ATOMIC * sum(each.at.runs for each in region.statements if each.atomic),
        "call": sum(
            each.at.runs / sharing * _call(each, 1 if sharing > 1 else threads)
            for each in region.statements
            if isinstance(each.node, Call)
        ),
    }
    if node is not None:
        level = at.levels[-1]
        if len(at.levels) > 1 and not region.regions:
            times["latency"] += runs * _CYCLE * iteration.outer_chains.reduction / max(level.trips, 1)
        times["control"] = (level.entries * _LOOP_START + at.runs * _LOOP_STEP / width) / sharing
        times["control"] /= 16 if in_registers else 1
        if level.parallel:
            times["threads"] = level.entries * _FORK_AND_JOIN + (
                level.chunk and at.runs / level.chunk * _CHUNK
            )
        elif is_parallel(region) and threads == 1 and not _in_parallel(region.parent):
            times["threads"] = level.entries * _LONE_FORK
    factors = _scaling(hardware, sharing > 1)
    return {cause: time * factors.get(cause, 1) for cause, time in times.items()}


@lru_cache(64)
def _scaling(hardware: Hardware, is_threaded: bool) -> dict[str, float]:
    """By cause, how many times longer it takes on this machine."""
    here, usual = hardware.speeds, Calibration()
    instruction = (usual.vector_gflops / usual.vector_bytes) / (here.vector_gflops / here.vector_bytes)
    shared = (usual.threaded_memory_gbs / 2) / (here.threaded_memory_gbs / hardware.threads)
    factors = {
        **dict.fromkeys(("arithmetic", "control"), instruction),
        "access": (usual.l1_gbs / usual.vector_bytes) / (here.l1_gbs / here.vector_bytes),
        "latency": here.add_ns / usual.add_ns,
        "l1": usual.l2_gbs / here.l2_gbs,
        "l2": usual.l3_gbs / here.l3_gbs,
        "l3": shared if is_threaded else usual.memory_gbs / here.memory_gbs,
        "threads": here.fork_ns / usual.fork_ns if hardware.threads > 1 else 1.0,
        "call": usual.vector_gflops / here.vector_gflops,
    }
    return {cause: min(max(factor, 1 / _MOST_SCALING), _MOST_SCALING) for cause, factor in factors.items()}


def is_parallel(region: Region) -> bool:
    return isinstance(region.node, Loop) and region.node.parallel


def _in_parallel(region: Region | None) -> bool:
    return region is not None and (is_parallel(region) or _in_parallel(region.parent))


def allocations(tree: Tree, names: Iterable[str]) -> float:
    """Of the temporaries among these, unless their size is constant. Their memory is reused, and so warm."""
    arrays, constants = (tree.arrays[name] for name in names if name in tree.arrays), dict(tree.specialized)
    return _ALLOCATION * sum(
        each.role == "temporary" and not each.layout <= set(constants) for each in arrays
    )


def _call(statement: Statement, threads: int) -> float:
    """Without the cache misses, which count as those of any statement."""
    call = statement.node
    assert isinstance(call, Call)
    sizes = [math.prod(length for _, length in access.block) for access in statement.accesses]
    work, size = max(sizes, default=1.0), itemsize(statement.dtype)
    fork = _FORK_AND_JOIN * (threads > 1)
    if call.kind in ("Cholesky", "Solve", "Inv"):
        return 5 * _LIBRARY_CALL + 0.01 * size * work**1.5
    is_product = call.kind in ("MatMul", "Gemm", "BatchedMatMul", "Gemv", "Dot")
    updates = max(math.sqrt(math.prod(sizes[:2] + sizes[-1:])), work) if is_product else work
    if is_product and call.implementation == "OpenBLAS":
        time = 0.008 * size * updates + 0.01 * size * sum(sizes)
        return _LIBRARY_CALL + min(time, fork + time / threads)
    if is_product:  # DaCe's own versions add to the result atomically.
        return 2 * fork + 4.0 * updates
    if call.kind == "Reduce":
        return 2 * fork + (4.0 if sizes[-1] == 1 else 1.0 / threads) * work
    return 10.0 + 0.3 * work
