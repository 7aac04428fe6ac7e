"""From the loop tree to a fresh SDFG."""

import copy

from dace import SDFG

from hotloop.tree.emit.builder import Builder
from hotloop.tree.emit.legalize import legalize
from hotloop.tree.nodes import Call, Tree


def emit(tree: Tree) -> SDFG:
    match tree.body:
        case (Call(kind="SDFG", node=whole),):
            return copy.deepcopy(whole)
    sdfg = Builder.outermost(legalize(tree))
    sdfg.arg_names = list(tree.arguments)
    if tree.source is not None:
        for code in ("global_code", "init_code", "exit_code"):
            setattr(sdfg, code, copy.deepcopy(getattr(tree.source, code)))
    sdfg.reset_cfg_list()
    return sdfg
