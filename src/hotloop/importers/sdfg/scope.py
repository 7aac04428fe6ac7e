"""What the names of one SDFG, nested or not, stand for in the tree."""

import ast
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy
from dace import SDFG, data, dtypes, symbolic
from dace.sdfg.type_inference import infer_expr_type

from hotloop.codegen.sdfg.dialect import OWN_NAMES
from hotloop.tree.affine import simplify
from hotloop.tree.blocks import element_at, position
from hotloop.tree.expr import ZERO, Const, Expr, Load, Name, Op, UnsupportedError, cast, parse, rewrite
from hotloop.tree.nodes import Array, Body, Loop, Node
from hotloop.tree.sizes import strides
from hotloop.tree.walk import Namer, transform, used

_SPELLINGS = {
    "Min": "min",
    "Max": "max",
    "Abs": "abs",
    "int_floor": "/",
    "CMod": "%",
    "Mod": "mod",
    "PyMod": "mod",
    "int_ceil": "ceil_div",
}
_HOST_STORAGE = ("Default", "Register", "CPU_Heap", "CPU_Pinned")


class EscapingVariableError(Exception):
    """A loop's variable is read after the loop, or the loop is no plain range: it has to become a symbol."""

    def __init__(self, name: str) -> None:
        self.name = name


@dataclass
class Tables:
    """The declarations of the tree that is being built."""

    escaping: set[str]
    arrays: dict[str, Array] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)
    fresh: Namer = field(default_factory=lambda: Namer(()))
    counts: Counter[str] = field(default_factory=Counter)
    maps: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))
    """For each temporary and symbol, the parallel loops in which the SDFG declares it, or None."""
    structs: dict[str, dict[str, str]] = field(default_factory=dict)
    """The dtype of each field, by the name that stands for a struct's dtype."""
    loop_names: dict[str, str] = field(default_factory=dict)
    narrow: set[str] = field(default_factory=set)
    """The loop variables that DaCe declares with 32 bits."""

    def numbered(self, prefix: str) -> str:
        self.counts[prefix] += 1
        return self.fresh(f"{prefix}{self.counts[prefix] - 1}")

    def loop_variable(self, given: str) -> str:
        name = self.numbered("i")
        if not given.startswith("_"):  # The others are the frontend's.
            self.loop_names[name] = given
        return name

    def is_struct(self, part: Expr) -> bool:
        """Whether it is a struct, or anything that was parsed as one."""
        if isinstance(part, Load):
            return self.arrays[part.array].dtype in self.structs
        return isinstance(part, Op) and part.op[0] in ".{"

    def with_privates(self, body: Body) -> Body:
        def mark(node: Node) -> Body:
            if not (isinstance(node, Loop) and node.parallel):
                return (node,)
            private = sorted(name for name in used(node.body) if self.maps.get(name) == {node.var})
            return (replace(node, private=tuple(private)),)

        return transform(body, mark)


def respelled(part: Expr) -> Expr:
    """Indices are simplified before they get their types, so their operators need the tree's names now."""
    if isinstance(part, Op) and part.op in OWN_NAMES:
        raise UnsupportedError(f"function {part.op}")
    return Op(_SPELLINGS[part.op], part.args) if isinstance(part, Op) and part.op in _SPELLINGS else part


def dtype_name(dtype: Any) -> str:
    if type(dtype) is not dtypes.typeclass or dtype.type is None or np.dtype(dtype.type).kind not in "biufc":
        raise UnsupportedError(f"type {dtype}")
    return np.dtype(dtype.type).name


@lru_cache(maxsize=8192, typed=True)
def _from_sympy(value: Any) -> Expr:
    def respell(part: Expr) -> Expr:
        if not isinstance(part, Op):
            return part
        if part.op in ("ceiling", "floor"):
            if isinstance(part.args[0], Op) and part.args[0].op == "**":
                return part.args[0]
            raise UnsupportedError(f"index {value}")
        # Symbolic `//` is compiled to C's `/`.
        return Op({"//": "/", "ipow": "**"}.get(part.op, part.op), part.args)

    if isinstance(value, sympy.Basic):
        value = value.replace(sympy.ceiling, _int_ceil)
    return rewrite(parse(symbolic.symstr(value)), respell)


def _int_ceil(quotient: Any) -> Any:
    """A slice with a step has an extent such as `ceiling(N/2 - 1/2)`."""
    numerator, denominator = sympy.together(quotient).as_numer_denom()
    is_plain = denominator.is_Integer and denominator > 1
    return symbolic.int_ceil(numerator, denominator) if is_plain else sympy.ceiling(quotient)


@dataclass(frozen=True)
class Scope:
    sdfg: SDFG
    tables: Tables
    values: dict[str, Expr]
    """The loop variables and mapped symbols that are bound here."""
    containers: dict[Any, Load] = field(default_factory=dict)
    """Each container's element at `_d0`, `_d1`, ..."""
    variables: dict[str, str] = field(default_factory=dict)
    """The tree's names for the symbols that this SDFG assigns."""
    loop_variables: set[str] = field(default_factory=set)
    parallel: str | None = None
    """The parallel loop around this point."""
    home: str | None = None
    """The parallel loop around this SDFG as a whole."""

    @classmethod
    def outermost(cls, sdfg: SDFG, tables: Tables) -> "Scope":
        free = sorted(sdfg.free_symbols)
        arguments = [name for name, descriptor in sdfg.arrays.items() if not descriptor.transient]
        tables.fresh.taken.update(free, arguments)
        tables.symbols.update({name: dtype_name(sdfg.symbols.get(name, dtypes.int32)) for name in free})
        scope = cls(sdfg, tables, {name: Name(name) for name in free})
        for name in arguments:
            array = tables.arrays[name] = replace(scope.describe(sdfg.arrays[name]), role="argument")
            scope.containers[name] = Load(name, position(len(array.shape)))
        return scope

    def binding(self, variable: str, value: Expr) -> "Scope":
        return replace(self, values={**self.values, variable: value})

    def types(self) -> dict[str, Any]:
        """DaCe's for the names that are known here."""
        narrow = {Name(name) for name in self.tables.narrow}
        bound = {
            name: dtypes.int32 if value in narrow else dtypes.int64 for name, value in self.values.items()
        }
        return bound | dict(self.sdfg.symbols)

    def note_type(self, variable: str, dtype: Any) -> None:
        if dtype is not None and dtype.bytes <= 4:
            self.tables.narrow.add(variable)

    def describe(self, descriptor: data.Data) -> Array:
        if type(descriptor) not in (data.Scalar, data.Array, data.ArrayView):
            raise UnsupportedError(f"container {type(descriptor).__name__}")
        if not any(descriptor.storage == getattr(dtypes.StorageType, name) for name in _HOST_STORAGE):
            raise UnsupportedError(f"storage {descriptor.storage}")
        if type(descriptor.dtype) is dtypes.struct and descriptor.transient:
            dtype = descriptor.dtype.name
            fields = {name: dtype_name(each) for name, each in descriptor.dtype.fields.items()}
            if self.tables.structs.setdefault(dtype, fields) != fields:
                raise UnsupportedError(f"two structs called {dtype}")
        else:
            dtype = dtype_name(descriptor.dtype)
        if isinstance(descriptor, data.Scalar):
            return Array(dtype, ())
        if descriptor.may_alias or descriptor.start_offset or any(shift != 0 for shift in descriptor.offset):
            raise UnsupportedError("an array that may alias or has an offset")
        dense = Array(dtype, tuple(map(self.index, descriptor.shape)))
        steps = tuple(map(self.index, descriptor.strides))
        expected = data.Array(descriptor.dtype, descriptor.shape).strides
        is_dense = steps == strides(dense) or tuple(descriptor.strides) == tuple(expected)
        return dense if is_dense else replace(dense, strides=steps)

    def container(self, name: str) -> Load:
        if name in self.containers:
            return self.containers[name]
        descriptor = self.sdfg.arrays.get(name)
        if isinstance(descriptor, data.View):
            raise UnsupportedError(f"view {name} outside a state")
        if name in self.sdfg.constants_prop:
            descriptor, value = self.sdfg.constants_prop[name]
            array = replace(self.describe(descriptor), role="constant", value=np.asarray(value))
        else:
            if descriptor.lifetime == dtypes.AllocationLifetime.External:
                raise UnsupportedError("memory that the caller provides")
            persistent = descriptor.lifetime == dtypes.AllocationLifetime.Persistent
            array = replace(self.describe(descriptor), persistent=persistent)
        # One transient whose shape follows a loop variable is a different array under each loop.
        key = name, array.shape
        if key not in self.containers:
            own = self.declare(name, array)
            self.containers[key] = Load(own, position(len(array.shape)))
        return self.containers[key]

    def declare(self, stem: str, array: Array) -> str:
        # The frontend's names spell out whole module paths and expressions.
        short = re.sub(r"\W", "_", stem)[-24:].strip("_")
        name = self.tables.fresh(short if short[:1].isalpha() else f"t{short}")
        self.tables.arrays[name] = array
        return name

    def scratch(self, dtype: str) -> Load:
        name = self.declare("value", Array(dtype, ()))
        self.tables.maps[name].add(self.parallel)
        return Load(name)

    def variable(self, name: str, value: str | None = None) -> str:
        """The tree's symbol for one that this SDFG assigns; `value` tells its type if it is undeclared."""
        if name not in self.variables:
            dtype = self.sdfg.symbols.get(name)
            if dtype is None and value is not None:
                known = {k: dtypes.int64 for k in self.values} | dict(self.sdfg.symbols)
                known |= {k: getattr(dtypes, self.tables.symbols[v]) for k, v in self.variables.items()}
                dtype = infer_expr_type(value, known | {k: v.dtype for k, v in self.sdfg.arrays.items()})
            if dtype is None:
                raise UnsupportedError(f"symbol {name} has no type")
            own = self.variables[name] = self.tables.fresh(name.lstrip("_") or "s")
            self.tables.symbols[own] = dtype_name(dtype)
            self.tables.maps[own].add(self.home)
        return self.variables[name]

    def lookup(self, name: str) -> Expr:
        if name in self.values:
            return self.values[name]
        if name in self.sdfg.constants_prop and np.ndim(self.sdfg.constants[name]) == 0:
            descriptor, value = self.sdfg.constants_prop[name]
            number = Const(np.asarray(value).item())
            return number if type(number.value) is int else cast(dtype_name(descriptor.dtype), number)
        if name in self.sdfg.arrays:
            return self.load(name, ())
        if name in self.loop_variables and name not in self.tables.escaping:
            raise EscapingVariableError(name)
        return Name(self.variable(name))

    def load(self, name: str, index: tuple[Expr, ...]) -> Load:
        """A read by name, as on an interstate edge, where there is no access node."""
        if name not in self.sdfg.arrays and name not in self.sdfg.constants_prop:
            raise UnsupportedError(f"unknown array {name}")
        element = self.container(name)
        self.tables.maps[element.array].add(self.home)
        rank = len(self.sdfg.arrays[name].shape) if name in self.sdfg.arrays else len(element.index)
        if index and len(index) != rank:
            raise UnsupportedError(f"partial index into {name}")
        return element_at(element, index or (ZERO,) * rank)

    def resolve(self, part: Expr) -> Expr:
        structs = self.tables.structs
        match part:
            case Name(name):
                return self.lookup(name)
            case Load(array, index):
                return self.load(array, index)
            case Op(name, (Load(array, _),)) if name[0] == "." and self.tables.arrays[array].dtype in structs:
                pass
            case Op(name, _) if name[0] == "." or (name[0] == "{" and name[1:].split()[0] not in structs):
                raise UnsupportedError(f"expression {name}")
        return respelled(part)

    def code(self, source: str | ast.expr) -> Expr:
        """An expression of a condition or an interstate edge."""
        return rewrite(parse(source), self.resolve)

    def index(self, value: Any) -> Expr:
        """A symbolic expression of a memlet, a shape or a map range."""
        value = value.expr if isinstance(value, symbolic.SymExpr) else value
        return simplify(rewrite(_from_sympy(value), self.resolve))
