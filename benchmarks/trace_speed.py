"""CPU time and peak memory of linking and converting, for whole commands with their start-up.

Usage: python benchmarks/trace_speed.py FOLDER NODES [BIN_OF_MLC_CHAKRA]

It records a small model's steps into FOLDER until the host trace has about NODES ops, unless they are there,
and writes FOLDER/conversion.csv.
"""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median

import pandas as pd

from hotloop.experiment.report.table import FORMAT
from hotloop.measure.machine import cpu_name
from hotloop.pages.spreadsheets import write_csv

RECORD = """
import sys, torch, hotloop
layer = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
optimiser, x = torch.optim.AdamW(layer.parameters()), torch.ones(2, 8, 32)
def step():
    optimiser.zero_grad()
    layer(x).sum().backward()
    optimiser.step()
step()
with torch.profiler.profile() as counted:
    step()
with hotloop.capture(sys.argv[1]) as recording:
    for _ in range(round(int(sys.argv[2]) / len(counted.events()))):
        with recording.step():
            step()
"""


def cost(folder: Path, *commands: str) -> tuple[float, float]:
    """CPU seconds of them all, and the MiB of the largest."""
    seconds = peak = 0.0
    for command in commands:
        process = subprocess.Popen(
            command.split("|"), cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command} failed")
        seconds, peak = seconds + usage.ru_utime + usage.ru_stime, max(peak, usage.ru_maxrss / 1024)
    return seconds, peak


def two_commands(programs: Path) -> tuple[str, str]:
    files = "--chakra-host-trace|host.0.json|--chakra-device-trace|kineto.0.json|--output-file|linked.json"
    return (
        f"{programs}/chakra_trace_link|--rank|0|{files}",
        f"{programs}/chakra_converter|PyTorch|--input|linked.json|--output|t.et",
    )


def main(name: str, nodes: str, theirs: str | None = None) -> None:
    folder, ours = Path(name), Path(sys.executable).parent
    if not (folder / "host.0.json").exists():
        subprocess.run([sys.executable, "-c", RECORD, folder, nodes], check=True, stderr=subprocess.DEVNULL)
    with (folder / "host.0.json").open("rb") as file:
        count = sum(b'"ctrl_deps"' in line for line in file)
    print(f"{count:,} host nodes")
    convert = f"{ours}/hotloop|trace|convert|--host|host.0.json|--device|kineto.0.json|-o|t.et"
    ways: dict[str, tuple[str, ...]] = {"hotloop trace convert": (convert,)}
    if theirs:
        ways["hotloop's two drop-in commands"] = two_commands(ours)
        ways["mlc-chakra"] = two_commands(Path(theirs).absolute())
    rounds = [{way: cost(folder, *commands) for way, commands in ways.items()} for _ in range(3)]
    rows = []
    for way in ways:
        seconds, peak = map(median, zip(*(each[way] for each in rounds), strict=True))
        each = f"{1e6 * seconds / count:.0f} us and {1024 * peak / count:.1f} KiB per node"
        print(f"{way}: {seconds:.2f} s, {peak:.0f} MiB; {each}")
        row = {"host_nodes": count, "command": way, "cpu_s": round(seconds, 2), "peak_mib": round(peak)}
        rows.append({"version": FORMAT.version, **row, "cpu": cpu_name()})
    write_csv(pd.DataFrame(rows), folder / "conversion.csv")


if __name__ == "__main__":
    main(*sys.argv[1:])
