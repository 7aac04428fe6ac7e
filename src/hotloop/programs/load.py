"""Loading a program from any of the forms in which users have one."""

import copy
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dace import SDFG
from dace.frontend.python.parser import DaceProgram

from hotloop.programs import frontend
from hotloop.programs.given import GivenInputs
from hotloop.programs.invented import invent_inputs
from hotloop.programs.mending import mended
from hotloop.programs.npzfile import read_npz
from hotloop.programs.program import Program
from hotloop.programs.sdfgfile import read_sdfg, validate
from hotloop.programs.signature import Signature
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

_FORMS = "Name a program as FILE.py:FUNCTION, FILE.sdfg, FILE.sdfgz or FILE.mlir."


def load_program(
    spec: str | Path | SDFG | DaceProgram,
    symbols: Mapping[str, Any] | None = None,
    inputs: str | Path | Mapping[str, Any] | None = None,
    *,
    in_dataset: bool = False,
) -> Program:
    """`symbols` may also set scalar arguments. Without `inputs`, values are made up from the seed.

    `in_dataset`, one mapping of symbols serves a whole folder of files, and arguments never overlap.
    """
    symbols = {str(name): value for name, value in (symbols or {}).items()}
    given = read_npz(Path(inputs).expanduser()) if isinstance(inputs, str | Path) else inputs
    if isinstance(spec, SDFG):
        return bind(spec.name, mended(copy.deepcopy(spec)), spec.name, symbols, given)
    if isinstance(spec, DaceProgram):
        return bind_function(spec, spec.f.__name__, symbols, given)
    if not isinstance(spec, str | Path):
        name = getattr(spec, "__name__", type(spec).__name__)
        raise HotloopError(f"`{name}` is neither an SDFG nor a @dace.program. Decorate the function with it.")

    named = re.fullmatch(r"(.+\.(?:py|mlir)):([^/]*)", str(spec), re.IGNORECASE | re.DOTALL)
    path, function = Path(named[1] if named else spec).expanduser(), (named and named[2]) or None
    stem = Path(path.name.removesuffix(".gz"))
    match stem.suffix.lower():
        case ".py":
            return bind_function(frontend.find_program(path, function), str(spec), symbols, given)
        case ".sdfg" | ".sdfgz":
            sdfg = read_sdfg(path)
        case ".mlir":
            from hotloop.importers.mlir.convert import mlir_to_sdfg  # Loads MLIR's bindings.

            sdfg = mlir_to_sdfg(read_text(path), str(path), function, apart=in_dataset)
        case _:
            cause = (
                "a folder" if path.is_dir() else "unknown kind of file" if path.exists() else "no such file"
            )
            raise HotloopError(f"{spec}: {cause}. {_FORMS}")
    if in_dataset:
        validate(sdfg, str(spec))
        symbols = {name: symbols[name] for name in Signature(sdfg, str(spec)).settable if name in symbols}
    return bind(function or stem.stem, sdfg, str(spec), symbols, given)


def bind_function(
    function: DaceProgram, origin: str, symbols: Mapping[str, Any], inputs: Mapping[str, Any] | None
) -> Program:
    sdfg = frontend.parse(function, origin, {**(inputs or {}), **symbols})

    def at_run_time(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in function.constant_args}

    fixed = at_run_time(symbols) | frontend.captured_arrays(function)
    program = bind(function.f.__name__, sdfg, origin, fixed, None if inputs is None else at_run_time(inputs))
    call = frontend.python_call(function, origin, {**(inputs or {}), **symbols})
    source = frontend.source_of(function)
    return replace(program, source=source, python=call, notes=(*program.notes, *frontend.notes(call, source)))


def bind(
    name: str, sdfg: SDFG, origin: str, fixed: Mapping[str, Any], inputs: Mapping[str, Any] | None
) -> Program:
    """Joins an SDFG with values. `inputs` must cover whatever `fixed` leaves open; None has it made up."""
    validate(sdfg, origin)
    signature = Signature(sdfg, origin)
    values = {**(inputs or {}), **fixed}
    _check_names(signature, fixed, inputs)
    symbols = signature.solve(values)
    layouts = signature.layouts(symbols)
    fitted = {
        name: signature.fit(name, values[name], layout, symbols)
        for name, layout in layouts.items()
        if name in values
    }
    if len(fitted) == len(layouts):
        return Program(name, sdfg, symbols, GivenInputs(fitted, layouts))
    invented = invent_inputs(sdfg, origin, symbols, layouts, fitted)
    return Program(name, sdfg, symbols, invented, notes=invented.notes)


def _check_names(signature: Signature, fixed: Mapping[str, Any], inputs: Mapping[str, Any] | None) -> None:
    known = [*signature.symbols, *signature.arguments]
    if unknown := [name for name in fixed if name not in known]:
        choices = signature.settable
        remedy = f"--symbols takes: {', '.join(choices)}" if choices else "It has none: leave out --symbols"
        raise HotloopError(f"{signature.origin}: the program has no symbol {', '.join(unknown)}. {remedy}.")
    if inputs is None:
        return
    wanted = [name for name in signature.arguments if name not in fixed]
    faults = []
    if missing := [name for name in wanted if name not in inputs]:
        faults.append(f"lack {', '.join(missing)}")
    if extra := [str(name) for name in inputs if name not in known]:
        faults.append(f"hold {', '.join(extra)}, which the program does not take")
    if faults:
        raise HotloopError(
            f"{signature.origin}: the inputs {' and '.join(faults)}. Give each argument by name, as in "
            f"`np.savez(path, {', '.join(f'{name}=...' for name in wanted)})`."
        )
