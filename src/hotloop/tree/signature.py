"""A hash that is equal for nests that differ only in their names."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import replace

from hotloop.tree.nodes import Body, Loop, Tree
from hotloop.tree.sizes import extent, inside, trips
from hotloop.tree.text import show_tree
from hotloop.tree.walk import declared, used


def signature(tree: Tree, body: Body, around: Body, sizes: Mapping[str, int]) -> str:
    """It covers the code, the types and shapes at these sizes, and the loop that `body` stands in."""
    values, known = inside(around, sizes), declared(replace(tree, body=body))
    numbers: dict[str, str] = {}
    mine = used(body)

    def anonymous(word: re.Match[str]) -> str:
        name = word[0]
        if name in sizes and name in tree.symbols:
            return str(sizes[name])
        if name not in known:
            return name
        array = tree.arrays.get(name) if name in mine else None
        kind = f"{array.dtype}{[extent(size, values) for size in array.shape]}" if array else ""
        return numbers.setdefault(name, f"#{len(numbers)}{kind}")

    code = re.sub(r" private\(.*", "", show_tree(replace(tree, body=body, specialized=())))
    outer = [node for node in around if isinstance(node, Loop)]
    context = [trips(loop, values) for loop in outer[-1:]], any(loop.parallel for loop in outer)
    text = re.sub(r"(?<![\w.])[A-Za-z_]\w*", anonymous, code)
    return hashlib.sha256(f"{text}{context}".encode()).hexdigest()[:16]
