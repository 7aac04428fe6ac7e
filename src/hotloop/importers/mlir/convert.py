"""The converter's entry points."""

from typing import TYPE_CHECKING

from iree.compiler import ir

from hotloop.importers.mlir.isolation import ChildDiedError, isolated
from hotloop.importers.mlir.parsing import Document
from hotloop.importers.mlir.program import translate
from hotloop.support.errors import HotloopError
from hotloop.tree.nodes import Tree

if TYPE_CHECKING:
    from dace import SDFG

TIMEOUT_S = 120


def mlir_to_sdfg(text: str, origin: str, function: str | None = None, *, apart: bool = False) -> "SDFG":
    """The SDFG of one function. `origin` names the text in messages. `apart` says that no arguments overlap.

    Arguments are `arg0`, `arg1`, ..., and results `__return` or `__return_0`, `__return_1`, ...
    """
    from hotloop.codegen.sdfg import emit  # Loads DaCe, which a caller with a bad file need not wait for.

    return emit(mlir_to_tree(text, origin, function, apart), scheduled=False)


def as_loops(text: str, origin: str) -> str:
    """The text from which the SDFG is made."""
    with ir.Context(), ir.Location.unknown():
        return str(Document(text, origin).load(None)[0])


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
