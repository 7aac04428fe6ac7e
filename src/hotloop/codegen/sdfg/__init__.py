"""From the loop tree to a fresh SDFG."""

import json
from dataclasses import replace

from dace import SDFG, Language
from dace.properties import CodeBlock

from hotloop.codegen.arithmetic import spelled_out
from hotloop.codegen.gcc_workarounds import pragmas
from hotloop.codegen.sdfg.blocking import KEEP_BODIES, blocked, has_deep_map
from hotloop.codegen.sdfg.builder import Builder
from hotloop.codegen.sdfg.legalize import legalize
from hotloop.codegen.sdfg.libraries import choose_libraries
from hotloop.codegen.sdfg.prelude import add_prelude, simd_declarations
from hotloop.codegen.sdfg.spelling import Speller
from hotloop.codegen.sdfg.versions import versioned
from hotloop.codegen.simd import vectorized
from hotloop.codegen.vector_math import called
from hotloop.runtime.compiler import vector_bytes
from hotloop.tree.lowering import LOWERED, as_loops
from hotloop.tree.nodes import Body, Call, Node, Tree
from hotloop.tree.routines import Outside, Vectors
from hotloop.tree.walk import Namer, declared, storage, transform, walk


def emit(tree: Tree, general: bool = True, *, scheduled: bool = True) -> SDFG:
    """Without `general`, a specialised tree gives an SDFG that works only at its own sizes.

    A tree that is not `scheduled` keeps its statements as they are, so that it lifts to the same tree.
    """
    match tree.body:
        case (Call("SDFG", routine=Outside(document), implementation=implementation),):
            sdfg = SDFG.from_json(json.loads(document))
            choose_libraries(sdfg, implementation)
            return sdfg
    tree = _without_tensor_transposes(tree)
    own, renamed = simd_declarations(called(tree.body)) if tree.vector_math else ("", {})
    renamed["abs"] = "hotloop_abs"  # The prelude cannot overload `abs`.
    tree = versioned(vectorized(spelled_out(tree), vector_bytes())[0] if scheduled else tree, general)
    routines = (node.routine for node, _ in walk(tree.body) if isinstance(node, Call))
    macros = {name: text for each in routines if isinstance(each, Vectors) for name, text in each.definitions}
    keeps_bodies = scheduled and has_deep_map(tree)
    options = pragmas(tree.body) + KEEP_BODIES * keeps_bodies
    own += "".join(f"{text}\n" for text in macros.values())
    tree = blocked(tree, keeps_bodies) if scheduled else tree
    sdfg = Builder.outermost(legalize(Speller(tree, renamed).tree(tree), scheduled))
    sdfg.arg_names = list(tree.arguments)
    for section, target, text in tree.code:
        getattr(sdfg, section)[target] = CodeBlock(text, Language.CPP)
    if own:
        sdfg.append_global_code(own)
    add_prelude(sdfg, options)
    sdfg.reset_cfg_list()
    return sdfg


def _without_tensor_transposes(tree: Tree) -> Tree:
    """DaCe refuses its node between arrays of different storage, such as the stack and the heap."""
    fresh = Namer(declared(tree))

    def change(node: Node) -> Body:
        if not (
            isinstance(node, Call) and node.kind == "TensorTranspose" and isinstance(node.routine, LOWERED)
        ):
            return (node,)
        owners = {storage(tree, operand.element.array) for operand in node.operands}
        return as_loops(node, tree, fresh) if len(owners) > 1 else (node,)

    return replace(tree, body=transform(tree.body, change))
