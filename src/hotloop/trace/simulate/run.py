"""The estimate, ASTRA-sim's folder and its result, as far as they are asked for."""

from pathlib import Path
from typing import Any

from hotloop.support.formats import Format
from hotloop.trace.et.graph import Trace
from hotloop.trace.load import caveats
from hotloop.trace.simulate import astra
from hotloop.trace.simulate.estimate import WhatIf, estimate
from hotloop.trace.simulate.network import Network

FORMAT = Format("a simulation's result", "Simulate the trace again.")


def simulate(
    traces: list[Trace], what_if: WhatIf, folder: Path | None, program: str | None, timeout: float
) -> dict[str, Any]:
    if program:
        astra.find_program(program)
    own, network = estimate(traces, what_if), what_if.network(Network())
    notes = caveats(traces) + own["notes"]
    if own["network"] and own["network_fitted"] and not what_if.gives_all_links:
        notes.append(
            "A network fitted to a few transfers is rough. Give the bandwidth and latency of each link."
        )
    if folder and own["network"] not in (None, network.described()):
        notes.append(
            "ASTRA-sim gets defaults where the estimate has fitted links, so their times will differ."
        )
    if folder:
        notes += astra.export(traces, network, folder)
    return {
        "version": FORMAT.version,
        "estimate": own,
        "exported": network.described() if folder else None,
        "astra_sim": astra.simulate(program, folder, traces, timeout) if program and folder else None,
        "notes": list(dict.fromkeys(notes)),
    }
