"""Inputs that ordinary ones never are: of both signs, far apart, at thresholds, constant, NaN or infinite."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from hotloop.programs.given import generator
from hotloop.programs.program import Inputs
from hotloop.tree.dtypes import kind
from hotloop.tree.expr import Const, Expr, Op, is_cast, operands, subexpressions
from hotloop.tree.influence import Influence, elements
from hotloop.tree.nodes import Assign, Call, Loop, Node, Tree, While
from hotloop.tree.types import dtype_of, is_integer
from hotloop.tree.walk import expressions, walk

SELECTIONS = frozenset(("<", "<=", ">", ">=", "==", "!=", "min", "max", "fmin", "fmax"))
_SPECIAL_PROBES = 4
"""Inputs share a probe with NaN and infinity only where there are more than these."""
_BLOCK = 100_003
"""Larger arrays repeat this many random values."""

Draw = Callable[[np.ndarray, np.random.Generator], np.ndarray]


@dataclass(frozen=True)
class Probe:
    name: str
    """Follows "on" in a message."""
    draws: Mapping[str, Draw]

    def __call__(self, inputs: Inputs, kept: Collection[str] = ()) -> Inputs:
        changed = dict(inputs)
        for name in sorted(self.draws.keys() - set(kept)):
            value = np.asarray(inputs[name])
            with np.errstate(all="ignore"):
                drawn = self.draws[name](value, generator(0, f"{self.name} {name}"))
                changed[name] = np.asarray(drawn).astype(value.dtype, copy=False)[()]
        return changed


class Probes:
    def __init__(self, tree: Tree, inputs: Inputs, repeats: bool) -> None:
        """`repeats` says whether index arrays may hold a value twice."""
        influence, kinds = (
            Influence.of(tree, through_loops=True),
            {n: np.asarray(v) for n, v in inputs.items()},
        )
        integers = {name for name, value in kinds.items() if value.dtype.kind in "iu"}
        hidden = any(
            isinstance(n, Call) and n.kind in ("SDFG", "NestedSDFG", "Tasklet") for n, _ in walk(tree.body)
        )
        self.delicate = influence.behind(_delicate(tree)) & set(kinds) | (integers if hidden else set())
        """Other values of these may leave the program without a meaning."""
        self._floats = [name for name, value in kinds.items() if value.dtype.kind in "fc"]
        self._data = [name for name in kinds if name not in integers & self.delicate]
        self._arrays = [name for name in self._data if kinds[name].size > 1]
        self._indices = [name for name in integers & self.delicate if repeats and kinds[name].size > 1]
        scalars = [kinds[name].real.item() for name in self._floats if kinds[name].size == 1]
        self._thresholds = _around([*_compared(tree, influence), *scalars])

    def few(self) -> list[Probe]:
        """Each kind of value once, for sizes at which a call takes long."""
        mixed = partial(_mixed, self._thresholds)
        arrays = [name for name in self._floats if name in self._arrays]
        return [
            Probe(
                "mixed values", dict.fromkeys(self._arrays, mixed) | dict.fromkeys(self._indices, _repeated)
            ),
            self._larger(),
            Probe("NaN and infinity", dict.fromkeys(arrays, _special)),
        ]

    def all(self) -> list[Probe]:
        near = partial(_near, self._thresholds)
        scalars = [name for name in self._data if name not in self._arrays]
        groups = [self._floats[n::_SPECIAL_PROBES] for n in range(min(len(self._floats), _SPECIAL_PROBES))]
        return [
            self._larger(),
            Probe("values of both signs", dict.fromkeys(self._data, _signed)),
            Probe("values of many magnitudes", dict.fromkeys(self._arrays, _wide)),
            Probe("arrays around the program's constants", dict.fromkeys(self._arrays, near)),
            *(
                Probe(f"scalars around the program's constants ({n})", dict.fromkeys(scalars, near))
                for n in (1, 2, 3)
            ),
            Probe(
                "constant rows and repeated indices",
                dict.fromkeys(self._arrays, _constant_rows) | dict.fromkeys(self._indices, _repeated),
            ),
            *(
                Probe(f"NaN and infinity in {', '.join(group)}", dict.fromkeys(group, _special))
                for group in groups
            ),
        ]

    def _larger(self) -> Probe:
        """Signs, order and symmetry stay, so most programs still compute numbers."""
        arrays = (name for name in self._floats if name in self._arrays)
        return Probe("larger values", dict.fromkeys(arrays, lambda array, _: array * 8))


def other_sizes(symbols: Mapping[str, int]) -> list[dict[str, int]]:
    """Small ones beyond a tile, tiny ones, and nearly the given ones. Sizes keep their order."""
    ranks = {value: rank for rank, value in enumerate(sorted(set(symbols.values())))}
    ways: Sequence[Callable[[int], int]] = (
        lambda n: min(n, 35 + 2 * ranks[n]),
        lambda n: min(n, 3 + ranks[n]),
        lambda n: min(n, 1),
        lambda n: n - 1 if n > 8 else n + 1,
    )
    found = [{name: way(value) for name, value in symbols.items()} for way in ways]
    return [sizes for n, sizes in enumerate(found) if sizes != symbols and sizes not in found[:n]]


def truncated(tree: Tree, node: Node) -> Iterator[tuple[Expr, str]]:
    """The floats that a statement turns into integers, each with the integer's type."""
    for part in (part for expr in expressions(node) for part in subexpressions(expr)):
        if is_cast(part) and kind(part.op) in "iu" and kind(dtype_of(part.args[0], tree)) == "f":
            yield part.args[0], part.op


def _delicate(tree: Tree) -> Iterator[Expr]:
    for load in elements(tree):
        yield from (*load.index, *tree.arrays[load.array].shape)
    for node, _ in walk(tree.body):
        yield from (value for value, _ in truncated(tree, node))
        if isinstance(node, Loop | While):
            yield from expressions(node)
        if isinstance(node, Call):
            yield from (size for operand in node.operands for size in operand.shape)
        for part in (part for expr in expressions(node) for part in subexpressions(expr)):
            divides = isinstance(part, Op) and part.op in ("/", "//", "%", "mod", "<<", ">>", "**")
            if divides and is_integer(operands(part)[1], tree):
                yield operands(part)[1]


def _compared(tree: Tree, influence: Influence) -> list[float]:
    """The constants in comparisons, and in the statements that compute what is compared."""
    parts = [
        (node, p) for node, _ in walk(tree.body) for expr in expressions(node) for p in subexpressions(expr)
    ]
    tests = [part for _, part in parts if isinstance(part, Op) and part.op in SELECTIONS]
    behind = influence.behind(tests)
    feeding = [
        node.value for node, _ in walk(tree.body) if isinstance(node, Assign) and node.target.array in behind
    ]
    constants = (
        part.value for expr in (*tests, *feeding) for part in subexpressions(expr) if isinstance(part, Const)
    )
    return [float(value.real) for value in dict.fromkeys(constants)]


def _around(constants: list[float]) -> np.ndarray:
    centres = np.array([0.0, *[value for value in constants if abs(value) < 1e30][:32]])
    near = [centres, -centres, centres + 1, centres - 1, centres * 2, centres / 2]
    return np.concatenate([*near, centres * (1 + 2**-10), centres * (1 - 2**-10)])


def _like(array: np.ndarray, draw: Callable[[int], np.ndarray]) -> np.ndarray:
    count = min(array.size, _BLOCK)
    values = draw(count) + 1j * draw(count) if array.dtype.kind == "c" else draw(count)
    if array.dtype.kind in "iu":
        limits = np.iinfo(array.dtype)
        values = np.clip(np.rint(values), max(limits.min, -(2**31)), min(limits.max, 2**31))
    return np.resize(values > 0 if array.dtype.kind == "b" else values, array.shape)


def _signed(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return _like(array, lambda count: rng.normal(0, 3, count))


def _wide(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    digits = 5 if array.dtype.kind in "fc" and array.itemsize > 2 else 2
    return _like(array, lambda count: rng.choice([-1, 1], count) * 10 ** rng.uniform(-digits, digits, count))


def _near(thresholds: np.ndarray, array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The constants themselves come first, so a small array holds each of them."""
    if array.size == 1:
        return _like(array, lambda count: rng.choice(thresholds[: len(thresholds) // 2], count))
    return _like(array, lambda count: rng.permutation(np.resize(thresholds, count)))


def _mixed(thresholds: np.ndarray, array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    # The pattern of a large array repeats, so that making it takes no memory beyond the result.
    block = array if array.size <= _BLOCK else array.flat[:_BLOCK]
    ways = rng.integers(0, 3, block.shape, np.int8)
    mixed = np.choose(ways, [block, _near(thresholds, block, rng), _signed(block, rng)]).astype(array.dtype)
    return _constant_rows(np.resize(mixed, array.shape), rng, copy=None)


def _constant_rows(array: np.ndarray, rng: np.random.Generator, copy: bool | None = True) -> np.ndarray:
    """Their values have few bits, so that their sums are exact in any order."""
    result = np.array(array, copy=copy)
    for axis in range(array.ndim):
        lines = np.moveaxis(result, axis, 0)
        if array.ndim == 1:
            lines[: len(lines) // 2] = 2
        elif len(lines) > 1:
            lines[rng.integers(len(lines))], lines[rng.integers(len(lines))] = 0, 2
    return result


def _repeated(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row pointers and other sorted arrays stay as they are."""
    if (array[..., 1:] >= array[..., :-1]).all():
        return array
    return array[np.arange(len(array)) // 4 * 4]


def _special(array: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Few enough that a result of sums still has finite elements."""
    result, values = np.array(array, order="C"), [np.nan, np.inf, -np.inf, -0.0][: max(array.size // 2, 1)]
    result.flat[rng.choice(array.size, len(values), replace=False)] = values
    return result
