"""Adds a program's interface to the text of its tuned SDFG."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from hotloop.codegen.sdfg.overlap import allow_overlap, written_arguments
from hotloop.codegen.sdfg.prelude import add_prelude
from hotloop.importers.sdfg import lift
from hotloop.importers.sdfg.state import outlives_call
from hotloop.programs.program import PythonCall
from hotloop.programs.signature import Signature
from hotloop.runtime.interface import (
    FORMAT,
    KEY,
    SEAL,
    Contract,
    Gather,
    Interface,
    Parameter,
    constant_text,
    encode,
    seal,
)
from hotloop.runtime.layout import Argument
from hotloop.runtime.sizes import symbols_in
from hotloop.search.kernels import BuiltKernel
from hotloop.tree.expr import bare
from hotloop.tree.nodes import Tree
from hotloop.tree.unsafe import divisors, gathers, size_condition, unsafe_sizes


def with_interface(
    text: str, tree: Tree, sdfg: Any, python: PythonCall | None, kernel: BuiltKernel | None = None
) -> str:
    """`tree` and `sdfg` are the program as it was given."""
    interface = _interface(tree, sdfg, python)
    if python and (general := python.with_open_defaults()) and not outlives_call(general):
        interface.general = _interface(lift(general), general, python)
        add_prelude(general)
        allow_overlap(general)
        interface.general_sdfg = json.dumps(general.to_json())
    if kernel:
        interface.contract = contract_of(sdfg, kernel.binary.arguments, interface)
        interface.kernel = kernel.code
    document = json.loads(text) | {KEY: asdict(interface)}
    return json.dumps(document | {SEAL: seal(document)})


def contract_of(sdfg: Any, passed: tuple[Argument, ...], interface: Interface) -> Contract:
    """Without the symbols that neither the code nor a shape uses."""
    signature = Signature(sdfg, sdfg.name)
    arguments = tuple(signature.declared.values())
    unsafe = {name: size_condition(sizes) for name, sizes in interface.unsafe_sizes.items()}
    used = {each.name for each in passed}.union(
        *(each.symbols for each in arguments), *map(symbols_in, unsafe.values())
    )
    symbols = {name: dtype.name for name, dtype in signature.symbols.items() if name in used}
    return Contract(sdfg.name, arguments, symbols, passed, tuple(sorted(written_arguments(sdfg))), unsafe)


def _interface(tree: Tree, sdfg: Any, python: PythonCall | None) -> Interface:
    parameters, captured = [Parameter(name) for name in tree.arguments], {}
    if python:
        taken = {*sdfg.arrays, *sdfg.symbols}
        constants = {name: value for name, value in python.values.items() if name not in taken}
        parameters = [_parameter(each, constants) for each in python.signature.parameters.values()]
        changed = written_arguments(sdfg)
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
