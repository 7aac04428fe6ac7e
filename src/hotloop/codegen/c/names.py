"""The C names of a tree's arrays, symbols and loop variables."""

import re

from hotloop.tree.nodes import Tree
from hotloop.tree.operators import FUNCTIONS
from hotloop.tree.walk import fresh_name

# C++ programs include the header too.
_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    const_cast consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
    explicit export extern false float for friend goto if inline int long mutable namespace new noexcept not
    not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw
    true try typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq
    linux unix i386 NULL stdin stdout stderr errno fprintf fabs fabsf cabs cabsf cleanup aligned
"""
_RESERVED = frozenset(_KEYWORDS.split()) | {
    f"{prefix}{name}{suffix}" for name in FUNCTIONS for prefix in ("", "c") for suffix in ("", "f")
}
_LIKE_A_LIBRARY = re.compile(
    r"\d.*|hl_.*|hotloop_.*|tuned_.*|HOTLOOP_.*|[a-z]+\w*\d_t|[A-Z_\d]+_(MIN|MAX|WIDTH|C)|"
)


def identifier(name: str) -> str:
    """A name that means nothing to C, to its headers or to the generated helpers."""
    stem = re.sub(r"^__return", "result", name)
    stem = re.sub(r"\W", "_", stem, flags=re.ASCII).lstrip("_")
    if stem in _RESERVED:
        return f"{stem}_"
    return f"v_{stem}" if _LIKE_A_LIBRARY.fullmatch(stem) else stem


class Names:
    """Arguments keep their names where C allows it. A loop gets the user's name unless that is in use."""

    def __init__(self, tree: Tree) -> None:
        self._wanted = tree.loop_names
        self._names: dict[str, str] = {}
        self._taken: set[str] = set()
        for name in dict.fromkeys(
            (*tree.arguments, *sorted(tree.free), *sorted([*tree.arrays, *tree.symbols]))
        ):
            self._give(name, name)

    def _give(self, name: str, wanted: str) -> str:
        self._names[name] = fresh_name(identifier(wanted), self._taken)
        self._taken.add(self._names[name])
        return self._names[name]

    def __getitem__(self, name: str) -> str:
        return self._names[name]

    def enter(self, variable: str) -> str:
        return self._give(variable, self._wanted.get(variable, variable))

    def leave(self, variable: str) -> None:
        self._taken.remove(self._names.pop(variable))
