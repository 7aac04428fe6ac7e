"""From an SDFG to the loop tree."""

import copy
import json
from dataclasses import replace

from dace import SDFG
from dace.transformation.pass_pipeline import Pipeline
from dace.transformation.passes.simplification.control_flow_raising import ControlFlowRaising

from hotloop.codegen.sdfg.dialect import Dialect
from hotloop.codegen.sdfg.libraries import holds_libraries
from hotloop.codegen.sdfg.prelude import without_own_code
from hotloop.importers.sdfg.control import lift_sdfg
from hotloop.importers.sdfg.scope import EscapingVariableError, Scope, Tables
from hotloop.importers.sdfg.state import with_state
from hotloop.importers.sdfg.structs import without_structs
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.nodes import Call, Tree
from hotloop.tree.routines import Outside


def lift(sdfg: SDFG) -> Tree:
    """The tree of any SDFG. One that the tree cannot express becomes a single call of kind `SDFG`."""
    structured = _structured(sdfg)
    escaping: set[str] = set()
    while True:
        tables = Tables(escaping)
        try:
            body = tables.with_privates(
                without_structs(tables, lift_sdfg(Scope.outermost(structured, tables)))
            )
            tree = Tree(sdfg.name, tables.arrays, tables.symbols, body, tuple(sdfg.arg_names))
            tree = replace(tree, free=tuple(sorted(sdfg.free_symbols)), loop_names=tables.loop_names)
            return with_state(_with_code(Dialect(tree, tables.narrow).tree(tree), sdfg))
        except EscapingVariableError as error:
            escaping.add(error.name)
        except UnsupportedError:
            whole = Outside(json.dumps(sdfg.to_json()), holds_libraries=holds_libraries(sdfg))
            return Tree(sdfg.name, {}, {}, (Call("SDFG", (), whole, label="sdfg"),), tuple(sdfg.arg_names))


def _with_code(tree: Tree, sdfg: SDFG) -> Tree:
    for section in ("global_code", "init_code", "exit_code"):
        for target, block in getattr(sdfg, section).items():
            text, has_simd = without_own_code(block.as_string)
            code = ((section, target, text),) if text.strip() else ()
            tree = replace(tree, code=tree.code + code, vector_math=tree.vector_math or has_simd)
    return tree


def _structured(sdfg: SDFG) -> SDFG:
    """DaCe 1.0 writes loops and branches as conditions on edges."""
    if all(edge.data.is_unconditional() for edge in sdfg.all_interstate_edges(recursive=True)):
        return sdfg
    raised = copy.deepcopy(sdfg)
    Pipeline([ControlFlowRaising()]).apply_pass(raised, {})
    return raised
