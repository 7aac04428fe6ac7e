"""What a tree means, in NumPy scalars of its own types. It fails on a race or an index out of bounds."""

import numpy as np

from hotloop.tree.expr import Const, Load, Name, rewrite
from hotloop.tree.nodes import Assign, If, Let, While
from hotloop.tree.operators import OPERATORS
from hotloop.tree.types import value_of

SIZES = (1, 2, 7)


def inputs_for(tree, size):
    """Floats from 0.5 to 1.5, and integers that are valid indices."""
    rng, machine = np.random.default_rng(size), _Machine(tree, {}, {"N": size})
    inputs = {}
    for name, array in sorted(tree.arrays.items()):
        if array.role == "argument":
            shape = [machine.value(extent) for extent in array.shape]
            values = rng.integers(0, size, shape) if "int" in array.dtype else rng.uniform(0.5, 1.5, shape)
            inputs[name] = np.asarray(values, array.dtype)[()]
    return inputs


def interpret(tree, size):
    """The array arguments after a run with N = `size`."""
    arrays = {name: np.array(value) for name, value in inputs_for(tree, size).items()}
    with np.errstate(all="ignore"):
        _Machine(tree, dict(arrays), {"N": size}).run(tree.body)
    return {name: array for name, array in arrays.items() if array.shape}


def assert_close(found, expected):
    for name, array in expected.items():
        np.testing.assert_allclose(
            found[name], array, 1e-5 if array.dtype == "float32" else 1e-9, 1e-12, False, name
        )


class _Machine:
    def __init__(self, tree, arrays, values):
        self.tree, self.arrays, self.values = tree, arrays, values
        self.own, self.touched, self.iteration, self.shapes = set(), {}, None, {}

    def note(self, name, at, how):
        if self.iteration is not None and name not in self.own:
            earlier = self.touched.setdefault((name, at), {})
            for other, first in earlier.items():
                assert first == self.iteration or how == other != "write", f"a race on {name}"
            earlier.setdefault(how, self.iteration)

    def shape(self, name):
        array = self.tree.arrays[name]
        if (key := (name, *map(self.values.get, array.layout))) not in self.shapes:
            self.shapes[key] = tuple(int(self.value(extent)) for extent in array.shape)
        return self.shapes[key]

    def cell(self, load, how):
        array = self.tree.arrays[load.array]
        shape, at = self.shape(load.array), 0
        for position, size in zip(map(self.value, load.index), shape, strict=True):
            assert 0 <= position < size, f"{load.array} is indexed with {position}"
            at = at * size + int(position)
        name = array.base or load.array
        owner, extents = self.tree.arrays[name], self.shape(name)
        if name not in self.arrays or self.arrays[name].shape != extents:
            self.arrays[name] = np.full(extents, np.nan if "float" in owner.dtype else -99, owner.dtype)
        if how:
            self.note(name, at, how)
        return self.arrays[name].reshape(-1), at

    def value(self, expr):
        match expr:
            case Const():
                return value_of(expr)
            case Name(name):
                return np.int64(value) if isinstance(value := self.values[name], int) else value
            case Load():
                memory, at = self.cell(expr, "read")
                return memory[at]
        args = map(self.value, expr.args)
        if expr.op in ("and", "or"):
            return np.bool(all(args) if expr.op == "and" else any(args))
        if expr.op == "if":
            return self.value(expr.args[1 if next(args) else 2])
        return OPERATORS[expr.op].compute(*args)

    def run(self, body):
        for node in body:
            match node:
                case Assign(atomic=True):
                    memory, at = self.cell(node.target, "atomic")
                    self.values["_old"] = memory[at]
                    update = rewrite(node.value, lambda p, node=node: Name("_old") if p == node.target else p)
                    memory[at] = self.value(update)
                case Assign():
                    value = self.value(node.value)
                    memory, at = self.cell(node.target, "write")
                    assert value.dtype == memory.dtype
                    memory[at] = value
                case Let():
                    assert self.iteration is None or node.name in self.own, f"threads share {node.name}"
                    self.values[node.name] = self.value(node.value)
                case If():
                    self.run(node.body if self.value(node.condition) else node.orelse)
                case While():
                    while self.value(node.condition):
                        self.run(node.body)
                case _:
                    self.loop(node)

    def loop(self, loop):
        self.own |= set(loop.private)
        if loop.parallel:
            self.own, self.touched = set(loop.private), {}
        for value in range(self.value(loop.start), self.value(loop.stop), loop.step):
            self.values[loop.var] = value
            self.iteration = value if loop.parallel else self.iteration
            self.run(loop.body)
            for name in loop.private:
                self.arrays.pop(name, None)
                self.values.pop(name, None)
        self.values.pop(loop.var, None)
        self.iteration = None if loop.parallel else self.iteration
