"""Rewrites what a memlet, a map range or an interstate edge cannot say."""

from dataclasses import replace

from hotloop.tree.affine import from_terms, terms
from hotloop.tree.expr import Const, Expr, Load, Name, Op, loads, rewrite
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.types import dtype_of
from hotloop.tree.walk import declared, fresh_name, map_bodies

_SYMBOLIC = frozenset(("+", "-", "*", "/", "%", "**", "neg", "min", "max", "PyMod", "int_ceil"))
_WRAPPING = ("uint32", "uint64")


def is_symbolic(expr: Expr, tree: Tree) -> bool:
    """Whether SymPy can hold the expression. It rearranges sums, which unsigned numbers would not survive."""
    if isinstance(expr, Op):
        return expr.op in _SYMBOLIC and all(is_symbolic(arg, tree) for arg in expr.args)
    if isinstance(expr, Name):
        return tree.symbols.get(expr.id) not in _WRAPPING
    return isinstance(expr, Const) and type(expr.value) is int


def legalize(tree: Tree) -> Tree:
    """Afterwards bounds, stores and calls have symbolic indices, and conditions read only plain elements."""
    return _Legalizer(tree).run()


class _Legalizer:
    def __init__(self, tree: Tree) -> None:
        self.arrays, self.symbols = dict(tree.arrays), dict(tree.symbols)
        self.tree = replace(tree, arrays=self.arrays, symbols=self.symbols)
        self.taken = declared(tree)
        self.new: list[str] = []

    def run(self) -> Tree:
        return replace(self.tree, body=self.body(self.tree.body))

    def fresh(self, stem: str) -> str:
        name = fresh_name(stem, self.taken)
        self.taken.add(name)
        self.new.append(name)
        return name

    def body(self, body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            before: list[Node] = []
            header = self.header(node, before)
            outer, self.new = self.new, []
            header = map_bodies(header, self.body)
            if isinstance(header, While):
                header = replace(header, body=(*header.body, *before))
            if isinstance(header, Loop):
                header, self.new = replace(header, private=(*header.private, *self.new)), []
            self.new = outer + self.new
            result += [*before, header]
        return tuple(result)

    def header(self, node: Node, before: list[Node]) -> Node:
        match node:
            case Assign():
                target = self.element(node.target, before)
                # An atomic update is recognised by its target among the operands.
                value = rewrite(node.value, lambda part: target if part == node.target else part)
                return Assign(target, value, node.atomic)
            case Let():
                return Let(node.name, self.on_edge(node.value, before))
            case Loop():
                return replace(
                    node, start=self.symbolic(node.start, before), stop=self.symbolic(node.stop, before)
                )
            case Call():
                operands = tuple(
                    replace(
                        operand,
                        element=self.element(operand.element, before),
                        shape=tuple(self.symbolic(size, before) for size in operand.shape),
                    )
                    for operand in node.operands
                )
                symbols = tuple((name, self.named(value, before)) for name, value in node.symbols)
                return replace(node, operands=operands, symbols=symbols)
        return replace(node, condition=self.on_edge(node.condition, before))

    def element(self, load: Load, before: list[Node]) -> Load:
        return Load(load.array, tuple(self.symbolic(part, before) for part in load.index))

    def symbolic(self, expr: Expr, before: list[Node]) -> Expr:
        if is_symbolic(expr, self.tree):
            return expr
        if isinstance(expr, Op) and expr.op in _SYMBOLIC:
            return from_terms(terms(Op(expr.op, tuple(self.symbolic(arg, before) for arg in expr.args))))
        return self.let(expr, "int64", before)

    def named(self, expr: Expr, before: list[Node]) -> Expr:
        return (
            expr if isinstance(expr, Name) else self.let(expr, dtype_of(expr, self.tree) or "int64", before)
        )

    def let(self, expr: Expr, dtype: str, before: list[Node]) -> Name:
        # A library node compares its operands' sizes, so equal expressions must get one name.
        for earlier in before:
            if isinstance(earlier, Let) and (earlier.value, self.symbols[earlier.name]) == (expr, dtype):
                return Name(earlier.name)
        value = self.on_edge(expr, before)
        name = self.fresh("index")
        self.symbols[name] = dtype
        before.append(Let(name, value))
        return Name(name)

    def on_edge(self, expr: Expr, before: list[Node]) -> Expr:
        """An edge can read neither through a view nor through another read, so a tasklet does that first."""

        def is_plain(load: Load) -> bool:
            return self.arrays[load.array].role != "alias" and all(
                is_symbolic(i, self.tree) for i in load.index
            )

        def staged(part: Expr) -> Expr:
            if isinstance(part, Op):
                if part.op in ("and", "or") and not all(map(is_plain, loads(part))):
                    # The first operand may be what keeps the second in bounds.
                    flag = self.scalar("bool")
                    before.append(Assign(flag, part.args[0]))
                    for arg in part.args[1:]:
                        test = flag if part.op == "and" else Op("not", (flag,))
                        before.append(If(test, (Assign(flag, arg),)))
                    return flag
                return Op(part.op, tuple(map(staged, part.args)))
            if isinstance(part, Load) and not is_plain(part):
                value = self.scalar(self.arrays[part.array].dtype)
                before.append(Assign(value, part))
                return value
            return part

        return staged(expr)

    def scalar(self, dtype: str) -> Load:
        name = self.fresh("staged")
        self.arrays[name] = Array(dtype, ())
        return Load(name)
