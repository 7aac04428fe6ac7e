"""From an SDFG to the loop tree."""

import copy

from dace import SDFG
from dace.transformation.pass_pipeline import Pipeline
from dace.transformation.passes.simplification.control_flow_raising import ControlFlowRaising

from hotloop.importers.sdfg.control import lift_sdfg
from hotloop.importers.sdfg.scope import EscapingVariableError, Scope, Tables
from hotloop.importers.sdfg.state import with_state
from hotloop.importers.sdfg.structs import without_structs
from hotloop.tree.expr import UnsupportedError
from hotloop.tree.nodes import Call, Tree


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
            return with_state(
                Tree(sdfg.name, tables.arrays, tables.symbols, body, tuple(sdfg.arg_names), sdfg)
            )
        except EscapingVariableError as error:
            escaping.add(error.name)
        except UnsupportedError:
            return Tree(
                sdfg.name, {}, {}, (Call("SDFG", (), sdfg, label="sdfg"),), tuple(sdfg.arg_names), sdfg
            )


def _structured(sdfg: SDFG) -> SDFG:
    """DaCe 1.0 writes loops and branches as conditions on edges."""
    if all(edge.data.is_unconditional() for edge in sdfg.all_interstate_edges(recursive=True)):
        return sdfg
    raised = copy.deepcopy(sdfg)
    Pipeline([ControlFlowRaising()]).apply_pass(raised, {})
    return raised
