"""Counts for one program, from its loop tree."""

import copy
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from hotloop.importers.sdfg import lift
from hotloop.programs.nests import Classifier, Nest, find_nests, is_time_loop, operations
from hotloop.programs.program import Program
from hotloop.programs.sdfgfile import elsewhere
from hotloop.tree.affine import evaluate, sub
from hotloop.tree.expr import Expr, is_cast, names
from hotloop.tree.nodes import If, Loop, Tree
from hotloop.tree.routines import Reduction
from hotloop.tree.sizes import elements, inside
from hotloop.tree.walk import walk

_OPERATORS = {
    "+": "add", "-": "subtract", "*": "multiply", "/": "divide", "//": "divide", "%": "remainder",
    "mod": "remainder", "neg": "negate", "**": "power", "pow": "power", "if": "select",
    "&": "and", "and": "and", "|": "or", "or": "or", "^": "xor", "<<": "shift", ">>": "shift",
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), "compare"),
    **{name: name for name in ("min", "max", "abs", "sqrt", "exp", "log", "tanh", "sin", "cos")},
}  # fmt: skip
_WORKING_SETS = {
    "under 32 KiB": 2**15,
    "under 1 MiB": 2**20,
    "under 32 MiB": 2**25,
    "32 MiB or more": math.inf,
}


@dataclass
class Survey:
    histograms: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    samples: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    """Observations, of which the profile keeps the mean."""


def survey_tree(program: Program) -> Survey:
    tree, survey = _tree(program), Survey()
    inputs = program.inputs(0)
    values = {name: int(value) for name, value in inputs.items() if isinstance(value, np.integer)}
    values |= program.symbols
    arguments = [array for array in tree.arrays.values() if array.role == "argument" and array.shape]
    size = sum(elements(array.shape, values) * np.dtype(array.dtype).itemsize for array in arguments)
    survey.histograms["working set"][next(label for label, top in _WORKING_SETS.items() if size < top)] += 1
    survey.histograms["array rank"].update(str(len(array.shape)) for array in arguments)
    survey.histograms["data type"].update(array.dtype for array in arguments)

    nests = find_nests(tree)
    classifier = Classifier(tree, nests)
    for nest in nests:
        _survey_nest(survey, tree, nest, classifier, values)
    nodes = [node for node, _ in walk(tree.body)]
    survey.histograms["loop form"].update(
        "parallel" if node.parallel else "time" if is_time_loop(node) else "sequential"
        for node in nodes
        if isinstance(node, Loop)
    )
    survey.samples["time loop"].append(any(map(is_time_loop, nodes)))
    survey.samples["branch"].append(any(isinstance(node, If) for node in nodes))
    survey.samples["nests per program"].append(sum(classifier.kind(nest) != "copy" for nest in nests))
    return survey


def _tree(program: Program) -> Tree:
    """DaCe's frontend copies every slice; `simplify` takes out those copies, which nobody wrote."""
    if program.source is None:
        return lift(program.sdfg)
    sdfg = copy.deepcopy(program.sdfg)
    try:
        with elsewhere():
            sdfg.simplify()
    except Exception:  # Statistics of the program as it was given are nearly as good.
        return lift(program.sdfg)
    return lift(sdfg)


def _survey_nest(
    survey: Survey, tree: Tree, nest: Nest, classifier: Classifier, values: dict[str, int]
) -> None:
    counts, kind = survey.histograms, classifier.kind(nest)
    counts["nest kind"][kind] += 1
    counts["nest depth"][str(nest.depth)] += 1
    middle = inside(nest.loops, values)
    extents: list[Expr] = [
        sub(*(loop.stop, loop.start)[:: 1 if loop.step > 0 else -1]) for loop in nest.loops
    ]
    reads, stores = nest.elements(written=False), nest.elements(written=True)
    if call := nest.call:
        counts["library node"][call.kind] += 1
        extents += [size for operand in call.operands if not operand.written for size in operand.shape]
    for extent in extents:
        if (length := evaluate(extent, middle) or 0) > 1:
            counts["loop extent"][str(2 ** (length.bit_length() - 1))] += 1
    survey.samples["triangular"].append(any(names(extent) & set(nest.variables) for extent in extents))

    for target in classifier.accumulators(nest):
        if call:
            axes = call.routine.axes if isinstance(call.routine, Reduction) else None
            rank = max(len(operand.shape) for operand in call.operands)
            contiguous = axes is None or rank - 1 in axes
        else:
            widest = max(reads, key=lambda load: len(nest.moving(load)), default=target)
            contiguous = not set(nest.moving(widest)[-1:]) & names(target)
        counts["reduction axis"]["contiguous" if contiguous else "strided"] += 1
    if call:
        return
    for load in reads:
        if (pattern := classifier.pattern(nest, load)) == "indirect" or nest.moving(load):
            counts["access pattern"][pattern] += 1
    found = [(op.op, statement) for op, statement in operations(nest) if not is_cast(op)]
    for name, statement in found:
        integer = tree.arrays[statement.target.array].dtype.startswith(("int", "uint", "bool"))
        counts["integer operator" if integer else "float operator"][_OPERATORS.get(name, "other")] += 1
    if kind == "copy":
        return
    survey.samples["operators per nest"].append(len(found))
    if len(order := max(map(nest.moving, stores + reads), key=len, default=[])) > 1:
        survey.samples["permuted"].append(order != [name for name in nest.variables if name in order])
    for store in stores:
        survey.samples["temporary"].append(tree.arrays[store.array].role == "temporary")
        survey.samples["in place"].append(store.array in {load.array for load in reads})
