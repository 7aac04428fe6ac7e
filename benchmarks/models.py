"""Whole models under eager PyTorch, hotloop, Inductor and ONNX Runtime, in turns in one process.

python benchmarks/models.py OUT.csv [--threads 2] [--budget 120] [--only NAME ...]

It adds the rows that OUT.csv lacks, each from an empty cache.
It needs the extras `hub` and `onnx`, and downloads 600 MB.
"""

import argparse
import copy
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import onnx_peer
import pandas as pd
import torch
import unseen_models
from torch.utils._pytree import tree_map_only

from hotloop.accelerate.backend import Compiler
from hotloop.accelerate.measure import TOLERANCE, compare_steps, largest_error
from hotloop.accelerate.store import FASTER
from hotloop.bench.frontends.base import call
from hotloop.bench.networks.load import BUNDLED, build_network
from hotloop.bench.networks.step import tensors_in
from hotloop.experiment.cold import cold_cache
from hotloop.experiment.report.table import FORMAT
from hotloop.measure.machine import cpu_name
from hotloop.measure.race import race_functions
from hotloop.measure.statistics import paired_speedup
from hotloop.pages.spreadsheets import write_csv

PUBLISHED = {
    "resnet-18": "microsoft/resnet-18",
    "all-MiniLM-L6-v2": "sentence-transformers/all-MiniLM-L6-v2",
    "dinov2-small": "facebook/dinov2-small",
    "distilgpt2": "distilbert/distilgpt2",
}
DECODER, PROMPT, GENERATED = "distilgpt2", 32, 32
MODELS = (*BUNDLED, *PUBLISHED, *unseen_models.MODELS)
STEPS = ("default", "frozen", "training")
TURNS, TURN_S = 15, 0.05
RIVALS_TOLERANCE = {"training": 1e-2}
"""Wider than hotloop's, so that a rival which only just misses that stays in the comparison."""


def network(name):
    torch.manual_seed(0)
    if name in unseen_models.MODELS:
        return getattr(unseen_models, name)()
    model, inputs = build_network(f"hub:{PUBLISHED[name]}" if name in PUBLISHED else name)
    for norm in (each for each in model.modules() if name in BUNDLED and hasattr(each, "running_var")):
        norm.running_mean.normal_(0, 0.2)  # A new batch norm does nearly nothing, and would test nothing.
        norm.running_var.uniform_(0.5, 1.5)
    return model, inputs


def parts_of(inputs):
    """The tokens are given, so that a near tie sends no contender another way."""
    words = inputs["input_ids"]
    return words[:, :PROMPT], *words[:, PROMPT : PROMPT + GENERATED].split(1, 1)


def generate(model, inputs):
    """The logits of each step."""
    cache, logits = None, []
    for part in parts_of(inputs):
        reply = model(input_ids=part, past_key_values=cache, use_cache=True)
        cache = reply.past_key_values
        logits.append(reply.logits[:, -1])
    return logits


def more_rows(x):
    """They differ, so that a kernel which mixes them up is found out."""
    return torch.cat([x, x, x[:1]] if len(x) > 1 else [x, x.roll(1, -1), x.flip(-1)])


def change_weights(model, frozen):
    """Unless they are frozen, in a way that PyTorch does not count."""
    for each in (x for x in (*model.parameters(), *model.buffers()) if x.is_floating_point()):
        (each if frozen else each.data).mul_(0.9).add_(1e-3)


def assert_has_kernels(compiler):
    """After a failure PyTorch would run the model, and match itself."""
    assert any(entry.record.status == FASTER for _, entry in compiler.entries.values())


@torch.no_grad()
def inference(name, frozen, budget):
    (model, inputs), compiler = network(name), Compiler(budget, freeze=frozen)
    run = generate if name == DECODER else lambda model, inputs: tensors_in(call(model, inputs))
    settings = {"hotloop": {"backend": compiler}, "inductor": {}}
    settings |= {"max_autotune": {"mode": "max-autotune"}} if frozen else {}
    models = {"eager": model.eval()}
    models |= {each: torch.compile(copy.deepcopy(model), **own) for each, own in settings.items()}
    calls = {each: partial(run, own, inputs) for each, own in models.items()}
    if frozen and name == DECODER:
        calls["onnxruntime"] = onnx_peer.generate(model, parts_of(inputs))
    elif frozen:
        calls["onnxruntime"] = onnx_peer.forward(model, inputs)
    wanted, errors = calls["eager"](), {}
    for each in list(calls)[1:]:
        torch._dynamo.pgo.reset_code_state()  # Or the sizes that changed for one are symbolic for the next.
        with torch._inductor.config.patch(freezing=frozen and each != "hotloop"):
            calls[each]()
            errors[each] = largest_error(calls[each](), wanted)
    assert_has_kernels(compiler)
    with torch.compiler.set_stance("fail_on_recompile"):
        times = race_functions(list(calls.values()), TURNS // (3 if name == DECODER else 1), TURN_S)
    compiler.budget = 0  # Nothing more is timed.
    for each in (model, models["hotloop"]):
        change_weights(each, frozen)
    others = {"other weights": inputs, "another batch": tree_map_only(torch.Tensor, more_rows, inputs)}
    for each, given in others.items():
        errors[each] = largest_error(run(models["hotloop"], given), run(model, given))
    assert max(errors.values()) < TOLERANCE["inference"], errors
    return max(errors[each] for each in ("hotloop", *others)), dict(zip(calls, times, strict=True))


def training(name, budget):
    (model, inputs), compiler = network(name), Compiler(budget)
    for dropout in (each for each in model.modules() if isinstance(each, torch.nn.Dropout)):
        dropout.p = 0.0  # Inductor draws other random numbers, so its step could not be checked.
    backends = {"hotloop": compiler, "inductor": "inductor"}
    rows, times = compare_steps(name, model, inputs, False, backends, 2, RIVALS_TOLERANCE)
    assert rows[1]["status"] == "ok" and rows[1]["error"] <= TOLERANCE["training"], rows
    assert rows[2]["status"] != "failed", rows
    if rows[2]["status"] == "differs":
        print(f"{name}: Inductor is not timed, since {rows[2]['reason']}.")
    assert_has_kernels(compiler)
    larger = tree_map_only(torch.Tensor, more_rows, inputs)
    (_, other), _ = compare_steps(name, model, larger, False, {"hotloop": Compiler(0)}, 0)
    assert other["status"] == "ok", other
    return max(rows[1]["error"], other["error"]), times


def measure(name, step, budget):
    torch.compiler.reset()
    error, times = training(name, budget) if step == "training" else inference(name, step == "frozen", budget)
    row = {"error": error} | {f"{each}_ms": 1000 * median(own) for each, own in times.items()}
    for rival in (each for each in times if each != "hotloop"):
        names = (f"over_{rival}", f"over_{rival}_low", f"over_{rival}_high")
        row |= zip(names, paired_speedup(times[rival], times["hotloop"]), strict=True)
    figures = {key: float(f"{value:.4g}") for key, value in row.items()}
    return {"version": FORMAT.version, "model": name, "step": step, **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=120)
    parser.add_argument("--only", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    # The contenders share the models' code, and beyond this many graphs PyTorch would run one eagerly.
    torch._dynamo.config.recompile_limit = 64
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    rows = pd.read_csv(arguments.output).to_dict("records") if arguments.output.exists() else []
    run = {"budget": arguments.budget, "threads": arguments.threads, "cpu": cpu_name()}
    if any(row | run != row for row in rows):
        parser.error(f"{arguments.output} has rows of another budget, thread count or CPU. Name a new file.")
    for step in STEPS:
        for model in (each for each in MODELS if each in arguments.only):
            if (model, step) not in {(row["model"], row["step"]) for row in rows}:
                with cold_cache():
                    rows.append(measure(model, step, arguments.budget) | run)
                print(rows[-1], flush=True)
                write_csv(pd.DataFrame(rows), arguments.output)
        gains = [row.get("over_inductor") for row in rows if row["step"] == step]
        if gains := list(filter(pd.notna, gains)):
            print(f"{step}: {geometric_mean(gains):.2f} over Inductor, and at least {min(gains):.2f}")
