"""The Python code of the tasklet that computes one value."""

from dataclasses import dataclass, field

from hotloop.codegen.sdfg.legalize import is_symbolic
from hotloop.codegen.sdfg.spelling import python
from hotloop.tree.expr import ONE, ZERO, Expr, Load, Name, Op, op, rewrite, subexpressions
from hotloop.tree.nodes import Tree

Connectors = dict[Load | str, str]
"""The connector of each element, and of each array that the tasklet takes whole."""


def tasklet_code(tree: Tree, value: Expr) -> tuple[str, Connectors]:
    """Code that leaves `value` in `__out`."""
    writer = _Writer(tree)
    result = python(writer.connected(value, ()))
    return "\n".join([*writer.lines, f"__out = {result}"]), writer.connectors


@dataclass
class _Writer:
    tree: Tree
    connectors: Connectors = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def connected(self, expr: Expr, guards: tuple[Expr, ...]) -> Expr:
        """`expr` over connectors and locals. It is evaluated only where all `guards` hold."""
        if isinstance(expr, Load):
            return self.load(expr, guards)
        if not isinstance(expr, Op):
            return expr
        args: list[Expr] = []
        for arg in expr.args:
            if expr.op == "if" and args:
                tests = [args[0] if len(args) == 1 else op("not", args[0])]
            else:
                tests = args if expr.op == "and" else [op("not", a) for a in args] if expr.op == "or" else []
            args.append(self.connected(arg, (*guards, *tests)))
        return Op(expr.op, tuple(args))

    def connector(self, read: Load | str) -> str:
        return self.connectors.setdefault(read, f"__in{len(self.connectors)}")

    def load(self, load: Load, guards: tuple[Expr, ...]) -> Expr:
        shape = self.tree.arrays[load.array].shape
        index = tuple(ZERO if size == ONE else part for part, size in zip(load.index, shape, strict=True))
        if all(is_symbolic(part, self.tree) for part in index):
            return Name(self.connector(Load(load.array, index)))
        # An index that data decides: the tasklet takes the whole array, less the dimensions of size 1.
        kept = (self.subscript(part, guards) for part, size in zip(index, shape, strict=True) if size != ONE)
        return Load(self.connector(load.array), tuple(kept))

    def subscript(self, index: Expr, guards: tuple[Expr, ...]) -> Expr:
        """DaCe multiplies subscripts out in SymPy, where `/` is exact, so most are computed in a local."""

        def widen(part: Expr) -> Expr:
            unsigned = isinstance(part, Name) and not is_symbolic(part, self.tree)
            return op("int64", part) if unsigned else part

        value = self.connected(rewrite(index, widen), guards)
        linear = all(part.op in ("+", "-", "*") for part in subexpressions(index) if isinstance(part, Op))
        if isinstance(value, Name) or (linear and is_symbolic(index, self.tree)):
            return value
        if guards:
            value = op("if", op("and", *guards) if len(guards) > 1 else guards[0], value, ZERO)
        local = Name(f"__at{len(self.lines)}")
        self.lines.append(f"{local.id} = {python(value)}")
        return local
