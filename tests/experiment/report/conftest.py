"""A made-up run, so that the page can be checked against numbers known in advance."""

import numpy as np
import pandas as pd
import pytest

from hotloop.costmodel.names import PREDICTORS
from hotloop.experiment.report.run import Run
from hotloop.experiment.report.table import count_failures

MACHINE = {
    "cpu": "Test CPU", "cores": 2, "l1_bytes": 2**15, "l2_bytes": 2**19, "l3_bytes": 0, "compiler": "g++ 12",
    "flags": "-O3", "blas": "OpenBLAS 0.3", "dace": "2.0", "threads": 2,
}  # fmt: skip


def comparison(kernels):
    """From the milliseconds of original, auto_optimize, NumPy and hotloop by kernel. None is a crash."""
    rows = []
    for kernel, times in kernels.items():
        baseline, reference = ("auto_optimize", times[1]) if times[1] else ("original", times[0])
        for contender, time in zip(("original", "auto_optimize", "numpy", "hotloop"), times, strict=True):
            row = {
                "suite": "s",
                "kernel": kernel,
                "preset": "S",
                "contender": contender,
                "baseline": baseline,
            }
            row |= {"status": "ok" if time else "crash", "reason": "" if time else f"{kernel} broke"}
            speedup, slack = reference / time if time else np.nan, 1 if contender == baseline else 1.1
            row |= {"speedup": speedup, "speedup_low": speedup / slack, "speedup_high": speedup * slack}
            rows.append(row | {"median_ms": time, "waiting": 0.4 if kernel == "crowded" else 0.01} | MACHINE)
    return count_failures(pd.DataFrame(rows))


@pytest.fixture
def make_comparison():
    return comparison


@pytest.fixture
def make_run():
    def make(kernels, rows=30):
        candidates = [{"status": "ok", "reason": "", "median_s": 0.002, "predicted_s": 0.003}]
        scores = {"mape": 0.25, "spearman": 0.81, "ndcg_at_1": 0.93}
        metrics = dict.fromkeys(PREDICTORS, scores)
        split = {"programs": 3, "rows": 9, "metrics": None}
        profile = {"histograms": {"Nest depth": {"1": 0.25, "2": 0.75}}}
        dataset = {"program_id": "p", "status": ["ok"] * rows + ["wrong"] * 7, "reason": "differs"}
        predictions = {
            "split": "test",
            "program": "p",
            "untransformed": False,
            "measured": [1, 2],
            "model": 1.5,
        }
        curve = {
            "epoch": [0, 1],
            "training_loss": [2, 1],
            "validation_loss": [2, 1.5],
            "chosen": [False, True],
        }
        return Run(
            config={
                "tune": {"budget": 60, "mode": "hybrid"},
                "generator": {"fit": True, "profile": None},
                "dataset": {"folders": []},
            },
            comparison=comparison(kernels),
            tunings={
                ("s", kernel): {
                    "summary": "Faster.",
                    "changes": [f"Tiled {kernel}"],
                    "candidates": candidates,
                    "seconds": 60,
                }
                if times[3]
                else {"status": "crash", "reason": f"{kernel} broke"}
                for kernel, times in kernels.items()
            },
            dataset=pd.DataFrame(dataset | MACHINE),
            metrics={
                "splits": {
                    "train": split,
                    "validation": split,
                    "test": split | {"metrics": metrics},
                    "kernels": split,
                },
                "fine_tuned": True,
            },
            curve=pd.DataFrame(curve),
            predictions=pd.DataFrame(predictions),
            kernel_profile=profile,
            dataset_profile=profile,
        )

    return make
