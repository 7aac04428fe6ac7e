"""The tree under construction: its declarations, the open block, and checks that fail at run time."""

import re
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from hotloop.importers.python.entry import Entry
from hotloop.importers.python.sizes import Sizes
from hotloop.importers.python.twins import Twins
from hotloop.importers.python.values import NotWorthCompiling, Span, Unsupported
from hotloop.tree.affine import simplify
from hotloop.tree.expr import Const, Expr, Load, Name, loads, op, rewrite
from hotloop.tree.nodes import Array, Assign, Call, If, Let, Line, Node
from hotloop.tree.routines import Abort
from hotloop.tree.types import dtype_of, value_of
from hotloop.tree.walk import Namer

MAX_STATEMENTS = 20_000


class Builder:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.arrays: dict[str, Array] = {}
        self.symbols: dict[str, str] = {}
        self.sizes, self.twins = Sizes(entry, self), Twins(self.arrays)
        self.passed: dict[str, str] = {}
        """The launcher's variable for each argument of the kernel."""
        self.loop_names: dict[str, str] = {}
        self.estimates: dict[str, Expr] = {}
        """Typical values of the sizes that data decides."""
        self.definitions: set[str] = set()
        """The temporaries that one statement fills."""
        self.unset: set[str] = set()
        """The arrays that start without values."""
        self.odd_layouts: set[str] = set()
        """The arrays whose axes NumPy may store in another order."""
        self.made_at: dict[str, tuple[Span | None, Line | None]] = {}
        self.conditions: dict[Expr, Expr] = {}
        """What the variables that hold the outcome of `and` and `or` stand for."""
        self.changed_lists: list[tuple[Any, Any]] = []
        """Each list or dictionary of the program's that was changed, with its items before that."""
        self.errors: list[str] = []
        """For each way to fail, the Python that makes its exception."""
        self.vague_errors: list[tuple[Span | None, Line | None]] = []
        """Where only Python can go on, as at an exception whose message depends on the data."""
        self.line: Line | None = None
        self.span: Span | None = None
        self.top: list[Node] = []
        self.block = self.top
        self.cache: ChainMap[Any, Any] = ChainMap()
        """What was worked out in this block or one around it."""
        self.epoch = 0
        """Grows whenever an array may have changed."""
        self._ranks: dict[Load, Load] = {}
        self._equals: dict[Any, str] = {}
        self._namer, self._statements = Namer(()), 0

    def fresh(self, stem: str) -> str:
        stem = re.sub(r"\W", "", stem, flags=re.ASCII).lstrip("_0123456789") or "t"
        return self._namer(f"{stem}{len(self._namer.taken)}" if stem in self._namer.taken else stem)

    def emit(self, *nodes: Node) -> None:
        self._statements += len(nodes)
        if self._statements > MAX_STATEMENTS:
            raise Unsupported(f"it would take more than {MAX_STATEMENTS:,} statements")
        self.block += nodes

    def assign(self, target: Load, value: Expr) -> None:
        self.emit(Assign(target, value, line=self.line))

    @contextmanager
    def nested(self, *facts: Expr, block: list[Node] | None = None) -> Iterator[list[Node]]:
        """Collects the statements of a branch or of a loop's body, where `facts` hold."""
        block_before, cache, depth = self.block, self.cache, self.sizes.depth
        self.block, self.cache = [] if block is None else block, cache.new_child()
        for fact in facts:
            self.sizes.learn(fact)
        try:
            yield self.block
        finally:
            self.block, self.cache = block_before, cache
            self.sizes.forget(depth)

    def meaning(self, test: Expr) -> Expr:
        """A condition in terms of the comparisons behind it."""
        return rewrite(test, lambda part: self.conditions.get(part, part))

    def declare(self, stem: str, array: Array) -> str:
        self.arrays[name := self.fresh(stem)] = array
        self.made_at[name] = self.span, self.line
        return name

    def variable(self, stem: str, dtype: str) -> Load:
        return Load(self.declare(stem, Array(dtype, ())))

    def rank_cell(self, cell: Load) -> Load:
        """Where the rank of the number in `cell` is kept."""
        if cell not in self._ranks:
            self._ranks[cell] = self.variable("rank", "int64")
        return self._ranks[cell]

    def snapshot(self, value: Expr) -> Expr:
        """An expression that keeps today's value, whatever is stored later."""
        if value_of(value) is not None or isinstance(value, Name):
            return value
        self.assign(target := self.variable("t", dtype_of(value, self)), value)
        self.define(target.array, value)
        return target

    def define(self, name: str, value: Expr, *layout: Any) -> None:
        self.definitions.add(name)
        self._equals[name] = self._equals.setdefault((self.canonical(value), *layout), name)

    def canonical(self, expr: Expr) -> Expr:
        """Equal for expressions that were computed in the same way since the last store."""
        return rewrite(
            expr, lambda p: Load(self._equals.get(p.array, p.array), p.index) if isinstance(p, Load) else p
        )

    def changed(self) -> None:
        self.epoch += 1
        self._equals.clear()

    def let(self, value: Expr, stem: str = "k", limits: tuple[Expr, Expr] | None = None) -> Name:
        """A symbol with this value, which lies within `limits`."""
        self.symbols[name := self.fresh(stem)] = "int64"
        self.emit(Let(name, value, self.line))
        if limits:
            self.limit(name, *limits)
        return Name(name)

    def limit(self, name: str, low: Expr, high: Expr) -> None:
        self.sizes.ranges[name] = low, high
        self.sizes.learn(op("and", op(">=", Name(name), low), op("<=", Name(name), high)))

    def symbol(self, value: Expr) -> Expr:
        """An int64 in a form that can be an index or a size."""
        if not loads(value):
            return simplify(value)
        if ("symbol", value) not in self.cache:
            self.cache["symbol", value] = self.let(value)
        return self.cache["symbol", value]

    def abort(self, exception: str) -> Node:
        """`exception` is the Python that makes it."""
        if exception not in self.errors:
            self.errors.append(exception)
        message = str(self.errors.index(exception) + 1)
        return Call("Abort", (), Abort(message), label=self.fresh("fail"), line=self.line)

    def raises(self, reason: str) -> NoReturn:
        """Python raises an exception whenever it gets here."""
        raise (NotWorthCompiling if self.block is self.top else Unsupported)(f"it raises {reason}")

    def fail_if(self, fault: Expr, kind: type[Exception], message: str, *repair: Node) -> None:
        """A schedule may move a check. `repair` writes what a later access reads, which so stays behind."""
        if (known := value_of(fault)) is None:
            self.emit(If(fault, (*repair, self.abort(f"{kind.__name__}({message!r})"))))
        elif known:
            self.raises(f"{kind.__name__}: {message}")

    def give_up_if(self, test: Expr) -> None:
        """Python then runs the whole call, which works while no argument has been written."""
        self.vague_errors.append((self.span, self.line))
        self.emit(If(test, (self.abort("RuntimeError()"),)))

    def require(self, claim: Expr, kind: type[Exception], message: str) -> bool:
        """For a claim about sizes. False if it has to be checked at run time."""
        if self.sizes.holds(claim):
            return True
        self.fail_if(Const(True) if self.sizes.decide(claim) is False else op("not", claim), kind, message)
        return False
