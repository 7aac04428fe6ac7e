"""An update of an element that other threads may update at the same time."""

from hotloop.codegen.c.expressions import Expressions
from hotloop.codegen.c.frames import INDENT
from hotloop.codegen.constants import TYPES
from hotloop.tree.expr import Op, loads
from hotloop.tree.nodes import Assign


def atomic_update(node: Assign, dtype: str, code: Expressions) -> list[str]:
    target, value = code.element(node.target).text, node.value
    summands = value.args if isinstance(value, Op) and value.op == "+" else ()
    terms = [arg for arg in summands if node.target not in loads(arg)]
    if "int" in dtype and node.target in summands and terms:
        return [f"__atomic_fetch_add(&{target}, {code.text(terms[0])}, __ATOMIC_RELAXED);"]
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
