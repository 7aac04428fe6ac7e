"""A complete input folder for ASTRA-sim's analytical backend, and running it."""

import json
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import Any

from hotloop.support.errors import HotloopError
from hotloop.support.files import write_text
from hotloop.trace.et.file import write_trace
from hotloop.trace.et.folder import PREFIX, staged_run
from hotloop.trace.et.graph import UNKNOWN, WORLD, Kind, Node, Trace, Type, members, world_size
from hotloop.trace.et.matching import meetings
from hotloop.trace.et.messages import FIELDS
from hotloop.trace.et.steps import count_steps
from hotloop.trace.simulate.network import Network
from hotloop.trace.validate import validate

ARGUMENTS = [
    f"--workload-configuration={PREFIX}",
    "--comm-group-configuration=groups.json",
    "--system-configuration=system.json",
    "--network-configuration=network.yml",
    "--remote-memory-configuration=memory.json",
]
"""Relative to the folder, since ASTRA-sim ignores a file whose path has the word `empty`."""
_STAND_INS = {
    "barrier": Kind.ALL_REDUCE,
    "reduce": Kind.REDUCE_SCATTER,
    "gather": Kind.ALL_GATHER,
    "scatter": Kind.ALL_GATHER,
    "reduce_scatter_block": Kind.REDUCE_SCATTER,
}
_COLLECTIVES = ("all-reduce", "all-gather", "reduce-scatter", "all-to-all")
_SYSTEM: dict[str, Any] = {
    "scheduling-policy": "LIFO",
    "endpoint-delay": 10,
    "active-chunks-per-dimension": 1,
    "preferred-dataset-splits": 4,
    "collective-optimization": "localBWAware",
    "local-mem-bw": 1600,
    "boost-mode": 0,
}
_FINISHED = re.compile(r"sys\[(\d+)\] finished, (\d+) cycles")


def export(traces: list[Trace], network: Network, folder: Path) -> list[str]:
    """Says what it had to change."""
    origin, groups = traces[0].origin, members(traces)
    if len(traces) < world_size(traces):
        raise HotloopError(
            f"{origin}: is one of {world_size(traces)} ranks, and ASTRA-sim needs "
            "them all. Name their folder, "
            "or make more with `hotloop trace synth`."
        )
    if clash := [
        each
        for each in traces
        if Path(each.origin).resolve() == (folder / f"{PREFIX}.{each.rank}.et").resolve()
    ]:
        raise HotloopError(f"{clash[0].origin}: would be overwritten. Name another folder for the output.")
    traces, changes = _mended(traces, groups, network)
    if fatal := [problem for problem in validate(traces) if problem.fatal]:
        raise HotloopError(f"{fatal[0]} `hotloop trace validate` lists all problems.")
    used = {node.group for trace in traces for node in trace.nodes if node.type == Type.COLLECTIVE}
    if unknown := used - groups.keys():
        raise HotloopError(
            f"{origin}: does not list the ranks of group {min(unknown)}. Convert it with hotloop."
        )
    levels = _levels(network, len(traces), origin)
    system = _SYSTEM | {f"{name}-implementation": ["ring"] * len(levels) for name in _COLLECTIVES}
    files = {
        "groups.json": json.dumps({name: groups[name] for name in sorted(used - {WORLD})}),
        "system.json": json.dumps(system, indent=2),
        "memory.json": json.dumps({"memory-type": "NO_MEMORY_EXPANSION"}),
        "network.yml": f"topology: [{', '.join(['Ring'] * len(levels))}]\n"
        f"npus_count: [{', '.join(str(count) for count, _ in levels)}]\n"
        f"bandwidth: [{', '.join(f'{links.bandwidth:f}' for _, links in levels)}]  # GB/s\n"
        f"latency: [{', '.join(f'{links.latency:f}' for _, links in levels)}]  # ns",
        "run.sh": "#!/bin/sh\n# Usage: sh run.sh PATH_OF_ASTRA_SIM\n"
        'program=$(realpath "$1") && cd "$(dirname "$0")" &&\n'
        f'    exec "$program" {shlex.join(ARGUMENTS)}',
    }
    with staged_run(folder, range(len(traces))) as scratch:
        for trace in traces:
            write_trace(trace, scratch / f"{PREFIX}.{trace.rank}.et")
        for name, text in files.items():
            write_text(scratch / name, text + "\n")
    return sorted(changes)


def _levels(network: Network, ranks: int, origin: str) -> list[tuple[int, Network]]:
    """The size of each ring, from the inside out. ASTRA-sim takes no ring of one."""
    if network.within is None or network.node_size == 1:
        return [(ranks, network)]
    if ranks <= network.node_size:
        return [(ranks, network.within)]
    if ranks % network.node_size:
        raise HotloopError(
            f"{origin}: its {ranks} ranks do not fill nodes of {network.node_size}, as ASTRA-sim needs. "
            "Give another --node-size."
        )
    return [(network.node_size, network.within), (ranks // network.node_size, network)]


def _mended(
    traces: list[Trace], groups: dict[str, list[int]], network: Network
) -> tuple[list[Trace], set[str]]:
    changes: set[str] = set()
    found = meetings(traces)
    sizes = {
        node: max(1, *(each.size for each in meeting.nodes.values()))
        for meeting in found
        for node in meeting.nodes.values()
        if "comm_size" in node.attrs and (node.transfer == "all_to_all" or not node.size)
    }
    known = {node: meeting.known for meeting in found for node in meeting.nodes.values()}
    recorded = {node: meeting.micros for meeting in found for node in meeting.nodes.values()}

    def mend(node: Node, ids: set[int]) -> Node:
        attrs = {name: value for name, value in node.attrs.items() if name in FIELDS}
        deps = sorted(dep for dep in node.deps if dep in ids and dep != node.id)
        own = Node(node.id, node.name, node.type, deps, [], node.start, node.duration, attrs)
        if "pg_name" in attrs:
            attrs["pg_name"] = node.group
        if len(deps) < len(node.deps):
            changes.add("Dependencies on absent ids were dropped.")
        if node.type == Type.METADATA or (
            node.type == Type.COLLECTIVE and len(groups.get(node.group, "ab")) < 2
        ):
            own.type, attrs["is_cpu_op"] = Type.COMPUTE, True
        elif node in known and not known[node] and (recorded[node] or node.transfer == UNKNOWN):
            changes.add("Transfers of unknown size or kind keep their recorded time.")
            if node.type == Type.COLLECTIVE:  # Only a broadcast takes its recorded time in ASTRA-sim.
                attrs["comm_type"], attrs["comm_size"] = Kind.BROADCAST.value, 1
            else:
                nanos = 1000 * recorded[node] - network.latency
                attrs["comm_size"] = min(max(round(nanos * network.bandwidth), 1), 2**62)
            return own
        elif node.type == Type.COLLECTIVE and (told := known.get(node) or node).transfer in _STAND_INS:
            attrs["comm_type"] = (kind := _STAND_INS[told.transfer]).value
            changes.add(f"ASTRA-sim has no {told.transfer}, so {kind.name.lower()} stands in for it.")
        elif node.transfer == UNKNOWN and (partner := known.get(node)):
            attrs["comm_type"] = partner.attrs["comm_type"]
        elif node.transfer == "broadcast":
            changes.add("ASTRA-sim does not simulate a broadcast, but takes its recorded time.")
        if node in sizes and sizes[node] != node.size:
            attrs["comm_size"] = sizes[node]
            changes.add(
                "Uneven all-to-alls got their largest size." if node.size else "Empty transfers got 1 byte."
            )
        return own

    mended = [
        replace(trace, nodes=[mend(node, ids) for node in trace.nodes], metadata={}, misread={})
        for trace in traces
        for ids in [{node.id for node in trace.nodes}]
    ]
    return mended, changes


def find_program(program: str) -> str:
    if (found := shutil.which(str(Path(program).expanduser()))) is None:
        raise HotloopError(
            f"{program}: no such program. Name ASTRA-sim's AstraSim_Analytical_Congestion_Unaware."
        )
    return str(Path(found).absolute())


def simulate(program: str, folder: Path, traces: list[Trace], timeout: float) -> dict[str, Any]:
    """ASTRA-sim exits with 0 also when ranks never finish, so its log has to name every one."""
    log, command = folder / "astra-sim.log", [find_program(program), *ARGUMENTS]
    try:
        with log.open("wb") as file:
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, stdout=file, stderr=file, timeout=timeout
            )
    except subprocess.TimeoutExpired:
        raise HotloopError(
            f"{log}: ASTRA-sim did not end within {timeout:g} s. Allow it more time."
        ) from None
    except OSError as error:
        raise HotloopError(f"{program}: {error.strerror}. Name ASTRA-sim's program.") from None
    cycles = {int(rank): int(count) for rank, count in _FINISHED.findall(log.read_text(errors="replace"))}
    missing = [trace.rank for trace in traces if trace.rank not in cycles]
    if done.returncode or missing:
        cause = (
            f"failed with status {done.returncode}"
            if done.returncode
            else f"never finished rank {missing[0]}"
        )
        raise HotloopError(f"{log}: ASTRA-sim {cause}. Look for the cause in that log.")
    steps = count_steps(traces)
    return {
        "kind": "astra-sim",
        "cycles": [cycles[trace.rank] for trace in traces],
        "simulated_ms": max(cycles.values()) / steps / 1e6,
    }
