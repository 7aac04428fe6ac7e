"""Whole steps under eager PyTorch, hotloop and Inductor, with the saving that was projected from a trace.

python benchmarks/models.py FOLDER [--threads 2] [--budget 60]

It runs `hotloop accelerate` on each model that FOLDER has no result for, and writes FOLDER/models.csv.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import pandas as pd

from hotloop.accelerate.run import RESULT, read_result
from hotloop.experiment.report.table import FORMAT
from hotloop.pages.spreadsheets import write_csv

PUBLISHED = ("hub:microsoft/resnet-18", "hub:sentence-transformers/all-MiniLM-L6-v2")
STEPS = {
    "training": ("transformer", "cnn", "mlp"),
    "inference": (*PUBLISHED, "decoder_block", "transformer_block", "transformer", "cnn", "mlp"),
}


def summary(result: dict) -> dict:
    eager, *compiled = result["measured"]
    row = {"eager_ms": eager["step_ms"]}
    for each in compiled:
        if each["status"] != "ok":
            sys.exit(f"{result['source']}: {each['backend']} {each['status']}: {each['reason']}")
        row |= {each["backend"] + end: each["speedup" + end] for end in ("", "_low", "_high")}
    row |= {
        "projected_saving_ms": result["traced_ms"] - result["projected_ms"],
        "saving_ms": eager["step_ms"] * (1 - 1 / row["hotloop"]),
        "first_call_s": compiled[0]["first_call_s"],
        "error": compiled[0]["error"],
    }
    machine = {"threads": result["options"]["threads"], "cpu": result["cpu"]}
    return {key: float(f"{value:.4g}") for key, value in row.items()} | machine


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", default="2")
    parser.add_argument("--budget", default="60")
    arguments = parser.parse_args()
    command = [Path(sys.executable).with_name("hotloop"), "accelerate", "--seconds", "5"]
    command += ["--threads", arguments.threads, "--budget", arguments.budget]
    rows = []
    for step, models in STEPS.items():
        for model in models:
            name = model.split("/")[-1]
            folder = arguments.folder / f"{name}-{step}"
            if not (folder / RESULT).exists():
                mode = ["--inference"] if step == "inference" else []
                subprocess.run([*command, *mode, model, "-o", folder], check=True)
            rows.append(
                {"version": FORMAT.version, "model": name, "step": step, **summary(read_result(folder))}
            )
            write_csv(pd.DataFrame(rows), arguments.folder / "models.csv")
