"""An update of an element that other threads may update at the same time."""

from hotloop.codegen.c.expressions import Expressions
from hotloop.codegen.c.frames import INDENT
from hotloop.codegen.constants import TYPES
from hotloop.tree.expr import Op, loads
from hotloop.tree.nodes import Assign


def atomic_update(node: Assign, dtype: str, code: Expressions) -> list[str]:
    target, value = code.element(node.target).text, node.value
    if "int" in dtype and isinstance(value, Op) and value.op == "+" and node.target in value.args:
        for term in (arg for arg in value.args if node.target not in loads(arg)):
            return [f"__atomic_fetch_add(&{target}, {code.text(term)}, __ATOMIC_RELAXED);"]
    if dtype == "complex128":
        return ["#pragma omp critical", f"{target} = {code.text(value)};"]
    code.known = {node.target: "hl_old"}
    new = code.text(value)
    code.known = {}
    lines = (
        f"{TYPES[dtype]} *hl_at = &{target}, hl_old, hl_new;",
        "__atomic_load(hl_at, &hl_old, __ATOMIC_RELAXED);",
        f"do hl_new = {new};",
        "while (!__atomic_compare_exchange(hl_at, &hl_old, &hl_new, 1, __ATOMIC_RELAXED, __ATOMIC_RELAXED));",
    )
    return ["{", *(INDENT + line for line in lines), "}"]
