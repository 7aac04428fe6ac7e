"""Arrays that are separate in the tree, but may be the same memory in Python.

A variable that is bound to one of several arrays gets a copy, and so does a reshape that NumPy may or may not
copy. That is right unless one of the two is written and the other is then read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from hotloop.importers.python.values import Unsupported
from hotloop.tree.nodes import Array

_REASON = "an array is written that may share its memory with another"


class Twins:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self._arrays = arrays
        self.partners: dict[str, frozenset[str]] = defaultdict(frozenset)
        self.stale: frozenset[str] = frozenset()
        self.accesses: list[tuple[str, bool]] = []

    def owner(self, name: str) -> str:
        return self._arrays[name].base or name

    def pair(self, name: str, others: Iterable[str]) -> None:
        for other in set(others) - {name}:
            self.partners[name] |= {other}
            self.partners[other] |= {name}

    def unpair(self, name: str, others: Iterable[str]) -> None:
        for other in set(others):
            self.partners[name] -= {other}
            self.partners[other] -= {name}

    def family(self, name: str) -> frozenset[str]:
        return self.partners[self.owner(name)] | {self.owner(name)}

    def read(self, name: str) -> None:
        if (owner := self.owner(name)) in self.stale:
            raise Unsupported(_REASON)
        self.accesses.append((owner, False))

    def write(self, name: str) -> None:
        self.read(name)
        self.accesses.append((owner := self.owner(name), True))
        self._outdate(self.partners[owner])

    def _outdate(self, names: Collection[str]) -> None:
        if any(self._arrays[name].role == "argument" for name in names):
            raise Unsupported(_REASON)
        self.stale = self.stale.union(names)

    def repeat(self, first: int, fresh: Collection[str]) -> None:
        """The accesses from the `first` on are a loop's, in which the `fresh` arrays are new each time."""
        accesses = set(self.accesses[first:])
        for name in (name for name, is_write in accesses if is_write and name not in fresh):
            others = self.partners[name].difference(fresh)
            if any((other, False) in accesses for other in others):
                raise Unsupported(_REASON)
            self._outdate(others)
