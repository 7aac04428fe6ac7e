"""Adds a program's interface to the text of its tuned SDFG."""

import inspect
import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from hotloop.codegen.sdfg.overlap import allow_overlap, written_arguments
from hotloop.codegen.sdfg.prelude import add_prelude
from hotloop.importers.sdfg import lift
from hotloop.importers.sdfg.state import outlives_call
from hotloop.programs.program import PythonCall
from hotloop.runtime.interface import FORMAT, KEY, Gather, Interface, Parameter, constant_text, encode
from hotloop.tree.expr import bare
from hotloop.tree.nodes import Tree
from hotloop.tree.unsafe import divisors, gathers, unsafe_sizes


def with_interface(text: str, tree: Tree, python: PythonCall | None) -> str:
    """`tree` is that of the program as it was given."""
    interface = _interface(tree, python)
    if python and (general := python.with_open_defaults()) and not outlives_call(general):
        interface.general = _interface(lift(general), python)
        add_prelude(general)
        allow_overlap(general)
        interface.general_sdfg = json.dumps(general.to_json())
    return json.dumps(json.loads(text) | {KEY: msgspec.to_builtins(interface)})


def _interface(tree: Tree, python: PythonCall | None) -> Interface:
    parameters, captured = [Parameter(name) for name in tree.arguments], {}
    if python:
        taken = {*tree.source.arrays, *tree.source.symbols}
        constants = {name: value for name, value in python.values.items() if name not in taken}
        parameters = [_parameter(each, constants) for each in python.signature.parameters.values()]
        changed = written_arguments(tree.source)
        captured = {name: encode(value()) for name, value in python.captured.items() if name not in changed}
    indices = [Gather(name, array, bare(size)) for name, array, size in gathers(tree)]
    return Interface(FORMAT.version, parameters, captured, unsafe_sizes(tree), indices, divisors(tree))


def _parameter(given: inspect.Parameter, constants: Mapping[str, Any]) -> Parameter:
    result = Parameter(given.name, given.kind == given.KEYWORD_ONLY)
    if given.name in constants:
        result.constant = constant_text(constants[given.name])
    if given.default is not given.empty:
        if np.asarray(given.default).dtype.kind in "biufc":
            result.default = encode(given.default)
        else:
            result.other_default = constant_text(given.default)
    return result
