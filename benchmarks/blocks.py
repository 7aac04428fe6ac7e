"""Memory-bound blocks under eager PyTorch, hotloop and Inductor.

python benchmarks/blocks.py OUT.csv [--threads 2] [--budget 60] [--backward | --unseen]
"""

import argparse
from pathlib import Path
from statistics import geometric_mean, median

import pandas as pd
import torch
import unseen_blocks
from torch.nn import functional

from hotloop.accelerate.measure import largest_error
from hotloop.experiment.cold import cold_cache
from hotloop.experiment.report.table import FORMAT
from hotloop.measure.machine import cpu_name
from hotloop.measure.memory import keep_heap
from hotloop.measure.race import race_functions
from hotloop.measure.statistics import paired_speedup
from hotloop.pages.spreadsheets import write_csv


def rms_norm_residual(x, residual, weight):
    h = x + residual
    return h * torch.rsqrt(h.pow(2).mean(-1, keepdim=True) + 1e-6) * weight, h


def swiglu(x):
    gate, signal = x.chunk(2, -1)
    return (functional.silu(gate) * signal,)


def rotary(query, key, cos, sin):
    def rotated(x):
        low, high = x.chunk(2, -1)
        return x * cos + torch.cat((-high, low), -1) * sin

    return rotated(query), rotated(key)


def masked_softmax(scores, hidden):
    return (torch.softmax((scores * 0.125).masked_fill(hidden, -torch.inf), -1),)


def bias_gelu_norm(x, bias, residual, weight, shift):
    return (functional.layer_norm(functional.gelu(x + bias) + residual, weight.shape, weight, shift),)


def inputs_of(name, scale=1):
    """For 2,048 tokens, at the widths of a model of a few hundred million parameters."""
    randn, tokens = torch.randn, 2048 // scale
    return {
        "rms_norm_residual": lambda: (randn(tokens, 1024), randn(tokens, 1024), randn(1024)),
        "swiglu": lambda: (randn(tokens, 2 * 1408),),
        "rotary": lambda: (
            *(randn(tokens // 256, 16, 256, 64) for _ in "qk"),
            randn(256, 64),
            randn(256, 64),
        ),
        "masked_softmax": lambda: (
            randn(tokens // 256, 4, 256, 256),
            torch.ones(256, 256, dtype=bool).triu(1),
        ),
        "bias_gelu_norm": lambda: (
            randn(tokens, 1024),
            randn(1024),
            randn(tokens, 1024),
            randn(1024),
            randn(1024),
        ),
        "adamw": lambda: (randn(tokens, 1024), randn(tokens, 1024)),
    }[name]()


def contender(name, backend, budget, backward):
    """A function that runs the block once, and returns its results and any gradients."""
    torch.manual_seed(0)
    function, inputs = (
        (globals().get(name), inputs_of(name)) if name in BLOCKS else getattr(unseen_blocks, name)()
    )
    options = {"options": {"budget": budget}} if backend == "hotloop" else {}
    compiled = (lambda f: f) if backend == "eager" else lambda f: torch.compile(f, backend=backend, **options)
    if name == "adamw":
        weight = torch.nn.Parameter(inputs[0])
        weight.grad, optimiser = inputs[1], torch.optim.AdamW([weight], lr=0.1)
        update = compiled(lambda: optimiser.step())
        return lambda: (update(), [weight.detach(), *optimiser.state[weight].values()])[1]
    block = compiled(function)
    if not backward:
        return lambda: block(*inputs)
    trained = [
        each.requires_grad_()
        for each in inputs[: 2 if name == "rotary" else None]
        if each.is_floating_point()
    ]
    seeds = [torch.randn_like(each) for each in function(*inputs)]

    def both():
        results = block(*inputs)
        return [*(each.detach() for each in results), *torch.autograd.grad(results, trained, seeds)]

    return both


def measure(name, budget, backward):
    torch.compiler.reset()
    calls = {each: contender(name, each, budget, backward) for each in ("eager", "hotloop", "inductor")}
    for _ in range(3):
        results = {each: call() for each, call in calls.items()}
    errors = {each: largest_error(results[each], results["eager"]) for each in ("hotloop", "inductor")}
    assert max(errors.values()) < 1e-5, errors
    times = dict(zip(calls, race_functions(list(calls.values()), 31, 0.03), strict=True))
    row = {"block": name, **{f"{each}_ms": 1000 * median(own) for each, own in times.items()}}
    for rival in ("eager", "inductor"):
        names = (f"over_{rival}", f"over_{rival}_low", f"over_{rival}_high")
        row |= zip(names, paired_speedup(times[rival], times["hotloop"]), strict=True)
    return {key: value if key == "block" else float(f"{value:.4g}") for key, value in row.items()} | {
        "error": float(f"{errors['hotloop']:.2g}")
    }


BLOCKS = ("rms_norm_residual", "swiglu", "rotary", "masked_softmax", "bias_gelu_norm", "adamw")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--backward", action="store_true", help="Time the gradients too.")
    parser.add_argument(
        "--unseen", action="store_true", help="Those of unseen_blocks.py, with the usual allocator."
    )
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    if not arguments.unseen:
        keep_heap()  # Page faults would slow down eager PyTorch most, by up to five times.
    rows = []
    for block in unseen_blocks.BLOCKS if arguments.unseen else BLOCKS[: -1 if arguments.backward else None]:
        with cold_cache():
            rows.append(measure(block, arguments.budget, arguments.backward))
        print(rows[-1], flush=True)
    machine = {"budget": arguments.budget, "threads": arguments.threads, "cpu": cpu_name()}
    write_csv(pd.DataFrame({"version": FORMAT.version, **row, **machine} for row in rows), arguments.output)
    for rival in ("eager", "inductor"):
        gains = [row[f"over_{rival}"] for row in rows]
        print(f"Over {rival}: {geometric_mean(gains):.2f}, and at least {min(gains):.2f}")
