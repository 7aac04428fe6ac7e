"""Which variables a statement reads and binds, and which are read again after it."""

import ast
from collections.abc import Iterator, Sequence

COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
Names = frozenset[str]


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Without the insides of nested functions."""
    yield node
    for child in () if isinstance(node, DEFINITIONS) else ast.iter_child_nodes(node):
        yield from own_nodes(child)


def bound(*nodes: ast.AST) -> Names:
    found: set[str] = set()
    every = [each for node in nodes for each in own_nodes(node)]
    private = {id(n) for each in every if isinstance(each, ast.comprehension) for n in ast.walk(each.target)}
    for each in every:
        match each:
            case ast.Name(name, ast.Store() | ast.Del()) if id(each) not in private:
                found.add(name)
            case ast.alias(name, other):
                found.add(other or name.partition(".")[0])
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                found.add(name)
            case (
                ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
            ):
                found.add(name)
            case ast.MatchMapping(rest=str(name)):
                found.add(name)
    return frozenset(found)


def parameters(arguments: ast.arguments) -> list[str]:
    every = (
        *arguments.posonlyargs,
        *arguments.args,
        arguments.vararg,
        *arguments.kwonlyargs,
        arguments.kwarg,
    )
    return [each.arg for each in every if each]


def read(*nodes: ast.AST | None) -> Names:
    found: set[str] = set()
    for node in filter(None, nodes):
        inner = read(*ast.iter_child_nodes(node))
        match node:
            case ast.Name(name, ast.Load() | ast.Del()) | ast.AugAssign(target=ast.Name(name)):
                inner |= {name}
            case ast.Nonlocal(names):
                inner |= set(names)
            case ast.FunctionDef(args=arguments) | ast.Lambda(args=arguments):
                inner = inner - set(parameters(arguments)) | read(arguments)
            case _ if isinstance(node, COMPREHENSIONS):
                targets = bound(*(each.target for each in node.generators))
                inner = inner - targets | read(node.generators[0].iter)
        found |= inner
    return frozenset(found)


def captured(body: Sequence[ast.stmt]) -> Names:
    """What nested functions read, at a time that cannot be told."""
    return read(*(each for node in body for each in own_nodes(node) if isinstance(each, DEFINITIONS)))


def stops(loop: ast.For) -> ast.expr | None:
    """What `jumps` has put in the place of `break`: a test that ends the loop."""
    return getattr(loop, "until", None)


class Liveness:
    """The variables that may be read before they are bound again, before and after each statement."""

    def __init__(self, body: Sequence[ast.stmt], at_end: Names = frozenset()) -> None:
        self.before: dict[ast.stmt, Names] = {}
        self.after: dict[ast.stmt, Names] = {}
        self.at_head: dict[ast.stmt, Names] = {}
        """For a loop: when an iteration has ended and another may start."""
        self._always = captured(body)
        self._block(body, at_end | self._always, frozenset())

    def _block(self, body: Sequence[ast.stmt], live: Names, at_jump: Names) -> Names:
        for node in reversed(body):
            self.after[node] = live
            self.before[node] = live = self._statement(node, live, at_jump) | self._always
        return live

    def _statement(self, node: ast.stmt, live: Names, at_jump: Names) -> Names:
        match node:
            case ast.If(test, body, orelse):
                return read(test) | self._block(body, live, at_jump) | self._block(orelse, live, at_jump)
            case ast.For() | ast.While():
                target, items = getattr(node, "target", None), getattr(node, "iter", None)
                ending = stops(node) if isinstance(node, ast.For) else node.test
                ends = self._block(node.orelse, live, at_jump) | live | read(ending)
                again = self._block(node.body, ends, ends) - bound(*filter(None, [target])) | read(target)
                self._block(node.body, ends | again, ends | again)
                self.at_head[node] = again
                return ends | again | read(items)
            case ast.Assign(targets) if not any(isinstance(each, ast.NamedExpr) for each in ast.walk(node)):
                return live - bound(*targets) | read(node)
            case ast.AnnAssign(value=ast.expr()):
                return live - bound(node.target) | read(node.value, node.target)
        jumps = any(isinstance(each, ast.Break | ast.Continue) for each in own_nodes(node))
        return live | read(node) | (at_jump if jumps else frozenset())
