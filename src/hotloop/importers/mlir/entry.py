"""Whole modules as the compile lane passes them on: one public function, called `main`."""

from iree.compiler import ir

from hotloop.importers.mlir.parsing import Document


def as_main(text: str, origin: str, function: str | None, limit: int) -> tuple[str, list[str]]:
    """The module as MLIR prints it, so that it parses back to itself, and the types of the arguments."""
    document = Document(text, origin)
    document.check_limits(limit)
    with ir.Context(), ir.Location.unknown():
        module, chosen = document.parse(function)
        if "main" in (table := ir.SymbolTable(module)) and table["main"].operation != chosen:
            ir.SymbolTable.replace_all_symbol_uses("main", "main.inner", module)
            ir.SymbolTable.set_symbol_name(table["main"], "main.inner")
        ir.SymbolTable.set_symbol_name(chosen, "main")
        if "sym_visibility" in chosen.attributes:
            del chosen.attributes["sym_visibility"]
        types = [str(argument.type) for argument in chosen.regions[0].blocks[0].arguments]
        return str(module).rstrip("\n") + "\n", types


def result_types(text: str) -> list[str]:
    with ir.Context():
        module = ir.Module.parse(text)
        main = ir.SymbolTable(module.operation)["main"]
        return [str(kind) for kind in main.attributes["function_type"].value.results]
