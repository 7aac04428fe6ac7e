"""Builds the MLIR for a plan, with MLIR's Python bindings."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import affine, arith, func, memref, scf

from hotloop.forge.plan import Block, Branch, Fold, For, Plan, Range, Store
from hotloop.tree.affine import terms
from hotloop.tree.expr import ONE, Const, Expr, Load, Name, Op, loads, names

# The plan rules out overflow and NaN. Saying so lets these ops convert to plain C++ operators.
_PROMISES = {
    **dict.fromkeys(("arith.addi", "arith.subi", "arith.muli"), ("overflowFlags", "#arith.overflow<nsw>")),
    **dict.fromkeys(("arith.maximumf", "arith.minimumf"), ("fastmath", "#arith.fastmath<nnan>")),
}
_INDEX_OPS = {"+": "arith.addi", "-": "arith.subi", "*": "arith.muli"}


def build_module(plan: Plan) -> str:
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        with ir.InsertionPoint(module.body):
            _Builder(plan).function()
        module.operation.verify()
        return str(module)


def _create(name: str, *operands: Any, result: Any = None) -> Any:
    flags = {_PROMISES[name][0]: ir.Attribute.parse(_PROMISES[name][1])} if name in _PROMISES else {}
    return ir.Operation.create(name, [result or operands[-1].type], list(operands), flags).result


class _Builder:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.element, self.index = ir.Type.parse(plan.dtype), ir.IndexType.get()
        self.named: dict[str, Any] = {}
        self.affine: set[str] = set()
        """The variables of the `affine.for` loops around the insertion point."""
        self.constants: dict[tuple[Expr, str], Any] = {}
        self.known: dict[Expr, Any] = {}
        """What the current statement has computed already."""

    def function(self) -> None:
        types = {}
        for buffer in self.plan.buffers:
            element = ir.Type.parse(buffer.dtype)
            types[buffer.name] = ir.MemRefType.get(list(buffer.shape), element) if buffer.shape else element
        arguments = [buffer.name for buffer in self.plan.buffers if not buffer.temporary]
        temporaries = [buffer.name for buffer in self.plan.buffers if buffer.temporary]
        self.entry = func.FuncOp("kernel", ([types[name] for name in arguments], [])).add_entry_block()
        self.named.update(zip(arguments, self.entry.arguments, strict=True))
        with ir.InsertionPoint(self.entry):
            self.named.update({name: memref.AllocOp(types[name], [], []).result for name in temporaries})
            self.block(self.plan.body)
            for name in temporaries:
                memref.DeallocOp(self.named[name])
            func.ReturnOp([])

    def block(self, block: Block) -> None:
        for node in block:
            self.known = {}
            match node:
                case For():
                    self.loop(node)
                case Fold():
                    self.fold(node)
                case Store(target, value):
                    self.access(target, self.value(value))
                case Branch(condition, body, orelse):
                    branch = scf.IfOp(self.value(condition), has_else=True)
                    for inner, statements in ((branch.then_block, body), (branch.else_block, orelse)):
                        with ir.InsertionPoint(inner):
                            self.block(statements)
                            scf.YieldOp([])

    def loop(self, node: For) -> None:
        ranges, body = [node.range], node.body

        def carry_nothing(_: list[Any]) -> list[Any]:
            self.block(body)
            return []

        if node.range.form != "scf.parallel":
            self.sequential(node.range, [], carry_nothing)
            return
        while len(body) == 1 and isinstance(inner := body[0], For) and _joins(ranges, inner.range):
            ranges, body = [*ranges, inner.range], inner.body
        with self.parallel(ranges, []):
            self.block(body)
            scf.ReduceOp([], 0)

    def sequential(
        self, loop: Range, initial: list[Any], body: Callable[[list[Any]], list[Any]]
    ) -> list[Any]:
        is_affine = loop.form == "affine.for" and self.is_affine([loop.start, loop.stop])
        if is_affine:
            (lower, below), (upper, above) = self.affine_map([loop.start]), self.affine_map([loop.stop])
            made = affine.AffineForOp(
                lower, upper, 1, initial, lower_bound_operands=below, upper_bound_operands=above
            )
            self.affine.add(loop.var)
        else:
            made = scf.ForOp(self.position(loop.start), self.position(loop.stop), self.position(ONE), initial)
        self.named[loop.var] = made.induction_variable
        with ir.InsertionPoint(made.body):
            (affine.AffineYieldOp if is_affine else scf.YieldOp)(body(list(made.inner_iter_args)))
        self.affine.discard(loop.var)
        return list(made.results)

    @contextmanager
    def parallel(self, ranges: Sequence[Range], initial: list[Any]) -> Iterator[Any]:
        starts, stops = [self.position(r.start) for r in ranges], [self.position(r.stop) for r in ranges]
        steps = [self.position(ONE)] * len(ranges)
        made = scf.ParallelOp([value.type for value in initial], starts, stops, steps, initial)
        body = made.regions[0].blocks.append(*[self.index] * len(ranges))
        self.named.update(zip((loop.var for loop in ranges), body.arguments, strict=True))
        with ir.InsertionPoint(body):
            yield made

    def fold(self, node: Fold) -> None:
        carried = ir.F64Type.get() if node.wide else self.element
        initial = self.constant(node.initial, carried)

        def term() -> Any:
            value = self.value(node.term)
            return _create("arith.extf", value, result=carried) if node.wide else value

        def over(ranges: Sequence[Range], total: Any) -> Any:
            if not ranges:
                return _create(node.combiner, total, term())
            return self.sequential(ranges[0], [total], lambda inner: [over(ranges[1:], inner[0])])[0]

        if node.ranges[0].form == "scf.parallel":
            outer = list(node.ranges[:1])
            for loop in node.ranges[1:]:
                if not _joins(outer, loop):
                    break
                outer.append(loop)
            with self.parallel(outer, [initial]) as made:
                rest = node.ranges[len(outer) :]
                combine = scf.ReduceOp([over(rest, initial) if rest else term()], 1)
                body = combine.regions[0].blocks.append(carried, carried)
                with ir.InsertionPoint(body):
                    scf.ReduceReturnOp(_create(node.combiner, *body.arguments))
            total = made.results[0]
        else:
            total = over(node.ranges, initial)
        self.named[node.name] = _create("arith.truncf", total, result=self.element) if node.wide else total

    def constant(self, expr: Expr, kind: Any) -> Any:
        assert isinstance(expr, Const)
        if (expr, str(kind)) not in self.constants:
            with ir.InsertionPoint.at_block_begin(self.entry):
                self.constants[expr, str(kind)] = arith.ConstantOp(kind, expr.value).result
        return self.constants[expr, str(kind)]

    def value(self, expr: Expr) -> Any:
        if expr not in self.known:
            self.known[expr] = self.compute(expr)
        return self.known[expr]

    def compute(self, expr: Expr) -> Any:
        match expr:
            case Const():
                return self.constant(expr, self.element)
            case Name(name) | Load(name, ()):
                return self.named[name]
            case Load():
                return self.access(expr)
            case Op("before", (left, right)):
                return arith.cmpi(arith.CmpIPredicate.slt, self.position(left), self.position(right))
            case Op("greater", (left, right)):
                if self.plan.dtype.startswith("i"):
                    return arith.cmpi(arith.CmpIPredicate.sgt, self.value(left), self.value(right))
                return arith.cmpf(arith.CmpFPredicate.OGT, self.value(left), self.value(right))
        assert isinstance(expr, Op)
        return _create(expr.op, *map(self.value, expr.args))

    def position(self, expr: Expr) -> Any:
        """A value of type `index`."""
        match expr:
            case Name(name):
                return self.named[name]
            case Op("clamp", (Load() as table, Const(int(extent)))):
                raw = _create("arith.index_cast", self.value(table), result=self.index)
                positive = _create("arith.maxsi", raw, self.position(Const(0)))
                return _create("arith.minsi", positive, self.position(Const(extent - 1)))
            case Op(name, args):
                return _create(_INDEX_OPS[name], *map(self.position, args))
        return self.constant(expr, self.index)

    def access(self, element: Load, stored: Any = None) -> Any:
        """Loads the element, or stores to it."""
        buffer = self.named[element.array]
        if self.affine and self.is_affine(element.index):
            layout, operands = self.affine_map(element.index)
            if stored is not None:
                return affine.AffineStoreOp(stored, buffer, operands, layout)
            return affine.AffineLoadOp(buffer.type.element_type, buffer, operands, layout).result
        index = [self.position(part) for part in element.index]
        return memref.load(buffer, index) if stored is None else memref.StoreOp(stored, buffer, index)

    def is_affine(self, exprs: Sequence[Expr]) -> bool:
        return all(names(expr) <= self.affine and not loads(expr) for expr in exprs)

    def affine_map(self, exprs: Sequence[Expr]) -> tuple[Any, list[Any]]:
        variables = sorted(set().union(*map(names, exprs)))
        results = []
        for expr in exprs:
            summands = terms(expr)
            result = ir.AffineConstantExpr.get(summands.get(ONE, 0))
            for position, variable in enumerate(variables):
                result = ir.AffineDimExpr.get(position) * summands.get(Name(variable), 0) + result
            results.append(result)
        return ir.AffineMap.get(len(variables), 0, results), [self.named[name] for name in variables]


def _joins(ranges: Sequence[Range], loop: Range) -> bool:
    """Whether `loop` can be one more dimension of the same `scf.parallel`."""
    outer = {other.var for other in ranges}
    return loop.form == "scf.parallel" and not outer & (names(loop.start) | names(loop.stop))
