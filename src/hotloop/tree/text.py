"""The loop tree as Python-like text, for people and for before/after tests."""

from collections.abc import Iterator

from hotloop.tree.expr import bare
from hotloop.tree.nodes import Assign, Body, Call, If, Let, Loop, Operand, Tree, While


def show_tree(tree: Tree) -> str:
    return "\n".join([*(f"specialized {name} = {n}" for name, n in tree.specialized), *_lines(tree.body, "")])


def _block(operand: Operand) -> str:
    return bare(operand.element) + (f"<{', '.join(map(bare, operand.shape))}>" if operand.shape else "")


def _lines(body: Body, indent: str) -> Iterator[str]:
    deeper = indent + "  "
    for node in body:
        match node:
            case Assign():
                yield f"{indent}{'atomic ' if node.atomic else ''}{bare(node.target)} = {bare(node.value)}"
            case Let():
                yield f"{indent}let {node.name} = {bare(node.value)}"
            case Call():
                results = ", ".join(_block(o) for o in node.operands if o.written)
                inputs = ", ".join(_block(o) for o in node.operands if not o.written)
                how = f" with {node.implementation}" if node.implementation else ""
                yield f"{indent}{results} = {node.label or node.kind}({inputs}){how}"
            case Loop():
                span = f"{bare(node.start)}:{bare(node.stop)}" + (f":{node.step}" if node.step != 1 else "")
                private = f" private({', '.join(node.private)})" if node.private else ""
                chunk = f" by {node.chunk}" if node.parallel and node.chunk else ""
                word = "map" if node.parallel else "simd" if node.simd else "for"
                yield f"{indent}{word} {node.var} in {span}{chunk}{f' {node.stores}'.rstrip()}{private}"
                yield from _lines(node.body, deeper)
            case While():
                yield f"{indent}while {bare(node.condition)}"
                yield from _lines(node.body, deeper)
            case If():
                yield f"{indent}if {bare(node.condition)}"
                yield from _lines(node.body, deeper)
                if node.orelse:
                    yield f"{indent}else"
                    yield from _lines(node.orelse, deeper)
