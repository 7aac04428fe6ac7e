"""The workload profile of a set of programs, and the generator config that follows from it."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from hotloop.programs.program import Program
from hotloop.programs.pysurvey import survey_source
from hotloop.programs.survey import Survey, survey_tree
from hotloop.programs.traits import GROUPS
from hotloop.support.errors import HotloopError
from hotloop.support.formats import Format

FORMAT = Format("a workload profile", "Name a copy of a run's results/profile/kernels.json.")
BLEND = 0.15
"""The share that the generator's defaults keep, so that what a suite lacks still turns up."""

_DTYPES = {
    "dtype.f32": ("float16", "float32", "complex64"),
    "dtype.f64": ("float64", "complex128"),
    "dtype.i32": ("int8", "int16", "int32", "uint8", "uint16", "uint32"),
    "dtype.i64": ("int64", "uint64"),
}
_FLOAT_OPS = {
    "add": "arith.addf", "subtract": "arith.subf", "multiply": "arith.mulf", "divide": "arith.divf",
    "negate": "arith.negf", "max": "arith.maximumf", "min": "arith.minimumf", "select": "arith.select",
    "abs": "math.absf", "power": "math.powf",
    **{name: f"math.{name}" for name in ("sqrt", "exp", "log", "tanh", "sin", "cos")},
}  # fmt: skip
_INTEGER_OPS = {
    "add": "arith.addi", "subtract": "arith.subi", "multiply": "arith.muli", "divide": "arith.divsi",
    "remainder": "arith.remsi", "and": "arith.andi", "or": "arith.ori", "xor": "arith.xori",
    "shift": "arith.shrsi", "max": "arith.maxsi", "min": "arith.minsi",
}  # fmt: skip
_CHANCES = {
    "triangular": "triangular", "permuted": "permuted", "timeLoop": "time loop", "temporary": "temporary",
    "inPlace": "in place",
}  # fmt: skip


def profile_programs(programs: Iterable[Program]) -> dict[str, Any]:
    """Aggregate statistics in which every program weighs the same, however long it is."""
    trees, sources = [], []
    for program in programs:
        trees.append(survey_tree(program))
        if program.source:
            sources.append(survey_source(program.source))
    if not trees:
        raise HotloopError("There are no programs to profile. Name at least one kernel.")
    return {"version": FORMAT.version, **_aggregate(trees), "source": _aggregate(sources)}


def _aggregate(surveys: list[Survey]) -> dict[str, Any]:
    shares: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    means: dict[str, list[float]] = defaultdict(list)
    for survey in surveys:
        for title, counts in survey.histograms.items():
            for label, count in counts.items():
                shares[title][label] += count / counts.total()
        for title, samples in survey.samples.items():
            means[title].append(statistics.fmean(samples))
    return {
        "programs": len(surveys),
        "histograms": {title: _normalised(shares[title]) for title in sorted(shares)},
        "means": {title: round(statistics.fmean(means[title]), 4) for title in sorted(means)},
    }


def _normalised(bins: Mapping[str, float]) -> dict[str, float]:
    """Numbers in their order, other labels by falling share."""
    shares = {label: round(weight / sum(bins.values()), 6) for label, weight in bins.items()}
    order = sorted(shares, key=lambda label: (int(label) if label.isdigit() else -shares[label], label))
    return {label: shares[label] for label in order}


def generator_config(profile: Mapping[str, Any]) -> str:
    """Working sets keep their defaults: they decide what a measurement costs, not what programs look like."""
    histograms, means = profile["histograms"], profile["means"]
    groups: dict[str, tuple[str, Callable[[str], str | None]]] = {
        "nest": ("nest kind", lambda label: f"nest.{label}"),
        "depth": ("nest depth", lambda label: f"depth.{min(int(label), 5)}"),
        "rank": ("array rank", lambda label: f"rank.{min(int(label), 4)}"),
        "extent": ("loop extent", lambda label: f"extent.{min(int(label), 2**20)}"),
        "access": ("access pattern", lambda label: f"access.{label}"),
        "dtype": ("data type", {name: key for key, names in _DTYPES.items() for name in names}.get),
        "float": ("float operator", _FLOAT_OPS.get),
        "integer": ("integer operator", _INTEGER_OPS.get),
    }
    lines = [f"# Follows from the workload profile of {profile['programs']} programs."]
    for group, (title, key_of) in groups.items():
        defaults = GROUPS[group]
        seen = dict.fromkeys(defaults, 0.0)
        for label, share in histograms.get(title, {}).items():
            if (key := key_of(label)) in seen:
                seen[key] += share
        if total := sum(seen.values()):
            lines += ["", f"# {title}"]
            for key, share in seen.items():
                weight = (1 - BLEND) * share / total + BLEND * defaults[key] / sum(defaults.values())
                lines.append(f"{key} = {100 * weight:.2f}")

    lines += ["", "# structure"]
    lines += [
        f"chance.{key} = {min(max(means[title], 0.05), 0.9):.2f}"
        for key, title in _CHANCES.items()
        if title in means
    ]
    # DaCe makes a nest of every NumPy operator, so the source tells how many belong to one statement.
    per_nest = means.get("operators per nest", 1)
    per_statement = profile["source"]["means"].get("operators per statement", per_nest)
    statements = means["nests per program"] * max(per_nest, 1) / max(per_statement, 1)
    lines.append(f"expression.operators = {min(per_statement, 8):.2f}")
    lines.append(f"_gen.geometricProb = {min(max(1 / max(statements, 1), 0.2), 0.8):.2f}")
    return "\n".join(lines) + "\n"
