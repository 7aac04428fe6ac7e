"""The commands that make traces."""

from pathlib import Path
from typing import Annotated

import typer

from hotloop.cli.trace.common import Device, Folder, Host, Run, Threads, Timeout, note, read, save, spare
from hotloop.support.errors import HotloopError

Ranks = Annotated[int, typer.Option(min=1, max=65536, metavar="N", help="How many.")]


def capture(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="FILE.py:FUNCTION, hub:NAME or a bundled one.")
    ],
    output: Folder,
    ranks: Ranks = 2,
    steps: Annotated[int, typer.Option(min=1, metavar="N", help="Recorded steps, after a warm-up.")] = 3,
    inference: Annotated[bool, typer.Option("--inference", help="Forward passes only.")] = False,
    threads: Threads = None,
    timeout: Timeout = 600.0,
) -> None:
    """Train a model on ranks of this machine, and record their host and Kineto traces."""
    from hotloop.bench.networks.capture import Job, capture_model

    capture_model(Job(model, output, steps, inference), ranks, threads, timeout)
    print(f"Wrote the host and Kineto traces of {ranks} rank{'s' * (ranks > 1)} to {output}.")


def link(
    host: Annotated[Path, typer.Option(metavar="FILE", help="The ExecutionTraceObserver's JSON.")],
    device: Annotated[Path, typer.Option(metavar="FILE", help="The profiler's Kineto JSON.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.json", help="The linked trace.")],
) -> None:
    """Join one rank's two traces into a linked JSON file. `convert` does not need this step."""
    from hotloop.trace.convert.files import link_rank

    result = link_rank(host, device, output)
    note(result.notes)
    print(f"{result.summary} Wrote {output}.")


def convert(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="An .et file, or a folder for ranks.")
    ],
    source: Annotated[
        Path | None, typer.Argument(metavar="[SOURCE]", help="A folder of ranks, or a linked JSON file.")
    ] = None,
    host: Host = None,
    device: Device = None,
    text: Annotated[Path | None, typer.Option(metavar="FILE", help="A Text workload.")] = None,
    ranks: Annotated[int, typer.Option(min=1, max=65536, metavar="N", help="For --text.")] = 2,
    passes: Annotated[int, typer.Option(min=1, metavar="N", help="For --text.")] = 1,
    jobs: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Ranks at once.  [default: the CPUs]")
    ] = None,
) -> None:
    """Link and convert one rank, every rank in a folder, or a Text workload."""
    from hotloop.trace.convert.files import convert_folder, convert_rank
    from hotloop.trace.convert.recordings import Sources

    if sum(map(bool, (source, host or device, text))) != 1:
        raise HotloopError("Give one of these: a folder or linked file, --host and --device, or --text.")
    if text:
        from hotloop.trace.convert.text import workload_traces
        from hotloop.trace.et.folder import write_traces

        write_traces(workload_traces(text, ranks, passes), range(ranks), output)
    elif folder := next((each for each in (source, host, device) if each and each.is_dir()), None):
        if host and device and host != device:
            raise HotloopError(
                f"{folder}: is a folder. Put the files of both kinds in one, and name only that."
            )
        results = convert_folder(folder, output, jobs)
        note(each for result in results for each in result.notes)
        print("\n".join(f"Rank {result.rank}: {result.summary}" for result in results))
    else:
        result = convert_rank([Sources(host, device, source)], output)
        note(result.notes)
        print(result.summary)
    print(f"Wrote {output}.")


def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="Any model that `hotloop bench` takes.")],
    output: Folder,
    ranks: Annotated[
        int | None, typer.Option(min=1, max=65536, metavar="N", help="[default: as its collectives say]")
    ] = None,
    measure: Annotated[bool, typer.Option("--measure", help="Time each op here, through IREE.")] = False,
    threads: Threads = None,
    gflops: Annotated[float, typer.Option(metavar="RATE", help="For estimated times.")] = 100.0,
    memory: Annotated[float, typer.Option(metavar="GB/S", help="The memory's bandwidth, likewise.")] = 20.0,
    bandwidth: Annotated[float, typer.Option(metavar="GB/S", help="Of a link.")] = 50.0,
    latency: Annotated[float, typer.Option(min=0, metavar="NS", help="Of a link.")] = 500.0,
) -> None:
    """Make an ET from a model's MLIR: TensorFlow, StableHLO with collectives, or any other frontend."""
    from hotloop.bench.export import traces
    from hotloop.measure.machine import available_cpus
    from hotloop.trace.simulate.network import Network

    spare(output, ())
    hardware = traces.Hardware(gflops, memory, Network(bandwidth, latency))
    graph, measured = traces.export(
        model, output, ranks, hardware, (threads or available_cpus()) if measure else None
    )
    note(graph.notes)
    print(
        f"{len(graph.ops):,} ops with {sum(op.flops for op in graph.ops):,} FLOPs. "
        f"{measured:,} have measured times, and the others estimated ones. "
        f"Wrote {graph.ranks} rank{'s' * (graph.ranks > 1)} to {output}."
    )


def obfuscate(
    trace: Run,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="OUT", help="An .et file for one, else a folder.")
    ],
) -> None:
    """Strip names, values, shapes and paths, and keep times, sizes and dependencies."""
    from hotloop.trace import obfuscate as stripping
    from hotloop.trace.et.file import write_trace
    from hotloop.trace.et.folder import write_traces

    traces = read(trace)
    spare(output, (each.origin for each in traces))
    stripped = stripping.obfuscate(traces)
    if trace.is_file() and not output.is_dir():
        write_trace(stripped[0], output)
    else:
        write_traces(stripped, [each.rank for each in stripped], output)
    print(f"Wrote {output}.")


def synth(
    trace: Run,
    output: Folder,
    ranks: Annotated[
        int | None, typer.Option(min=1, max=65536, metavar="N", help="[default: the source's]")
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Of training and sampling.")
    ] = 0,
    updates: Annotated[int, typer.Option(min=1, metavar="N", help="Training steps.")] = 300,
) -> None:
    """Fit a generative model to a run, and sample a new one for any number of ranks."""
    from hotloop.cli.trace.tables import table
    from hotloop.trace.et.folder import write_traces
    from hotloop.trace.et.graph import world_size

    traces = read(trace)
    spare(output, (each.origin for each in traces))

    from hotloop.trace.synth.run import synthesise

    made, report = synthesise(traces, ranks or world_size(traces), seed, updates)
    write_traces(made, range(len(made)), output)
    save(report, output / "fidelity.json")
    distances = [
        {"of": name.replace("_", " "), "distance": value} for name, value in report["distances"].items()
    ]
    totals = [{"run": side, **report[side]} for side in ("source", "synthetic")]
    print(table("Distances to the source, from 0 (equal) to 1", distances) + table("Per rank", totals))
    print(f"Wrote {len(made)} ranks and fidelity.json to {output}.")
