"""A trace's outermost operators, each with the ops inside it and the device work that it launched."""

from dataclasses import dataclass

from hotloop.trace.et.graph import Node, Trace, Type
from hotloop.trace.et.order import in_order


@dataclass(eq=False)
class Operator:
    nodes: list[Node]
    """Its own comes first. Transfers are not among them."""

    @property
    def node(self) -> Node:
        return self.nodes[0]

    @property
    def host_micros(self) -> float:
        return sum(node.duration for node in self.nodes if node.on_host)

    @property
    def device_micros(self) -> float:
        return sum(node.duration for node in self.nodes if not node.on_host)

    def total(self, attribute: str) -> int:
        return sum(node.attrs.get(attribute, 0) for node in self.nodes)


def operators(trace: Trace) -> list[Operator]:
    """Of anyone's ET. Device work that no operator launched counts as one by itself."""
    found: list[Operator] = []
    owners: dict[int, Operator] = {}
    has_schemas = any(node.attrs.get("op_schema") for node in trace.nodes)
    for node in (node for node in in_order(trace) if node.type == Type.COMPUTE and not node.is_stall):
        role = node.attrs.get("role")
        if (role or has_schemas) and node.ctrl_deps and (owner := owners.get(node.ctrl_deps[0])):
            owner.nodes.append(node)
            owners[node.id] = owner
        elif not node.on_host or (
            role == "operator" if role else node.attrs.get("op_schema") or not has_schemas
        ):
            found.append(Operator([node]))
            owners[node.id] = found[-1]
    return found
