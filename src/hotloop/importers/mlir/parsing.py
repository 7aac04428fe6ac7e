"""From text to one verified function on memrefs, and messages that point back into the text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from iree.compiler import ir

from hotloop.importers.mlir.lowering import LOWERED_DIALECTS, lower, update_carried_tensors_in_place
from hotloop.support.errors import HotloopError

MAX_CHARACTERS = 64 * 2**20
MAX_BRACKETS = 100
MAX_OPS = 50_000

_DIRECT_DIALECTS = ("func", "scf", "affine", "memref", "arith", "math", "cf", "ub", "llvm")
_BRACKETS = re.compile(r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?|//[^\n]*|([\[({])|([\])}])')
SUPPORTED = "docs/mlir.md lists what is supported."


def operations(op: Any) -> Iterator[Any]:
    """Every op inside `op`."""
    for region in op.regions:
        for block in region.blocks:
            for inner in block.operations:
                yield inner.operation
                yield from operations(inner.operation)


def functions(module: Any) -> dict[str, Any]:
    """The functions that have a body."""
    found = (op.operation for op in module.regions[0].blocks[0].operations)
    return {
        op.attributes["sym_name"].value: op
        for op in found
        if op.name == "func.func" and len(op.regions[0].blocks)
    }


def _callees(function: Any) -> list[str]:
    return [op.attributes["callee"].value for op in operations(function) if op.name == "func.call"]


@dataclass(frozen=True)
class Document:
    text: str
    origin: str

    def check_limits(self, characters: int = MAX_CHARACTERS) -> None:
        if len(self.text) > characters:
            raise HotloopError(
                f"{self.origin}: larger than the limit of {characters >> 20} MiB for MLIR. "
                "Pass large constants as arguments."
            )
        if self.text.startswith("ML\xefR") or "\0" in self.text:
            raise HotloopError(f"{self.origin}: not MLIR text. Print bytecode as text with mlir-opt.")
        depth = 0
        for match in _BRACKETS.finditer(self.text):
            depth += bool(match[1]) - bool(match[2])
            if depth > MAX_BRACKETS:
                line = self.text.count("\n", 0, match.start()) + 1
                raise HotloopError(
                    f"{self.origin}:{line}: brackets are nested more than {MAX_BRACKETS} deep. Flatten them."
                )

    def where(self, location: Any, name: str | None = None) -> str:
        """`origin:line`. An op with a `loc(...)` of its own has lost its line, so its name is looked up."""
        if match := re.search(r'"-":(\d+):', str(location)):
            return f"{self.origin}:{match[1]}"
        if name and (match := re.search(rf"^(?:(?!//).)*?\b{re.escape(name)}\b", self.text, re.MULTILINE)):
            return f"{self.origin}:{self.text.count(chr(10), 0, match.start()) + 1}"
        return self.origin

    def unsupported(self, op: Any, detail: str = "") -> HotloopError:
        cause = f"{op.name}: {detail}" if detail else f"unsupported op {op.name}"
        return HotloopError(f"{self.where(op.location, op.name)}: {cause}. {SUPPORTED}")

    def load(self, name: str | None) -> tuple[Any, Any]:
        """The module, lowered to loops where need be, and the function to convert."""
        module, function = self._convertible(name)
        try:
            lower(module, function)
        except ir.MLIRError:
            module, function = self._convertible(name)
            update_carried_tensors_in_place(list(operations(module)))
            try:
                lower(module, function)
            except ir.MLIRError as error:
                raise self.diagnosed(error, "cannot lower to loops", SUPPORTED) from None
        return module, function

    def parse(self, name: str | None) -> tuple[Any, Any]:
        """The chosen function, in a module without the functions that it does not call."""
        try:
            module = ir.Module.parse(self.text.removeprefix("\ufeff")).operation
        except ir.MLIRError as error:
            remedy = "Correct it, or save the file again if it is cut off."
            raise self.diagnosed(error, "invalid MLIR", remedy) from None
        # Some exporters wrap their module in another one.
        while len(inner := module.regions[0].blocks[0].operations) == 1 and (
            inner[0].operation.name == "builtin.module"
        ):
            module = inner[0].operation.clone(ip=False).operation
        defined = functions(module)
        name = self._choose(defined, name)
        reached = [name]
        for caller in reached:
            reached += [
                n for n in dict.fromkeys(_callees(defined[caller])) if n in defined and n not in reached
            ]
        for other in [op for key, op in defined.items() if key not in reached]:
            other.erase()
        return module, defined[name]

    def _convertible(self, name: str | None) -> tuple[Any, Any]:
        module, function = self.parse(name)
        for count, op in enumerate(op for each in functions(module).values() for op in operations(each)):
            if count >= MAX_OPS:
                raise self.too_many_ops()
            if op.name.partition(".")[0] not in (*_DIRECT_DIALECTS, *LOWERED_DIALECTS):
                raise self.unsupported(op)
        return module, function

    def too_many_ops(self) -> HotloopError:
        return HotloopError(
            f"{self.origin}: more than the limit of {MAX_OPS:,} ops. Convert a smaller function."
        )

    def _choose(self, defined: dict[str, Any], name: str | None) -> str:
        if not defined:
            cause = "no func.func with a body" if self.text.strip() else "the file is empty"
            raise HotloopError(f"{self.origin}: {cause}. Give a file that defines a function.")
        listed = ", ".join(list(defined)[:20])
        if name is not None:
            if name.removeprefix("@") not in defined:
                raise HotloopError(f"{self.origin}: no function {name}. Choose one of: {listed}.")
            return name.removeprefix("@")
        called = {callee for function in defined.values() for callee in _callees(function)}
        roots = [key for key in defined if key not in called]
        public = [key for key in roots if "sym_visibility" not in defined[key].attributes]
        for candidates in (list(defined), roots, public):
            if len(candidates) == 1:
                return candidates[0]
        if "main" in defined:
            return "main"
        raise HotloopError(f"{self.origin}: several functions ({listed}). Name one, as FILE.mlir:FUNCTION.")

    def diagnosed(self, error: Any, cause: str, remedy: str) -> HotloopError:
        first = next(iter(error.error_diagnostics), None)
        where = self.where(first.location) if first else self.origin
        message = " ".join((first.message if first else str(error)).split())[:300].rstrip(".")
        return HotloopError(f"{where}: {cause}: {message}. {remedy}")
