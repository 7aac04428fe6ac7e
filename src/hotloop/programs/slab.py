"""A smaller run of a large program that behaves alike in the caches: fewer time steps, or fewer rows."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hotloop.programs.program import Inputs, Program
from hotloop.tree.dtypes import itemsize, kind
from hotloop.tree.expr import mentioned
from hotloop.tree.nodes import Tree
from hotloop.tree.sizes import elements, extent, work

_FEWEST = 32
"""Steps or rows, and what their number stays a multiple of. The planner's tiles span no more steps."""
_LEAST_GAIN, _MOST_GAIN = 1.9, 16
_BEYOND_CACHE = 2


def slab_of(program: Program, tree: Tree, cache_bytes: int) -> Program | None:
    """None unless one symbol can about halve the work. Its inputs are the first rows of the program's."""
    arguments = [array for array in tree.arrays.values() if array.role == "argument" and array.shape]
    sizes = program.sizes()

    def footprint(values: Mapping[str, int]) -> int:
        return sum(elements(array.shape, values) * itemsize(array.dtype) for array in arguments)

    def total(values: Mapping[str, int]) -> float:
        return sum(work(node, values) for node in tree.body)

    def can_shrink(name: str) -> bool:
        """The rows keep their length, and no index array points at those that go."""
        shaped = [array for array in arguments if name in array.layout]
        is_leading = not any(
            array.strides or any(name in mentioned(n) for n in array.shape[1:]) for array in shaped
        )
        return is_leading and not (shaped and any(kind(array.dtype) in "iu" for array in arguments))

    whole, least = total(sizes), min(0.9 * footprint(sizes), _BEYOND_CACHE * cache_bytes)
    options = [
        {name: smaller}
        for name, value in program.symbols.items()
        if can_shrink(name)
        for factor in (_MOST_GAIN, 8, 4, 2)
        if (smaller := _FEWEST * math.ceil(value / factor / _FEWEST)) < value
        and footprint(sizes | {name: smaller}) >= least
        and whole >= _LEAST_GAIN * total(sizes | {name: smaller})
    ]
    if not options:
        return None
    change = min(options, key=lambda each: max(total(sizes | each), whole / _MOST_GAIN))

    def inputs(seed: int) -> Inputs:
        def cut(name: str, value: object) -> object:
            array = tree.arrays.get(name)
            if not (array and isinstance(value, np.ndarray) and array.layout & change.keys()):
                return value
            return value[: extent(array.shape[0], sizes | change)]

        return {name: cut(name, value) for name, value in program.inputs(seed).items()}

    return replace(program, symbols={**program.symbols, **change}, inputs=inputs)
