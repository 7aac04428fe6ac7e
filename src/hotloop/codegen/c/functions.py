"""Statements as C. Each top-level nest and each loop that threads share is a function of its own.

Such a function takes its arrays as `restrict` pointers, which an OpenMP region would hide from the compiler.
One that can fail returns a message, or a null pointer.
"""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import groupby

from hotloop.codegen.c import blas
from hotloop.codegen.c.atomics import atomic_update
from hotloop.codegen.c.expressions import Expressions
from hotloop.codegen.c.frames import INDENT, Frame, Function
from hotloop.codegen.c.helpers import MEMORY
from hotloop.codegen.c.placement import Placement
from hotloop.codegen.c.style import PLAIN
from hotloop.codegen.c.text import quoted, string
from hotloop.codegen.c.workload import operations
from hotloop.codegen.constants import TYPES, literal
from hotloop.codegen.gcc_workarounds import avoided, hinders_simd, may_gather
from hotloop.codegen.vector_math import called
from hotloop.support.cache import key
from hotloop.support.errors import NO_MEMORY
from hotloop.tree.affine import constant, sub
from hotloop.tree.blocks import element_at, span
from hotloop.tree.dtypes import scalar_type
from hotloop.tree.expr import ZERO, loads, mentioned
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Node, Operand, Tree, While
from hotloop.tree.routines import Abort, Vectors
from hotloop.tree.types import read_as
from hotloop.tree.walk import first_line, loops, needs, storage, transform, walk, written


class Writer:
    """`naming` gives the functions readable names, and the statements their source lines.

    Without it a function is named by a hash of its code, so that candidates can share it.
    """

    def __init__(self, tree: Tree, frame: Frame, overlapping: bool, naming: Callable[[], str] | None) -> None:
        self.tree, self.code, self.placement = tree, Expressions(tree), Placement(tree)
        self._overlapping, self._naming = overlapping, naming
        self.spare: Callable[[], str] = lambda: "0"
        """Where the outermost function keeps a block between calls."""
        self.style = PLAIN
        self._homes: dict[str, str] = {}
        self._finished: list[str] = []
        self._outermost = frame
        self._enter(frame)

    def _enter(self, frame: Frame) -> None:
        self.frame, self.code.pointers, self.code.helpers = frame, frame.pointers, frame.helpers

    def line(self, text: str) -> None:
        self.frame.lines.append(INDENT * self.frame.depth + text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{".lstrip())
        outer, self.frame.visible = self.frame.visible, set(self.frame.visible)
        self.frame.depth += 1
        yield
        self.frame.depth -= 1
        self.frame.visible = outer
        self.line("}")

    def fail(self, condition: str, message: str) -> None:
        self.frame.fails = True
        self.line(f"if ({condition}) " * bool(condition) + self.frame.leave.format(message))

    def ctype(self, name: str) -> str:
        array = self.tree.arrays.get(name)
        return TYPES[array.dtype if array else read_as(self.tree.symbols.get(name, "int64"))]

    def declare(self, name: str, checked: bool = True) -> None:
        ctype, own, array = self.ctype(name), self.code.names[name], self.tree.arrays.get(name)
        self.frame.visible.add(name)
        where = self.placement.storage(name)
        if array is None or where == "variable":
            value = (
                literal(array.value[()].astype(scalar_type(array.dtype)))
                if array and array.role == "constant"
                else "0"
            )
            self.line(f"{ctype} {own} = {value};")
        elif where == "table":
            values = ", ".join(literal(value) for value in array.value.astype(scalar_type(array.dtype)).flat)
            self.line(f"static const {ctype} {own}[] = {{{values or 0}}};")
        elif where == "stack":
            self.line(f"_Alignas(64) {ctype} {own}[{max(constant(span(array)) or 0, 1)}];")
        else:
            self.frame.helpers["hl_take"] = MEMORY
            home = self._home(name) if self.frame is self._outermost else "0"
            size = f"{self.code.index(span(array)).text}, sizeof({ctype})"
            self.line(f"HOTLOOP_TEMPORARY {ctype} *{own} = hl_take({home}, {size});")
            if checked:
                self.fail(f"!{own}", string(NO_MEMORY))

    def finish(self, names: Collection[str]) -> None:
        """No later statement uses these, so later temporaries may take their memory."""
        self._finished += [name for name in names if name in self._homes]

    def _home(self, name: str) -> str:
        if self.frame.depth > 1:
            return self.spare()
        if not self._finished:
            return self._homes.setdefault(name, self.spare())
        size = span(self.tree.arrays[name])
        old = max(self._finished, key=lambda each: span(self.tree.arrays[each]) == size)
        self._finished.remove(old)
        self.line(f"hl_give_back({self.code.names[old]}), {self.code.names[old]} = 0;")
        return self._homes.setdefault(name, self._homes[old])

    def body(self, body: Body, pending: Collection[str]) -> None:
        for node, (before, inside) in zip(
            body, self.placement.place([(n,) for n in body], pending), strict=True
        ):
            for name in before:
                self.declare(name)
            own, timed = getattr(node, "var", None) or getattr(node, "label", None), self.style.timed or ()
            if own in timed:
                self.line("hl_start();")
            self._node(node, inside)
            if own in timed:
                self.line(f"hl_stop({timed.index(own)});")

    def _node(self, node: Node, pending: set[str]) -> None:
        code = self.code
        if (
            self._naming
            and isinstance(node, Assign | Let | Call)
            and node.line not in (None, self.frame.source)
        ):
            self.frame.source = node.line
            self.line(quoted(node.line))
        match node:
            case Assign(atomic=True) if self.frame.is_threaded:
                for line in atomic_update(node, self.tree.arrays[node.target.array].dtype, code):
                    self.line(line)
            case Assign():
                self.line(f"{code.place(node.target).text} = {code.text(node.value)};")
            case Let():
                self.line(f"{code.variable(node.name).text} = {code.text(node.value)};")
            case Loop(parallel=True) if not self.frame.is_threaded and not self._overlapping:
                self.outline((node,), pending, threaded=True)
            case Loop() if self._keeps_threads(node):
                self._one_region(node, pending)
            case Loop():
                with self._loop(node):
                    self.body(node.body, pending)
            case While():
                with self.block(f"while ({code.text(node.condition)})"):
                    self.body(node.body, pending)
            case If():
                with self.block(f"if ({code.text(node.condition)})"):
                    self.body(node.body, pending)
                if node.orelse:
                    self.frame.lines.pop()
                    with self.block("} else"):
                        self.body(node.orelse, pending)
            case Call(routine=Abort(message)):
                self._abort(message, [code.element(operand.element).text for operand in node.operands])
            case Call(routine=Vectors() as routine):
                self._vectors(node, routine)
            case Call():
                self.line(blas.product(node, code))

    def _keeps_threads(self, loop: Loop) -> bool:
        """Whether one parallel region around it takes fewer barriers than one for each loop in it."""
        if self.frame.is_threaded or self._overlapping or self.style.least_threaded_work or self.style.timed:
            return False
        # Each thread reads the bounds for itself.
        if (mentioned(loop.start) | mentioned(loop.stop)) & written(loop.body) or loads(loop.start):
            return False
        shared = [node for node in loop.body if _is_shared(node)]
        serial = [tuple(nodes) for is_shared, nodes in groupby(loop.body, _is_shared) if not is_shared]
        nodes = [node for node, _ in walk(loop.body)]
        may_fail = any(isinstance(node, Call) and node.kind != "Vectors" for node in nodes) or any(
            self.placement.storage(name) in ("heap", "resized")
            for name in needs(self.tree, loop.body) - self.frame.visible
        )
        return len(serial) < len(shared) == sum(map(_is_shared, nodes)) and not may_fail

    def _one_region(self, loop: Loop, pending: set[str]) -> None:
        parts = [
            part
            for is_shared, nodes in groupby(loop.body, _is_shared)
            for part in ([(node,) for node in nodes] if is_shared else [tuple(nodes)])
        ]
        places = self.placement.place(parts, pending)
        with self.block(""):
            for name in (name for before, _ in places for name in before):
                self.declare(name)
            self.line("#pragma omp parallel")
            with self._loop(loop):
                for part, (_, inside) in zip(parts, places, strict=True):
                    if _is_shared(part[0]):
                        self.outline(part, inside, threaded=True, is_started=True)
                        self.line("#pragma omp barrier")
                    else:
                        self.line("#pragma omp single")
                        with self.block(""):
                            self.outline(part, inside, threaded=False)

    def _vectors(self, call: Call, routine: Vectors) -> None:
        def spelled(operand: Operand) -> str:
            first = element_at(operand.element, [ZERO] * len(operand.shape))
            return f"(&{self.code.element(first).text})" if operand.shape else self.code.element(first).at(9)

        self.frame.helpers |= dict(routine.definitions)
        operands = {operand.connector: spelled(operand) for operand in call.operands}
        with self.block(""):
            for line in routine.lines:
                self.line(re.sub(r"\b__v\d+", lambda name: operands[name[0]], line))

    def _abort(self, message: str, values: list[str]) -> None:
        text = string(message)
        if values:
            self.line("static _Thread_local char hl_message[256];")
            self.line(
                f'__builtin_snprintf(hl_message, 256, "%s{" %.17g" * len(values)}", '
                f"{text}, {', '.join(values)});"
            )
        self.fail("", "hl_message" if values else text)

    @contextmanager
    def _loop(self, loop: Loop) -> Iterator[None]:
        start, stop = self.code.index(loop.start).text, self.code.index(loop.stop).at(5)
        var = self.code.names.enter(loop.var)
        is_short = constant(sub(loop.stop, loop.start)) is not None and not loops(loop.body)
        if (
            is_short
            and self.tree.vector_math
            and called(loop.body)
            and not (loop.parallel and self.frame.is_threaded)
        ):
            self.line("#pragma GCC unroll 1")  # Once it is unrolled, GCC calls no SIMD function.
        step = {1: f"++{var}", -1: f"--{var}"}.get(loop.step, f"{var} += {loop.step}")
        with self.block(
            f"for (int64_t {var} = {start}; {var} {'<' if loop.step > 0 else '>'} {stop}; {step})"
            + f" /* loop {loop.var} */" * (self.style.timed is not None)
        ):
            self.frame.visible.add(loop.var)
            yield
        self.code.names.leave(loop.var)

    def _shared(self, loop: Loop, pending: set[str]) -> None:
        own = sorted(name for name in pending if self.placement.storage(name) == "heap")
        for name in own:
            self.declare(name, checked=False)
        frame, start = self.frame, len(self.frame.lines)
        # No thread may leave the loop, so one that fails goes on to its next iteration.
        frame.leave = "{{ hl_error = {}; goto hl_next; }}"
        self.line(f"#pragma omp for schedule({f'dynamic, {loop.chunk}' if loop.chunk else 'static'}) nowait")
        with self._loop(loop):
            first = len(frame.lines)
            for name in own:
                self.fail(f"!{self.code.names[name]}", string(NO_MEMORY))
            self.body(loop.body, pending.difference(own))
            if frame.fails:
                margin = INDENT * frame.depth
                frame.lines[first:] = [
                    f"{margin}{{",
                    *(INDENT + line for line in frame.lines[first:]),
                    f"{margin}}}",
                ]
                self.line("hl_next:;")
        if frame.fails:
            frame.lines.insert(start, f"{INDENT}const char *hl_error = 0;")

    def outline(self, body: Body, pending: set[str], threaded: bool, is_started: bool = False) -> Function:
        """Writes `body` as a function, and a call of it. If it `is_started`, the threads are running."""
        tree, names, outer = self.tree, self.code.names, self.frame
        given = sorted(
            needs(tree, body) & outer.visible, key=lambda n: (self.placement.storage(n) == "variable", n)
        )
        changed = {storage(tree, name) for name in written(body)}
        variables = [name for name in given if self.placement.storage(name) == "variable"]
        results = [name for name in variables if name in changed]
        qualifier = "" if self._overlapping else "restrict "
        parameters, arguments = [], []
        for name in given:
            ctype, own = self.ctype(name), names[name]
            if name in results:
                parameters.append(f"{ctype} *restrict {own if threaded else f'hl_{own}_'}")
                arguments.append(f"&{own}")
            else:
                pointer = f"{'const ' * (name not in changed)}{ctype} *{qualifier}"
                parameters.append(f"{ctype} {own}" if name in variables else pointer + own)
                arguments.append(own)
        self._enter(frame := Frame(set(given), set(results) if threaded else set(), threaded))
        if threaded and isinstance(loop := body[0], Loop):
            self._shared(loop, pending)
        else:
            # A copy can stay in a register.
            for name in results:
                self.line(f"{self.ctype(name)} {names[name]} = *hl_{names[name]}_;")
            self.body(body, pending)
            for name in results:
                self.line(f"*hl_{names[name]}_ = {names[name]};")
        if frame.fails:
            self.line(f"return {'hl_error' if threaded else 0};")
        self._enter(outer)
        function = self._function(frame, body, parameters)
        outer.callees.append(function)
        call = partial(self._call, f"{function.name}({', '.join(arguments)})", function.fails)
        if self._naming and (line := first_line(body)) and outer is self._outermost:
            self.line(quoted(line))
        if not (threaded and self.style.least_threaded_work):
            call(threaded and not is_started)
            return function
        work = self.code.text(operations(body[0], outer.visible))
        with self.block(f"if ({work} < {self.style.least_threaded_work})"):
            call(False)
        self.frame.lines.pop()
        with self.block("} else"):
            call(True)
        return function

    def _function(self, frame: Frame, body: Body, parameters: list[str]) -> Function:
        own = (
            body
            if frame.is_threaded
            else transform(body, lambda n: () if isinstance(n, Loop) and n.parallel else (n,))
        )
        at_risk = body if self._overlapping else own
        unwanted = avoided(at_risk, self.tree) + hinders_simd(self.tree, own)
        passes = ", ".join(f'"no-{name}"' for name in unwanted)
        attributes = f"HOTLOOP_WITHOUT({passes}) " * bool(passes) + "__attribute__((noinline))"
        attributes = "HOTLOOP_NO_GATHER " * may_gather(at_risk) + attributes
        head, text = f"{attributes}\n{'const char *' if frame.fails else 'void '}", "\n".join(frame.lines)
        name = self._naming() if self._naming else f"hl_nest_{key(head, parameters, text)}"
        signature = f"{head}{name}({', '.join(parameters) or 'void'})"
        return Function(name, signature, text, frame.helpers, tuple(frame.callees), frame.fails)

    def _call(self, call: str, fails: bool, threaded: bool) -> None:
        if not fails:
            if threaded:
                self.line("#pragma omp parallel")
            self.line(f"{call};")
            return
        with self.block(""):
            self.line(f"const char *hl_error = {'0' if threaded else call};")
            if threaded:
                self.line("#pragma omp parallel")
                with self.block(""):
                    self.line(f"const char *hl_own = {call};")
                    self.line("if (hl_own) __atomic_store_n(&hl_error, hl_own, __ATOMIC_RELAXED);")
            self.fail("hl_error", "hl_error")


def _is_shared(node: Node) -> bool:
    return isinstance(node, Loop) and node.parallel
