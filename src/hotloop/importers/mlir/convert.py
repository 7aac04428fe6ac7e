"""The converter's entry points."""

from dataclasses import replace
from typing import TYPE_CHECKING

from iree.compiler import ir

from hotloop.codegen.gcc_workarounds import PRAGMA
from hotloop.importers.mlir.isolation import ChildDiedError, isolated
from hotloop.importers.mlir.parsing import Document
from hotloop.importers.mlir.program import translate
from hotloop.support.errors import HotloopError
from hotloop.tree.affine import constant, sub
from hotloop.tree.nodes import If, Loop, Tree
from hotloop.tree.walk import accesses, walk

if TYPE_CHECKING:
    from dace import SDFG

TIMEOUT_S = 120
_UNROLLED_TRIPS = 17


def mlir_to_sdfg(text: str, origin: str, function: str | None = None, *, apart: bool = False) -> "SDFG":
    """The SDFG of one function. `origin` names the text in messages. `apart` says that no arguments overlap.

    Arguments are `arg0`, `arg1`, ..., and results `__return` or `__return_0`, `__return_1`, ...
    """
    from hotloop.codegen.sdfg import emit  # Loads DaCe, which a caller with a bad file need not wait for.

    tree = mlir_to_tree(text, origin, function, apart)
    return emit(replace(tree, prelude=PRAGMA) if _trips_gcc(tree) else tree, scheduled=False)


def as_loops(text: str, origin: str) -> str:
    """The text from which the SDFG is made."""
    with ir.Context(), ir.Location.unknown():
        return str(Document(text, origin).load(None)[0])


def _trips_gcc(tree: Tree) -> bool:
    """Whether a branch touches an array in a loop that GCC unrolls before it vectorises the loop around."""
    for node, around in walk(tree.body):
        loops = [outer for outer in around if isinstance(outer, Loop)]
        if len(loops) > 1 and isinstance(around[-1], If) and any(load.index for load, _ in accesses(node)):
            length = constant(sub(loops[-1].stop, loops[-1].start))
            if length is not None and length / loops[-1].step <= _UNROLLED_TRIPS:
                return True
    return False


def mlir_to_tree(text: str, origin: str, function: str | None = None, apart: bool = False) -> Tree:
    document = Document(text, origin)
    document.check_limits()

    def convert() -> Tree:
        with ir.Context() as context, ir.Location.unknown():
            context.enable_multithreading(False)
            try:
                return translate(document, *document.load(function), apart)
            except RecursionError:
                raise HotloopError(f"{origin}: an expression is nested too deeply. Split it up.") from None

    # MLIR's parser and passes end the process on a stack overflow or a failed assertion.
    try:
        return isolated(convert, TIMEOUT_S)
    except ChildDiedError as error:
        raise HotloopError(
            f"{origin}: MLIR gave up on this file ({error}). Check it with mlir-opt, and shorten very long "
            "or deeply nested expressions."
        ) from None
