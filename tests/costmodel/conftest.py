"""Small trees, and a made-up machine that the plain estimate knows nothing about."""

import math
import random
from dataclasses import replace

import pytest

from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import Featuriser
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.train import Settings, train
from hotloop.tree.expr import parse
from hotloop.tree.nodes import Array, Assign, Loop, Tree


class Trees:
    @staticmethod
    def assign(text, atomic=False):
        return Assign(*map(parse, text.split(" = ")), atomic)

    @classmethod
    def nest(cls, variables, *body, parallel=False, stop="N"):
        nodes = tuple(cls.assign(node) if isinstance(node, str) else node for node in body)
        for variable in reversed(variables):
            nodes = (Loop(variable, parse("0"), parse(stop), nodes),)
        return replace(nodes[0], parallel=parallel)

    @staticmethod
    def tree(*body):
        size = parse("N")
        arrays = {name: Array("float64", (size, size), "argument") for name in "ABC"}
        arrays |= {"T": Array("float64", (size, size)), "x": Array("float64", (size,), "argument")}
        return Tree("test", arrays | {"index": Array("int64", (size,), "argument")}, {"N": "int64"}, body)


@pytest.fixture(scope="session")
def make():
    return Trees


@pytest.fixture(scope="session")
def examples():
    """On this machine the wrong loop order costs 9x at any size, and threads make everything 3x slower."""
    generator = random.Random(0)
    result = []
    for number in range(40):
        size = generator.randrange(30, 900)
        statement = f"A[i, j] = B[i, j] {generator.choice('+*/')} {generator.choice(['C[i, j]', '2.0'])}"
        variants = [(order, parallel) for order in ("ij", "ji") for parallel in (False, True)]
        trees = [Trees.tree(Trees.nest(order, statement, parallel=parallel)) for order, parallel in variants]
        seconds = [
            size**2
            * 1e-9
            * (9 if order == "ji" else 1)
            * (3 if parallel else 1)
            * math.exp(generator.gauss(0, 0.02))
            for order, parallel in variants
        ]
        features = [featurise(tree, {"N": size}, Hardware(2)) for tree in trees]
        result.append(Example(f"p{number:02}", Hardware(2), list(map(str, variants)), features, seconds))
    return result


@pytest.fixture(scope="session")
def trained(examples):
    return train(
        examples[:28], examples[28:32], Settings(epochs=80, width=16, members=2, learning_rate=0.01)
    )[0]


@pytest.fixture(scope="session")
def recursive(examples):
    return train(
        examples[:28], examples[28:32], Settings("tiramisu", epochs=80, width=16, learning_rate=0.01)
    )[0]


@pytest.fixture(params=["trained", "recursive"])
def either(request):
    return request.getfixturevalue(request.param)


def featurise(tree, symbols, hardware, details=True):
    return Featuriser(symbols, hardware)(tree, details)
