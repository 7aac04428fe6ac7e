"""Trees from the text that `show_tree` prints."""

import re
from dataclasses import replace
from textwrap import dedent

from hotloop.tree.affine import simplify
from hotloop.tree.expr import Load, Name, parse
from hotloop.tree.nodes import Array, Assign, If, Let, Loop, Tree, While
from hotloop.tree.promotion import Promotion
from hotloop.tree.verify import verify
from hotloop.tree.walk import accesses, loops, map_expressions, used, walk


def tidy(text):
    return dedent(text).strip()


def tree_of(text, **declarations):
    """Undeclared arrays are float64 arguments of N in each dimension, and undeclared scalars temporaries.

    A declaration reads `[temporary | alias of BASE] [DTYPE][SHAPE]`, such as `temporary int64[N, 2]`.
    """
    body = _body(tidy(text).splitlines(), "")
    arrays = {name: _array(spec) for name, spec in declarations.items()}
    for node, _ in walk(body):
        for load, _ in accesses(node):
            role = "argument" if load.index else "temporary"
            arrays.setdefault(load.array, Array("float64", (Name("N"),) * len(load.index), role))
    body = map_expressions(body, lambda p: Load(p.id) if isinstance(p, Name) and p.id in arrays else p)
    symbols = used(body).union(*(array.layout for array in arrays.values()))
    symbols -= {*arrays, *(loop.var for loop in loops(body))}
    tree = Tree("sample", arrays, dict.fromkeys(sorted(symbols), "int64"), body)
    verify(tree := Promotion(tree).tree(tree))
    return tree


def _array(spec):
    role, base, dtype, shape = re.fullmatch(
        r"(temporary|alias)?(?: of (\w+))? ?(\w+)?(\[.*\])?", spec
    ).groups()
    sizes = tuple(map(simplify, parse(f"_{shape}").index)) if shape else ()
    return Array(dtype or "float64", sizes, role or "argument", base=base)


def _body(lines, indent):
    nodes = []
    while lines and lines[0].startswith(indent):
        line = lines.pop(0).strip()
        word, _, rest = line.partition(" ")
        inner = _body(lines, indent + "  ")
        if word in ("for", "map", "simd"):
            var, span, private = re.fullmatch(r"(\w+) in (.*?)(?: private\((.*)\))?", rest).groups()
            start, stop, step = [*span.split(":"), "1"][:3]
            own = tuple(private.split(", ")) if private else ()
            nodes.append(
                Loop(var, parse(start), parse(stop), inner, int(step), word == "map", own, 0, word == "simd")
            )
        elif word in ("if", "while"):
            nodes.append((If if word == "if" else While)(parse(rest), inner))
        elif word == "else":
            nodes[-1] = replace(nodes[-1], orelse=inner)
        else:
            target, value = map(parse, (rest if word in ("let", "atomic") else line).split(" = ", 1))
            element = Load(target.id) if isinstance(target, Name) else target
            nodes.append(Let(target.id, value) if word == "let" else Assign(element, value, word == "atomic"))
    return tuple(nodes)
