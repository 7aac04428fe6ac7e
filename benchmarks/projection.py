"""The saving that `hotloop accelerate` projects from a trace, beside the one that it then measures.

python benchmarks/projection.py OUT.csv [--threads 2] [--budget 60]
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import hotloop
from hotloop.experiment.report.table import FORMAT
from hotloop.pages.spreadsheets import write_csv

STEPS = {
    "cnn": "training",
    "transformer": "training",
    "decoder_block": "inference",
    "hub:microsoft/resnet-18": "inference",
    "hub:sentence-transformers/all-MiniLM-L6-v2": "inference",
}


def measure(model, step, **options):
    with tempfile.TemporaryDirectory() as folder:
        result = hotloop.accelerate_model(
            model, folder, inference=step == "inference", inductor=False, **options
        )
    eager, ours = result["measured"]
    figures = {
        "eager_ms": eager["step_ms"],
        "projected_saving_ms": result["traced_ms"] - result["projected_ms"],
        "saving_ms": eager["step_ms"] * (1 - 1 / ours["speedup"]),
    }
    figures["error"] = figures["projected_saving_ms"] / figures["saving_ms"] - 1
    row = {"version": FORMAT.version, "model": model.split("/")[-1], "step": step}
    return (
        row
        | {key: float(f"{value:.4g}") for key, value in figures.items()}
        | options
        | {"cpu": result["cpu"]}
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=60)
    arguments, rows = parser.parse_args(), []
    for model, step in STEPS.items():
        rows.append(measure(model, step, budget=arguments.budget, threads=arguments.threads))
        print(rows[-1], flush=True)
        write_csv(pd.DataFrame(rows), arguments.output)
