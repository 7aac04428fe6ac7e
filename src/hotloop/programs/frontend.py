"""From a `@dace.program` to its SDFG."""

import ast
import inspect
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout, suppress
from numbers import Number
from pathlib import Path
from typing import Any

import dace
import numpy as np
from dace.frontend.python.parser import DaceProgram

from hotloop.programs.mending import mended
from hotloop.programs.program import PythonCall
from hotloop.programs.pyfile import describe, function_source, import_file
from hotloop.programs.sdfgfile import elsewhere
from hotloop.support.errors import HotloopError


def find_program(path: Path, function: str | None) -> DaceProgram:
    """The named `@dace.program` of a file; its only one if none is named."""
    # A file that calls its program on import would leave .dacecache behind.
    with (
        tempfile.TemporaryDirectory() as builds,
        dace.config.set_temporary("default_build_folder", value=builds),
    ):
        module = import_file(path)
    programs = {name: value for name, value in vars(module).items() if isinstance(value, DaceProgram)}
    if function in programs:
        return programs[function]
    if function is None and len(programs) == 1:
        return next(iter(programs.values()))
    plain = {
        name: own
        for name, value in vars(module).items()
        if inspect.isfunction(own := getattr(value, "py_func", value))
    }
    if function in plain and (home := plain[function].__code__.co_filename) != module.__file__:
        raise HotloopError(f"{path}: `{function}` is a plain Python function from {home}. Name that file.")
    if function in plain:
        raise HotloopError(
            f"{path}: `{function}` is a plain Python function, which has no SDFG. Decorate it with "
            "@dace.program and annotate its arguments, as in `x: dace.float64[N]`."
        )
    cause = f"there is no function `{function}`" if function else "no function is named"
    names = list(programs) or [name for name in plain if plain[name].__code__.co_filename == module.__file__]
    if not names:
        raise HotloopError(f"{path}: {cause}, and the file has no @dace.program or other function.")
    raise HotloopError(f"{path}: {cause}. Write {path.name}:NAME with one of: {', '.join(names)}.")


def parse(program: DaceProgram, origin: str, examples: Mapping[str, Any]) -> dace.SDFG:
    """The unsimplified SDFG. `examples` give the types of arguments that have no annotation."""
    given, untyped = {}, []
    for name in program.argnames:
        parameter = program.signature.parameters[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise HotloopError(f"{origin}: `{parameter}` has no fixed type. List the arguments by name.")
        if name in examples:
            value = np.asarray(examples[name])
            constant = name in program.constant_args
            given[name] = value.tolist() if constant else _example(value)
        elif parameter.default is parameter.empty and (
            parameter.annotation is parameter.empty or name in program.constant_args
        ):
            untyped.append(name)
    if untyped:
        raise HotloopError(
            f"{origin}: no type or value is known for {', '.join(untyped)}. Annotate each argument, as in "
            "`x: dace.float64[N]`, or give its value in --inputs FILE.npz."
        )
    try:
        with elsewhere(), dace.config.set_temporary("progress", value=False):
            sdfg = mended(program.to_sdfg(simplify=False, **given))
    except Exception as error:  # The frontend reports what it cannot translate with errors of every type.
        raise HotloopError(
            f"{origin}: DaCe cannot translate the function ({describe(error)}). Rewrite that part in the "
            "subset of Python and NumPy that DaCe supports."
        ) from None
    sdfg.name = re.sub(r"\W", "_", program.f.__name__, flags=re.ASCII)
    return sdfg


def _example(value: np.ndarray) -> Any:
    native = np.asarray(value, dtype=value.dtype.newbyteorder("="), order="C")
    return native if native.ndim else native[()]


def captured_arrays(program: DaceProgram) -> dict[str, Any]:
    """The global arrays that a parsed program reads, which DaCe turns into further arguments."""
    return {name: value() for name, value in program.closure_arg_mapping.items()}


def python_call(program: DaceProgram, origin: str, examples: Mapping[str, Any]) -> PythonCall:
    parameters = program.signature.parameters
    defaults = {name: each.default for name, each in parameters.items() if each.default is not each.empty}
    numbers = {
        name: value
        for name, value in defaults.items()
        if isinstance(value, Number) and name not in examples and name not in program.constant_args
    }

    def with_open_defaults() -> dace.SDFG | None:
        with suppress(HotloopError), redirect_stdout(None):
            return parse(program, origin, {**examples, **numbers}) if numbers else None
        return None

    values = defaults | {name: value for name, value in examples.items() if name in parameters}
    return PythonCall(program.signature, values, dict(program.closure_arg_mapping), with_open_defaults)


def notes(call: PythonCall, source: str | None) -> Iterator[str]:
    if names := ", ".join(name.removeprefix("__g_") for name in call.captured):
        yield (
            f"It uses the global {names}. What hotloop.load gives takes each by keyword, and for one that is "
            "only read, the default is its value now."
        )
    if source and any(isinstance(node, ast.Assert) for node in ast.walk(ast.parse(source))):
        yield "DaCe leaves out an `assert` on values, in the original and so in the tuned program."


def source_of(program: DaceProgram) -> str | None:
    return function_source(program.f.__code__.co_filename, program.f.__name__)
