"""From the loop tree to a fresh SDFG."""

import copy

from dace import SDFG

from hotloop.codegen.sdfg.arithmetic import spelled_out
from hotloop.codegen.sdfg.builder import Builder
from hotloop.codegen.sdfg.legalize import legalize
from hotloop.codegen.sdfg.libraries import choose_libraries
from hotloop.codegen.sdfg.prelude import add_prelude
from hotloop.codegen.sdfg.versions import versioned
from hotloop.tree.nodes import Call, Tree


def emit(tree: Tree, general: bool = True, *, scheduled: bool = True) -> SDFG:
    """Without `general`, a specialised tree gives an SDFG that works only at its own sizes.

    A tree that is not `scheduled` keeps its statements as they are, so that it lifts to the same tree.
    """
    if tree.is_opaque:
        (call,) = tree.body
        assert isinstance(call, Call)
        sdfg = copy.deepcopy(tree.source)
        choose_libraries(sdfg, call.implementation)
        return sdfg
    sdfg = Builder.outermost(legalize(versioned(spelled_out(tree) if scheduled else tree, general)))
    sdfg.arg_names = list(tree.arguments)
    if tree.source is not None:
        for code in ("global_code", "init_code", "exit_code"):
            setattr(sdfg, code, copy.deepcopy(getattr(tree.source, code)))
    if tree.prelude:
        sdfg.append_global_code(tree.prelude)
    add_prelude(sdfg)
    sdfg.reset_cfg_list()
    return sdfg
