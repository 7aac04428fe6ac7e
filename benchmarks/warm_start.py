"""A model's first call in a new process whose cache is warm, under hotloop and Inductor in turns.

python benchmarks/warm_start.py OUT.csv [NAME ...]
"""

import subprocess
import sys
import time
from pathlib import Path
from statistics import median

TURNS, THREADS = 3, 2


def first_call(name, backend):
    """Wall time, since Inductor starts other processes even with a warm cache."""
    import torch
    from models import call, network

    torch.set_num_threads(THREADS)
    model, inputs = network(name)
    options = {"budget": 0} if backend == "hotloop" else None
    begin = time.perf_counter()
    with torch.no_grad():
        call(torch.compile(model.eval(), backend=backend, options=options), inputs)
    return time.perf_counter() - begin


def measure(name):
    times = {"hotloop": [], "inductor": []}
    for _ in range(1 + TURNS):
        for backend, own in times.items():
            command = [sys.executable, __file__, "--once", name, backend]
            own.append(float(subprocess.check_output(command, text=True).split()[-1]))
    return {f"{backend}_s": round(median(own[1:]), 2) for backend, own in times.items()}


if __name__ == "__main__" and sys.argv[1] == "--once":
    print(first_call(*sys.argv[2:]))
elif __name__ == "__main__":
    import pandas as pd

    from hotloop.experiment.report.table import write_versioned
    from hotloop.measure.machine import cpu_name

    names = sys.argv[2:] or ["cnn", "decoder_block", "resnet-18", "all-MiniLM-L6-v2"]
    rows = [{"model": name, **measure(name), "threads": THREADS, "cpu": cpu_name()} for name in names]
    write_versioned(pd.DataFrame(rows), Path(sys.argv[1]))
