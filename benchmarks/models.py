"""Whole models under eager PyTorch, hotloop, Inductor and ONNX Runtime, in turns in one process.

python benchmarks/models.py OUT.csv [--threads 2] [--budget 120] [--only NAME ...]

It adds the rows that OUT.csv lacks. It needs the extras `hub` and `onnx`, and downloads 600 MB.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import onnxruntime
import pandas as pd
import torch
import unseen_models
from torch.utils._pytree import tree_map_only

from hotloop.accelerate.backend import Compiler
from hotloop.accelerate.measure import TOLERANCE, compare_steps, largest_error
from hotloop.bench.frontends.base import call
from hotloop.bench.frontends.pytorch.flat import Flat
from hotloop.bench.networks.load import BUNDLED, build_network
from hotloop.bench.networks.step import tensors_in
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
INFERENCE = (*BUNDLED, *PUBLISHED, *unseen_models.MODELS)
STEPS = {"default": INFERENCE, "frozen": INFERENCE, "training": (*BUNDLED, *unseen_models.MODELS)}
TURNS, TURN_S = 15, 0.05


def network(name):
    torch.manual_seed(0)
    if name in unseen_models.MODELS:
        return getattr(unseen_models, name)()
    return build_network(f"hub:{PUBLISHED[name]}" if name in PUBLISHED else name)


def generate(model, inputs):
    """The logits of each step. The tokens are given, so that a near tie sends no contender another way."""
    words, cache, logits = inputs["input_ids"], None, []
    for part in (words[:, :PROMPT], *words[:, PROMPT : PROMPT + GENERATED].split(1, 1)):
        reply = model(input_ids=part, past_key_values=cache, use_cache=True)
        cache = reply.past_key_values
        logits.append(reply.logits[:, -1])
    return logits


def under_onnx_runtime(model, inputs):
    given = tuple(tensors_in(inputs))
    with tempfile.TemporaryDirectory() as folder:
        torch.onnx.export(Flat(model, inputs).eval(), given, path := f"{folder}/model.onnx", verbose=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry(
            "session.force_spinning_stop", "1"
        )  # Or it would slow the next turn.
        session = onnxruntime.InferenceSession(path, options)
    feed = {each.name: x.numpy() for each, x in zip(session.get_inputs(), given, strict=True)}
    return lambda: list(map(torch.from_numpy, session.run(None, feed)))


@torch.no_grad()
def inference(name, frozen, budget):
    model, inputs = network(name)
    run = generate if name == DECODER else lambda model, inputs: tensors_in(call(model, inputs))
    models = {
        "eager": model.eval(),
        "hotloop": torch.compile(model, backend=Compiler(budget, freeze=frozen)),
        "inductor": torch.compile(copy.deepcopy(model)),
    }
    if frozen:
        models["max_autotune"] = torch.compile(copy.deepcopy(model), mode="max-autotune")
    calls = {each: lambda own=own: run(own, inputs) for each, own in models.items()}
    if frozen and name != DECODER:
        calls["onnxruntime"] = under_onnx_runtime(model, inputs)
    row, wanted, errors = {}, calls["eager"](), {}
    with torch._inductor.config.patch(freezing=frozen):
        for each in list(calls)[1:]:
            begin = time.perf_counter()
            calls[each]()
            row[f"{each}_first_s"] = time.perf_counter() - begin
            errors[each] = largest_error(calls[each](), wanted)
        times = race_functions(list(calls.values()), TURNS // (3 if name == DECODER else 1), TURN_S)
    if not frozen:
        for weight in model.parameters():
            weight.data.mul_(0.9).add_(1e-3)
        larger = tree_map_only(torch.Tensor, lambda x: torch.cat([x, x, x[:1]]), inputs)
        for each, given in {"other weights": inputs, "another batch": larger}.items():
            errors[each] = largest_error(run(models["hotloop"], given), run(model, given))
    assert max(errors.values()) < TOLERANCE["inference"], errors
    worst = max(error for each, error in errors.items() if each == "hotloop" or each not in calls)
    return row | {"error": worst}, dict(zip(calls, times, strict=True))


def training(name, budget):
    backends = {"hotloop": Compiler(budget), "inductor": "inductor"}
    rows, times = compare_steps(name, *network(name), False, backends, 2)
    assert all(row["status"] == "ok" for row in rows), rows
    firsts = {f"{row['backend']}_first_s": row["first_call_s"] for row in rows[1:]}
    return firsts | {"error": rows[1]["error"]}, times


def measure(name, step, budget):
    torch.compiler.reset()
    row, times = training(name, budget) if step == "training" else inference(name, step == "frozen", budget)
    row |= {f"{each}_ms": 1000 * median(own) for each, own in times.items()}
    for rival in (each for each in times if each != "hotloop"):
        names = (f"over_{rival}", f"over_{rival}_low", f"over_{rival}_high")
        row |= zip(names, paired_speedup(times[rival], times["hotloop"]), strict=True)
    machine = {"budget": budget, "threads": torch.get_num_threads(), "cpu": cpu_name()}
    figures = {key: float(f"{value:.4g}") for key, value in row.items()}
    return {"version": FORMAT.version, "model": name, "step": step, **figures, **machine}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--budget", type=float, default=120)
    parser.add_argument("--only", nargs="+", default=INFERENCE)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    # The contenders share the models' code, and beyond this many graphs PyTorch would run one eagerly.
    torch._dynamo.config.recompile_limit = 64
    torch._dynamo.config.fail_on_recompile_limit_hit = True
    rows = pd.read_csv(arguments.output).to_dict("records") if arguments.output.exists() else []
    for step, models in STEPS.items():
        for model in (each for each in models if each in arguments.only):
            if (model, step) not in {(row["model"], row["step"]) for row in rows}:
                rows.append(measure(model, step, arguments.budget))
                print(rows[-1], flush=True)
                write_csv(pd.DataFrame(rows), arguments.output)
        if gains := [row["over_inductor"] for row in rows if row["step"] == step]:
            print(f"{step}: {geometric_mean(gains):.2f} over Inductor, and at least {min(gains):.2f}")
