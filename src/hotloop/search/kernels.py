"""A candidate as `kernel.c`, built as `hotloop.load` builds it."""

from dataclasses import dataclass, replace

from hotloop.codegen.c import obstacle
from hotloop.codegen.c.kernel import kernel_parameters, write_kernel
from hotloop.codegen.c.style import Style
from hotloop.codegen.sdfg.overlap import pairs_at_risk
from hotloop.importers.sdfg import lift
from hotloop.measure.binary import Binary
from hotloop.measure.c_source import arguments_of, timed_entry
from hotloop.measure.source import Source
from hotloop.runtime.interface import KernelCode
from hotloop.runtime.kernel import build_kernel
from hotloop.schedule.space import Candidate
from hotloop.support.cache import key
from hotloop.support.compiler import Rejected
from hotloop.support.results import Failure
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.nodes import Tree


@dataclass(frozen=True)
class BuiltKernel:
    code: KernelCode
    binary: Binary

    @property
    def files(self) -> dict[str, str]:
        return {"kernel.c": self.code.source, "kernel.h": self.code.header}


def kernel_of(candidate: Candidate, seconds: float) -> BuiltKernel | Failure:
    tree, given = candidate.tree, candidate.original
    if reason := obstacle(tree):
        return Failure("codegen_error", reason)
    original = lift(given.copy()) if pairs_at_risk(given.sdfg) else None
    return built_kernel(tree, original, list(map(str, candidate.schedule.steps)), seconds)


def built_kernel(
    tree: Tree, original: Tree | None, steps: list[str], seconds: float, widest: bool = False
) -> BuiltKernel | Failure:
    """`original` runs where arguments overlap."""
    try:
        code = write_kernel(tree, original, steps, Style(widest))
    except UnsupportedError as error:
        return Failure("codegen_error", str(error))
    symbols = {**(original.symbols if original else {}), **tree.symbols}
    arguments = arguments_of(replace(tree, symbols=symbols), kernel_parameters(tree, original))
    code.entry += timed_entry(name := key(code.source))
    try:
        path = build_kernel(code, seconds)
    except Rejected as error:
        return error.args[0]
    return BuiltKernel(code, Binary(Source(name, "", "", False, arguments, ()), str(path)))
