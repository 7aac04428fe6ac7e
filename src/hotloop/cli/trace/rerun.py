"""The commands that run a trace again, for real or on paper."""

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hotloop.cli.trace.common import (
    AnyRun,
    Json,
    Run,
    Threads,
    Timeout,
    Top,
    note,
    read,
    read_checked,
    save,
    spare_run,
)
from hotloop.support.errors import HotloopError

if TYPE_CHECKING:
    from hotloop.trace.simulate.estimate import WhatIf


def replay(
    trace: Run,
    step: Annotated[int | None, typer.Option(metavar="N", help="Only this step.  [default: all]")] = None,
    range: Annotated[
        str | None, typer.Option(metavar="FIRST:LAST", help="Only the nodes with these ids.")
    ] = None,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="Timed runs, after two others.")] = 5,
    threads: Threads = None,
    timeout: Timeout = 600.0,
    top: Top = 10,
    json: Json = None,
) -> None:
    """Run the operators and transfers again on this CPU, with made-up tensors."""
    from hotloop.cli.trace.tables import figure, table
    from hotloop.trace.replay import run

    if not (found := re.fullmatch(r"(\d{0,20}):(\d{0,20})", range or ":")):
        raise HotloopError(f"--range {range}: not FIRST:LAST. Write it as in --range 100:250.")
    ids = (int(found[1] or 0), int(found[2] or 2**64)) if range else None
    traces = read(trace)
    spare_run(json, traces)
    save(
        result := run.replay(traces, step=step, ids=ids, repeats=repeats, threads=threads, timeout=timeout),
        json,
    )
    note(["The recorded times are a GPU's, and the replayed ones this CPU's."] * result["recorded_on_device"])
    share = "" if result["coverage"] is None else f" ({result['coverage']:.1%} of their recorded time)"
    ours, theirs = result["replayed_ms"], result["recorded_ms"]
    ratio = f", {ours / theirs:.2f} times the recorded {figure(theirs)} ms" if theirs else ""
    print(
        f"Replayed {result['operators_replayed']:,} of {result['operators']:,} operators{share} and "
        f"{result['transfers_replayed']:,} of {result['transfers']:,} transfers.\n"
        f"These operators take {figure(ours)} ms per rank{ratio}. The whole takes "
        f"{figure(result['wall_ms'])} ms."
    )
    print(
        table("By operator", result["by_operator"], top) + table("Not replayed", result["skipped"], top),
        end="",
    )


def simulate(
    trace: AnyRun,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Gets ASTRA-sim's input files.")
    ] = None,
    astra_sim: Annotated[
        str | None, typer.Option(metavar="PROGRAM", help="Run this ASTRA-sim on them.")
    ] = None,
    bandwidth: Annotated[float | None, typer.Option(metavar="GB/S", help="Of a link.")] = None,
    latency: Annotated[float | None, typer.Option(metavar="NS", help="Of a link.")] = None,
    node_size: Annotated[
        int | None,
        typer.Option(min=1, max=10**7, metavar="N", help="Ranks in a node. The links above then join nodes."),
    ] = None,
    node_bandwidth: Annotated[
        float | None, typer.Option(metavar="GB/S", help="Of a link within a node.")
    ] = None,
    node_latency: Annotated[float | None, typer.Option(metavar="NS", help="Of a link within a node.")] = None,
    network_factor: Annotated[
        float, typer.Option(metavar="FACTOR", help="Estimate with a network so many times as fast.")
    ] = 1.0,
    parallelism: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="What --ranks grows: data, sharded, tensor or pipeline."),
    ] = None,
    ranks: Annotated[
        int | None, typer.Option(min=1, max=10**7, metavar="N", help="Estimate for so many.")
    ] = None,
    speed: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]FACTOR", help="Estimate with faster operators or transfers; NAME may have *."
        ),
    ] = None,
    timeout: Timeout = 3600.0,
    json: Json = None,
) -> None:
    """Estimate the step time on other hardware; export for ASTRA-sim, and run it."""
    from hotloop.cli.trace.tables import as_recorded, figure, table
    from hotloop.trace.simulate import run
    from hotloop.trace.simulate.estimate import WhatIf

    if astra_sim and not output:
        raise HotloopError("--astra-sim needs a folder for its files. Give one with -o.")
    if output and (ranks or speed):
        raise HotloopError(
            "--ranks and --speed change only the estimate, so leave out -o. `hotloop "
            "trace synth` makes more ranks."
        )
    speeds, inner = dict(map(_speed, speed or ())), (node_size, node_bandwidth, node_latency)
    what_if = WhatIf(
        bandwidth, latency, ranks, speeds, parallelism and parallelism.lower(), network_factor, *inner
    )
    _check(what_if)
    traces = read_checked(trace)
    for each in (output, json):
        spare_run(each, traces)
    save(result := run.simulate(traces, what_if, output, astra_sim, timeout), json)
    note(result["notes"])
    own = result["estimate"]
    print(
        f"Estimate from the critical path: a step takes {figure(own['estimated_ms'])} ms{as_recorded(own)}."
    )
    if own["what_if_ms"] is not None:
        print(f"Estimate with the changes: {figure(own['what_if_ms'])} ms.")
    if scaling := own["scaling"]:
        batch = (
            f"{figure(scaling['batch_factor'])} times as large"
            if scaling["batch_factor"] != 1
            else "the same"
        )
        print(f"It scales {scaling['parallelism']} parallelism, so the whole batch is {batch}.")
        sides = [{"ranks": "recorded", **scaling["before"]}, {"ranks": f"{ranks:,}", **scaling["after"]}]
        print(table("Per step and rank", sides))
    if network := own["network"]:
        rest = "fitted to the trace" if own["network_fitted"] else "a default"
        print(
            f"It assumes {_links(network)}"
            f"{'' if what_if.gives_all_links else f'; what you did not give is {rest}'}."
        )
    if output:
        print(f"Wrote ASTRA-sim's input to {output}, for {_links(result['exported'])}.")
    if result["astra_sim"]:
        print(
            f"ASTRA-sim finished all {len(traces)} ranks: a step takes "
            f"{figure(result['astra_sim']['simulated_ms'])} ms."
        )


def _check(what_if: "WhatIf") -> None:
    from hotloop.trace.simulate.parallelism import KINDS

    bandwidths, latencies = (
        (what_if.bandwidth, what_if.node_bandwidth),
        (what_if.latency, what_if.node_latency),
    )
    if not all(1e-6 <= each <= 1e9 for each in (*bandwidths, what_if.network_factor) if each is not None):
        raise HotloopError("A bandwidth in GB/s, and --network-factor, must be from 1e-6 to 1e9.")
    if not all(0 <= (each or 0) <= 1e12 for each in latencies):
        raise HotloopError("A latency must be from 0 to 1e12 ns.")
    if not what_if.node_size and (what_if.node_bandwidth, what_if.node_latency) != (None, None):
        raise HotloopError("Links within a node need the number of its ranks. Give --node-size.")
    if what_if.parallelism not in (None, *KINDS) or (what_if.parallelism and not what_if.ranks):
        raise HotloopError(f"--parallelism goes with --ranks, and is one of: {', '.join(KINDS)}.")


def _links(network: dict[str, Any]) -> str:
    from hotloop.trace.analyse.cells import figure

    own = f"a ring of {figure(network['bandwidth'])} GB/s and {figure(network['latency'])} ns"
    if "within" not in network:
        return own
    return f"{_links(network['within'])} within nodes of {network['node_size']}, and {own} between them"


def _speed(word: str) -> tuple[str, float]:
    name, _, text = word.rpartition("=")
    try:
        if not 1e-6 <= float(text) < math.inf:
            raise ValueError
    except ValueError:
        raise HotloopError(
            f"--speed {word}: not a positive factor. Write it as in --speed aten::mm=2."
        ) from None
    return name or "*", float(text)
