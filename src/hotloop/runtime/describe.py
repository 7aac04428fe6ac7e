"""Adds a program's interface to the text of its tuned SDFG."""

import json

import msgspec
import numpy as np

from hotloop.programs.program import Program
from hotloop.runtime.interface import KEY, VERSION, Gather, Interface, Parameter, constant_text, encode
from hotloop.tree.expr import bare
from hotloop.tree.nodes import Tree
from hotloop.tree.unsafe import gathers, unsafe_sizes


def with_interface(text: str, program: Program, tree: Tree) -> str:
    """`tree` is that of the program as it was given."""
    parameters = [Parameter(name) for name in program.sdfg.arg_names]
    if program.python is not None:
        parameters = [_parameter(program, name) for name in program.python.signature.parameters]
    captured = {
        name: encode(value()) for name, value in (program.python.captured if program.python else {}).items()
    }
    indices = [Gather(name, array, bare(size)) for name, array, size in gathers(tree)]
    interface = Interface(VERSION, parameters, captured, unsafe_sizes(tree), indices)
    return json.dumps(json.loads(text) | {KEY: msgspec.to_builtins(interface)})


def _parameter(program: Program, name: str) -> Parameter:
    assert program.python is not None
    given = program.python.signature.parameters[name]
    has_default, result = given.default is not given.empty, Parameter(name, given.kind == given.KEYWORD_ONLY)
    if name in program.python.constants:
        result.constant = constant_text(program.python.constants[name])
        # Without the value that was built in, a call would mean the default.
        result.optional = has_default and constant_text(given.default) == result.constant
        result.default = (
            encode(given.default)
            if has_default and not result.optional and _is_numeric(given.default)
            else None
        )
    elif has_default and _is_numeric(given.default):
        result.default = encode(given.default)
    return result


def _is_numeric(value: object) -> bool:
    return np.asarray(value).dtype.kind in "biufc"
