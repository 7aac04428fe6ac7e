"""A trace without the model's names, values, shapes and paths, that performs as the original does."""

import json
from dataclasses import replace

from hotloop.trace.et.context import contexts
from hotloop.trace.et.graph import COMMUNICATION, EARLIER, SCHEMA, WAIT, WORLD, Node, Trace, delays
from hotloop.trace.et.messages import FIELDS
from hotloop.trace.et.operators import operators
from hotloop.trace.et.steps import count_steps
from hotloop.trace.simulate.parallelism import MESSAGES, STORED, recognise

_NUMBERS = {
    *FIELDS,
    "tid",
    "stream",
    "device",
    "span_micros",
    "step",
    "comm_root",
    "pg_assumed",
    "queued_nanos",
    "launch_nanos",
    "copy_size",
} - {
    "pid",
    "start_ts",
    "finish_ts",
}
_ROLES = ("operator", "inner", "scope", "gap", "kernel", "copy", "memset", "transfer", EARLIER, WAIT)


def obfuscate(traces: list[Trace]) -> list[Trace]:
    """Only what is known to be harmless is kept. Equal names stay equal, on all ranks, and no hash of one
    is written, since the common ones could be looked up."""
    names: dict[str, str] = {}
    groups = {WORLD: WORLD}

    def group(name: str) -> str:
        return groups.setdefault(name, str(len(groups)))

    def stripped(node: Node, roles: dict[int, str], phase: str) -> Node:
        attrs = {name: value for name, value in node.attrs.items() if name in _NUMBERS and _is_numeric(value)}
        if "pg_name" in node.attrs:
            attrs["pg_name"] = group(node.group)
        role, attrs["phase"] = node.attrs.get("role"), phase
        attrs["role"] = role if role in _ROLES else roles.get(node.id, "scope")
        name = (
            node.transfer if node.type in COMMUNICATION else names.setdefault(node.name, f"op_{len(names)}")
        )
        return Node(
            node.id, name, node.type, node.data_deps, node.ctrl_deps, node.start, node.duration, attrs
        )

    result, steps = [], count_steps(traces)
    known = list(map(contexts, traces))
    kinds = recognise(traces, known).kinds
    for trace, delay, own in zip(traces, delays(traces), known, strict=True):
        phases = {each.node: each.phase for each in own}
        roles = {
            node.id: "inner" if n else "operator"
            for operator in operators(trace)
            for n, node in enumerate(operator.nodes)
        }
        result.append(
            replace(
                trace,
                nodes=[stripped(node, roles, phases[node]) for node in trace.nodes],
                groups={group(name): ranks for name, ranks in trace.groups.items()},
                notes=["The trace is obfuscated: it has no names, values or shapes."],
                metadata={
                    "schema": SCHEMA,
                    "epoch_micros": delay,
                    "steps": steps,
                    STORED: json.dumps(
                        {name if name == MESSAGES else group(name): kinds[name] for name in kinds}
                    ),
                },
                misread={},
            )
        )
    return result


def _is_numeric(value: object) -> bool:
    return all(isinstance(each, int) for each in (value if isinstance(value, list) else [value]))
