"""From the loop tree to a fresh SDFG."""

import copy

from dace import SDFG

from hotloop.tree.emit.builder import Builder
from hotloop.tree.emit.legalize import legalize
from hotloop.tree.emit.versions import versioned
from hotloop.tree.nodes import Tree


def emit(tree: Tree, general: bool = True) -> SDFG:
    """Without `general`, a specialised tree gives an SDFG that works only at its own sizes."""
    if tree.is_opaque:
        return copy.deepcopy(tree.source)
    sdfg = Builder.outermost(legalize(versioned(tree, general)))
    sdfg.arg_names = list(tree.arguments)
    if tree.source is not None:
        for code in ("global_code", "init_code", "exit_code"):
            setattr(sdfg, code, copy.deepcopy(getattr(tree.source, code)))
    if tree.prelude:
        sdfg.append_global_code(tree.prelude)
    sdfg.reset_cfg_list()
    return sdfg
