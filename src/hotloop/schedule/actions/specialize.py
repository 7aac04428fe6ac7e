"""Adds a version of the program in which a size is a constant, behind a test of that size.

Always legal: other sizes take the general version. Constant bounds let the compiler unroll and drop remainder
loops, and temporaries of constant size can live on the stack.
"""

from dataclasses import dataclass, replace

from hotloop.schedule.action import Action, require
from hotloop.tree.nodes import Tree
from hotloop.tree.walk import needs, written


@dataclass(frozen=True)
class Specialize(Action):
    name = "specialize"
    summary = "added a version for the given value of {n} symbol{s}; other sizes take the general one"
    symbol: str
    value: int

    def apply(self, tree: Tree) -> Tree:
        free = (needs(tree, tree.body) & set(tree.symbols)) - written(tree.body) - set(dict(tree.specialized))
        require(self.symbol in free, f"{self.symbol} is not a free symbol")
        require(tree.symbols[self.symbol] in ("int32", "int64"), f"{self.symbol} is not a signed integer")
        require(0 < self.value < 2**31, "the value must be positive and fit 32 bits")
        return replace(tree, specialized=(*tree.specialized, (self.symbol, self.value)))
