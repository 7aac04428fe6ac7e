"""`chakra_trace_link` and `chakra_converter`, with the flags of MLCommons' commands, old and new."""

from argparse import ArgumentParser
from pathlib import Path

from hotloop.cli.trace.common import note
from hotloop.support.errors import one_message
from hotloop.trace.convert.files import Converted, convert_rank, link_rank
from hotloop.trace.convert.recordings import Sources
from hotloop.trace.convert.text import workload_traces
from hotloop.trace.et.file import read_trace
from hotloop.trace.et.folder import write_traces
from hotloop.trace.et.graph import MAX_RANKS
from hotloop.trace.simulate.estimate import WhatIf, estimate

_UNUSED = "Accepted, and not used."


def _say(result: Converted, output: Path) -> None:
    note(result.notes)
    print(f"{result.summary} Wrote {output}.")


def _count(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def trace_link() -> None:
    parser = ArgumentParser(
        prog="chakra_trace_link", description="hotloop's linker of a host and a Kineto trace."
    )
    parser.add_argument(
        "--chakra-host-trace", "--pytorch-et-file", "--et-file", dest="host", type=Path, required=True
    )
    parser.add_argument("--chakra-device-trace", "--kineto-file", dest="device", type=Path, required=True)
    parser.add_argument("--output-file", dest="output", type=Path, required=True)
    parser.add_argument("--rank", type=int, help="Used where the Kineto trace does not give it.")
    parser.add_argument("--log-level", help=_UNUSED)
    given = parser.parse_args()
    if not 0 <= (given.rank or 0) < MAX_RANKS:
        parser.error(f"--rank must be from 0 to {MAX_RANKS - 1}")
    with one_message():
        _say(link_rank(given.host, given.device, given.output, given.rank), given.output)


def converter() -> None:
    kinds = ("PyTorch", "Text")
    parser = ArgumentParser(
        prog="chakra_converter", description="hotloop's converter to Chakra execution traces."
    )
    parser.add_argument("kind", nargs="?", choices=kinds)
    parser.add_argument("--input_type", choices=kinds, help="The older way to give the kind.")
    parser.add_argument("--input", "--input_filename", dest="input", type=Path, required=True)
    parser.add_argument(
        "--output", "--output_filename", dest="output", type=Path, required=True, help="For Text, a prefix."
    )
    parser.add_argument("--num-npus", "--num_npus", dest="ranks", type=_count, help="For Text.")
    parser.add_argument("--num-passes", "--num_passes", dest="passes", type=_count, help="For Text.")
    parser.add_argument("--simulate", action="store_true", help="Also print the critical-path estimate.")
    parser.add_argument("--log-filename", "--log_filename", help=_UNUSED)
    for name in ("--num_dims", "--default_simulated_run_time", "--npu_frequency"):
        parser.add_argument(name, help=_UNUSED)
    given = parser.parse_args()
    if not (kind := given.kind or given.input_type):
        parser.error("give the kind of input: PyTorch or Text")
    if kind == "Text" and not (given.ranks and given.passes and given.ranks <= MAX_RANKS):
        parser.error(f"Text needs --num-npus (at most {MAX_RANKS}) and --num-passes")
    with one_message():
        if kind == "Text":
            traces = workload_traces(given.input, given.ranks, given.passes)
            write_traces(traces, range(given.ranks), given.output.parent, given.output.name)
            print(f"Wrote {given.output}.0.et to {given.output}.{given.ranks - 1}.et.")
            return
        _say(convert_rank([Sources(linked=given.input)], given.output), given.output)
        if given.simulate:
            step_ms = estimate([read_trace(given.output)], WhatIf())["estimated_ms"]
            print(f"Estimate from the critical path: a step takes {step_ms:.4g} ms.")
