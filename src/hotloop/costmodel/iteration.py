"""What one iteration of a loop does, once the compiler has merged and hoisted what it can."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from hotloop.costmodel.chains import Chains, find_chains
from hotloop.costmodel.memory import LINE, Access, itemsize
from hotloop.costmodel.position import IRREGULAR
from hotloop.costmodel.statements import Region, Statement
from hotloop.tree.expr import Load, Op, loads, mentioned
from hotloop.tree.nodes import Assign, Call, If, Let, Loop

PATTERNS = ("fixed", "next", "previous", "near", "far", "irregular")
SLOW = ("exponential", "trigonometric", "power", "function")
"""Calls into the maths library."""


@dataclass
class Iteration:
    operations: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """By class, without those that are the same in every iteration."""
    hoisted: int = 0
    accesses: list[tuple[Access, Statement]] = field(default_factory=list)
    """The distinct elements of arrays."""
    chains: Chains = field(default_factory=Chains)
    outer_chains: Chains = field(default_factory=Chains)
    data_branches: int = 0
    index_branches: int = 0
    dtypes: set[str] = field(default_factory=set)
    tangled: int = 0
    """Pairs of a store and another element of its array, which the compiler has to tell apart."""
    stride_counts: Counter[tuple[bool, str]] = field(default_factory=Counter)
    """By whether it writes, and by pattern."""

    @property
    def itemsize(self) -> int:
        return max(map(itemsize, self.dtypes), default=8)

    @property
    def integer(self) -> bool:
        return all("int" in dtype or dtype == "bool" for dtype in self.dtypes)


def pattern(access: Access, level: int = -1) -> str:
    """How the address moves with one of the loops around it."""
    stride = access.strides[level] if len(access.strides) >= -level else 0
    if abs(stride) <= access.itemsize:
        return "fixed" if stride == 0 else "next" if stride > 0 else "previous"
    return "near" if abs(stride) < LINE else "far" if abs(stride) < IRREGULAR else "irregular"


def analyse(region: Region) -> Iteration:
    result, depth = Iteration(), len(region.inside.levels)
    statements = [each for each in region.statements if not isinstance(each.node, Call)]
    changing = {region.node.var} if isinstance(region.node, Loop) else set()
    changing |= {access.load.array for each in statements for access in each.accesses if access.written}
    changing |= {each.node.name for each in statements if isinstance(each.node, Let)}
    computed: set[Op] = set()
    touched: set[tuple[Load, bool]] = set()
    for each in statements:
        share = each.at.runs / region.inside.runs
        for kind, part in each.operations:
            if part not in computed:
                computed.add(part)
                if changing.isdisjoint(mentioned(part)):
                    result.hoisted += 1
                else:
                    result.operations[kind] += share * (3 if "complex" in each.dtype else 1)
        for access in each.accesses:
            # Scalars live in registers, and so does what was just stored.
            known = {(access.load, True), (access.load, access.written)} & touched
            if access.array_bytes > access.itemsize and not known:
                touched.add((access.load, access.written))
                result.accesses.append((access, each))
                result.stride_counts[access.written, pattern(access)] += 1
        if isinstance(each.node, Assign):
            result.dtypes.add(each.dtype)
        elif isinstance(each.node, If):
            result.data_branches += bool(loads(each.node.condition))
            result.index_branches += not loads(each.node.condition)
    stores = [access for access, _ in result.accesses if access.written]
    result.tangled = sum(
        store.array == other.array and store.load != other.load
        for store in stores
        for other, _ in result.accesses
    )
    if depth > 0:
        result.chains = find_chains(statements, -1)
    if depth > 1:
        result.outer_chains = find_chains(statements, -2)
    return result


def vectorises(region: Region, iteration: Iteration, vector_math: bool) -> bool:
    chains, counts = iteration.chains, iteration.stride_counts
    if isinstance(region.node, Loop) and region.node.simd:
        return True
    return (
        isinstance(region.node, Loop)
        and not region.regions
        and not any(each.atomic or isinstance(each.node, Call) for each in region.statements)
        and chains.distance >= 4
        and (iteration.integer or not chains.reduction)  # g++ does not reorder float sums.
        and (vector_math or not any(iteration.operations[kind] for kind in SLOW))
        and not (iteration.operations["index_division"] or iteration.operations["remainder"])
        and not (counts[True, "irregular"] or counts[True, "far"])
    )
