"""Rewrites what a memlet, a map range or an interstate edge cannot say. The tree is in DaCe's dialect."""

from dataclasses import replace

from hotloop.codegen.sdfg.dialect import Dialect
from hotloop.tree.affine import SYMBOLIC, add, from_terms, sub, terms
from hotloop.tree.expr import (
    ZERO,
    Const,
    Expr,
    Load,
    Name,
    Op,
    is_cast,
    op,
    rewrite,
    subexpressions,
)
from hotloop.tree.nodes import Array, Assign, Body, Call, If, Let, Loop, Node, Tree, While
from hotloop.tree.walk import Namer, declared, map_bodies

_WRAPPING = ("uint32", "uint64")


def is_symbolic(expr: Expr, tree: Tree) -> bool:
    """Whether SymPy can hold the expression. It rearranges sums, which unsigned numbers would not survive."""
    if isinstance(expr, Op):
        return expr.op in SYMBOLIC and all(is_symbolic(arg, tree) for arg in expr.args)
    if isinstance(expr, Name):
        return tree.symbols.get(expr.id) not in _WRAPPING
    return isinstance(expr, Const) and type(expr.value) is int


def legalize(tree: Tree, names_stops: bool) -> Tree:
    """Afterwards bounds, stores and calls have symbolic indices, and conditions read only plain elements."""
    return _Legalizer(tree, names_stops).run()


def _is_extreme(part: Expr) -> bool:
    return isinstance(part, Op) and part.op in ("min", "max")


def _ascending(loop: Loop) -> Loop:
    """The same iterations from the other end, since a map cannot count down."""
    lowest = add(loop.stop, 1)
    if loop.step < -1:
        lowest = add(lowest, op("%", op("max", sub(loop.start, lowest), ZERO), Const(-loop.step)))
    return replace(loop, start=lowest, stop=add(loop.start, 1), step=-loop.step)


class _Legalizer:
    def __init__(self, tree: Tree, names_stops: bool) -> None:
        self.names_stops = names_stops
        self.arrays, self.symbols = dict(tree.arrays), dict(tree.symbols)
        self.tree = replace(tree, arrays=self.arrays, symbols=self.symbols)
        self._namer = Namer(declared(tree))
        self.new: list[str] = []
        self.staging_reads = False
        self.dialect = Dialect(self.tree)
        self.known: dict[tuple[Expr, str], Name] = {}

    def run(self) -> Tree:
        return replace(self.tree, body=self.body(self.tree.body))

    def fresh(self, stem: str) -> str:
        self.new.append(name := self._namer(stem))
        return name

    def body(self, body: Body) -> Body:
        result: list[Node] = []
        for node in body:
            before: list[Node] = []
            self.known = {}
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
                return replace(node, target=target, value=value)
            case Let():
                return replace(node, value=self.assigned(node.value, self.symbols[node.name], before))
            case Loop():
                loop = _ascending(node) if node.parallel and node.step < 0 else node
                start, stop = self.symbolic(loop.start, before), self.symbolic(loop.stop, before)
                # g++ cannot count the iterations of a loop that computes a minimum in each of its tests.
                if self.names_stops and not loop.parallel and any(map(_is_extreme, subexpressions(stop))):
                    stop = self.let(stop, "int64", before)
                return replace(loop, start=start, stop=stop)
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

    def ctype(self, expr: Expr) -> str:
        return self.dialect.value(expr).ctype

    def element(self, load: Load, before: list[Node]) -> Load:
        return Load(load.array, tuple(self.symbolic(part, before) for part in load.index))

    def symbolic(self, expr: Expr, before: list[Node]) -> Expr:
        if is_symbolic(expr, self.tree):
            return expr
        if isinstance(expr, Op) and expr.op in SYMBOLIC:
            return from_terms(terms(Op(expr.op, tuple(self.symbolic(arg, before) for arg in expr.args))))
        return self.let(expr, "int64", before)

    def named(self, expr: Expr, before: list[Node]) -> Expr:
        return expr if isinstance(expr, Name) else self.let(expr, self.ctype(expr), before)

    def let(self, expr: Expr, dtype: str, before: list[Node]) -> Name:
        # A library node compares its operands' sizes, so equal expressions must get one name.
        if (expr, dtype) not in self.known:
            value = self.assigned(expr, dtype, before)
            name = self.fresh("index")
            self.symbols[name], self.known[expr, dtype] = dtype, Name(name)
            before.append(Let(name, value))
        return self.known[expr, dtype]

    def assigned(self, expr: Expr, dtype: str, before: list[Node]) -> Expr:
        """DaCe saves an edge's assignment through SymPy, which reorders floats and makes `/` exact."""
        if all(map(self.survives_saving, subexpressions(expr))):
            return self.on_edge(expr, before)
        # A tasklet is handed all its inputs, so a read that a test may rule out needs a branch.
        self.staging_reads = any(
            isinstance(p, Op) and p.op in ("if", "and", "or") for p in subexpressions(expr)
        )
        value = self.on_edge(expr, before) if self.staging_reads else expr
        self.staging_reads, result = False, self.scalar(dtype)
        before.append(Assign(result, value))
        return result

    def survives_saving(self, part: Expr) -> bool:
        if isinstance(part, Op):
            is_linear = part.op in ("+", "-", "*", "neg", "min", "max")
            return is_linear and all(self.ctype(arg) in ("int32", "int64") for arg in part.args)
        return not isinstance(part, Const) or type(part.value) is int

    def needs_tasklet(self, part: Expr) -> bool:
        """An edge can neither cast nor read through a view or through another read."""
        if isinstance(part, Load):
            is_alias = self.arrays[part.array].role == "alias"
            if self.staging_reads and part.index:
                return True
            return is_alias or not all(is_symbolic(index, self.tree) for index in part.index)
        return is_cast(part) or (isinstance(part, Op) and "." in part.op)

    def on_edge(self, expr: Expr, before: list[Node]) -> Expr:
        """`expr` with scalars, which `before` computes, in the place of what only a tasklet can say."""
        if not any(map(self.needs_tasklet, subexpressions(expr))):
            return expr

        def guarded(target: Load, value: Expr) -> Body:
            steps: list[Node] = []
            result = self.on_edge(value, steps)
            return (*steps, Assign(target, result))

        if isinstance(expr, Op) and expr.op in ("and", "or"):
            # The first operand may be what keeps the second in bounds.
            flag = self.scalar("bool")
            before += guarded(flag, expr.args[0])
            test = flag if expr.op == "and" else Op("not", (flag,))
            before += (If(test, guarded(flag, arg)) for arg in expr.args[1:])
            return flag
        if isinstance(expr, Op) and expr.op != "if" and not self.needs_tasklet(expr):
            return Op(expr.op, tuple(self.on_edge(arg, before) for arg in expr.args))
        value = self.scalar(self.ctype(expr))
        if isinstance(expr, Op) and expr.op == "if":
            choice = self.on_edge(expr.args[0], before)
            before.append(If(choice, guarded(value, expr.args[1]), guarded(value, expr.args[2])))
        else:
            before.append(Assign(value, expr))
        return value

    def scalar(self, dtype: str) -> Load:
        name = self.fresh("staged")
        self.arrays[name] = Array(dtype, ())
        return Load(name)
