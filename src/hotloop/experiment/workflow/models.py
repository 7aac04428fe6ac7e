"""The models that a config asks for: the run's own, and named variants of it."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from hotloop.costmodel.names import PREDICTORS, TWICE
from hotloop.costmodel.plugins import ARCHITECTURES, FEATURES, GROUPS, NETWORKS, load_plugins
from hotloop.dataset.searches import NAME
from hotloop.experiment.workflow.config import Config
from hotloop.experiment.workflow.home import stored_file
from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic, write_text

OWN = "model"
"""The name of the run's own model, beside its variants."""
_DESIGN = ("architecture", "without", "width", "members")


def plan_variants(model: Config, origin: str) -> dict[str, Config]:
    """By name, the complete settings of each, beginning with the run's own."""
    load_plugins(model["plugins"])
    usual = {key: value for key, value in model.items() if key != "variants"}
    found: dict[str, Config] = {}
    found[OWN] = _settings(usual, {"seeds": 1}, found, f"{origin}: `{OWN}`")
    for variant in model["variants"]:
        if (name := variant["name"]) in (*found, *PREDICTORS, TWICE):
            raise HotloopError(
                f"{origin}: the name `{name}` in model.variants is already taken. Choose another."
            )
        own = {key: value for key, value in variant.items() if value is not None and key != "name"}
        found[name] = _settings(usual, own, found, f"{origin}: `{name}`")
    return found


def _settings(usual: Config, own: Config, earlier: Mapping[str, Config], origin: str) -> Config:
    """A model that goes on from another keeps its design. One that only inherits `fine_tune` may differ."""
    settings = usual | own
    _check_choices(origin, "architecture", [settings["architecture"]], [*ARCHITECTURES, *NETWORKS])
    _check_choices(origin, "group of features", settings["without"], [*GROUPS, *FEATURES])
    if set(settings["without"]) >= {*GROUPS, *FEATURES}:
        raise HotloopError(f"{origin} has no features left. Shorten its `without`.")
    if isinstance(start := settings["fine_tune"], str):
        if start == OWN or start not in earlier:
            raise HotloopError(f"{origin} fine-tunes `{start}`, which is no earlier variant.")
        design = {key: earlier[start][key] for key in _DESIGN}
        changed = [key for key in _DESIGN if own.get(key, design[key]) != design[key]]
        settings |= design
    else:
        changed = ["architecture"] * (settings["architecture"] != "additive")
        changed += ["without"] * (set(settings["without"]) != set(FEATURES))
        changed += [key for key in ("width", "members") if key in own]
    if changed and own.get("fine_tune"):
        raise HotloopError(
            f"{origin} cannot change `{changed[0]}` of the model that it fine-tunes. Set `fine_tune: false`."
        )
    return settings | ({"fine_tune": False} if changed else {})


def _check_choices(origin: str, kind: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [name for name in given if name not in known]:
        raise HotloopError(f"{origin} names the {kind} `{unknown[0]}`. Choose from: {', '.join(known)}.")


def search_files(folders: Sequence[str], origin: str) -> list[str]:
    """The measurements in these folders and below them."""
    files = []
    for folder in (Path(each).expanduser() for each in folders):
        if not (own := sorted(folder.rglob(NAME))):
            raise HotloopError(
                f"{folder}: holds no {NAME}. Name a folder that `hotloop tune -o` has written."
            )
        files += own
    for file in files:
        if file.resolve().is_relative_to(Path("results").resolve()):
            raise HotloopError(
                f"{origin}: {file} is the search of a suite's kernel, and evaluation kernels must not "
                "train the model. Keep dataset.searches and the suites apart."
            )
    return list(map(str, files))


def train_model(
    settings: Mapping[str, Any], seed: int, files: Mapping[str, Sequence[str]], folder: Path, baselines: bool
) -> None:
    """`files` are the features of the `dataset` and the `kernels`, and perhaps a model to `start` from."""
    from hotloop.costmodel.evaluate import predictions, summary
    from hotloop.costmodel.examples import read_examples
    from hotloop.costmodel.predict import SHIPPED, CostModel
    from hotloop.costmodel.train import Settings, train

    load_plugins(settings["plugins"])
    examples = read_examples(list(map(Path, files["dataset"])), folder)
    splits = {name: examples.select(own) for name, own in _split(examples, settings).items()}
    splits["kernels"] = read_examples(list(map(Path, files["kernels"])), folder)
    start = CostModel.load(next(iter(files["start"]), SHIPPED)) if settings["fine_tune"] else None
    own = Settings(**{each.name: {**settings, "seed": seed}[each.name] for each in fields(Settings)})
    model, curve = train(splits["train"], splits["validation"], own, start, folder)
    predicted = predictions(model, splits, seed, baselines)

    model.save(folder / "model.npz")
    write_text(folder / "curve.csv", curve.to_csv(index=False))
    metrics = summary(predicted, splits) | {"fine_tuned": start is not None}
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2))
    with atomic(folder / "predictions.parquet") as scratch:
        predicted.to_parquet(scratch)


def _split(examples: Sequence[Any], settings: Mapping[str, Any]) -> dict[str, list[int]]:
    """The test programs are the same for every variant. The others are those that it may learn from."""
    from hotloop.costmodel.split import position_of, split_of

    splits: dict[str, list[tuple[float, int]]] = {"train": [], "validation": [], "test": []}
    machine = re.compile(rf"(?<!\w){re.escape(settings['machine'] or '')}(?!\w)")
    tested: set[str] = set()
    for number, example in enumerate(examples):
        split = split_of(example.program, settings["validation_share"], settings["test_share"])
        if split == "test" or not settings["machine"] or machine.search(example.machine):
            splits[split].append((position_of(f"order {example.program}"), number))
        if split == "test":
            tested.add(example.program)
    _check_test_programs(tested)
    if not splits["train"] and settings["machine"]:
        known = "; ".join(sorted({example.machine for example in examples}))
        raise HotloopError(
            f"No training program is from a machine `{settings['machine']}`. There are: {known}."
        )
    # A smaller set is part of every larger one, and chooses its epoch on as much smaller a validation set.
    share = min((settings["programs"] or len(examples)) / max(len(splits["train"]), 1), 1)
    for name in ("train", "validation"):
        splits[name] = sorted(splits[name])[: max(round(share * len(splits[name])), 1)]
    return {name: sorted(number for _, number in own) for name, own in splits.items()}


def _check_test_programs(programs: set[str]) -> None:
    """The shipped model is a baseline in every run, and the start of most models."""
    from hotloop.costmodel.split import SHIPPED_TEST_SHARE, position_of
    from hotloop.dataset.merge import stored_programs

    if (beyond := {each for each in programs if position_of(each) >= SHIPPED_TEST_SHARE}) and (
        seen := beyond.intersection(stored_programs(stored_file("results/reference/dataset.parquet")))
    ):
        raise HotloopError(
            f"{len(seen)} of the test programs have trained the shipped model or chosen its epoch. "
            f"Set model.test_share to at most {SHIPPED_TEST_SHARE}."
        )
