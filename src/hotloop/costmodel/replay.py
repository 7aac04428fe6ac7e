"""From measured rows to training examples. Schedules are replayed, so new features need no new timing."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import Featuriser
from hotloop.costmodel.hardware import Hardware
from hotloop.costmodel.split import SEARCHED
from hotloop.dataset.origin import program_of
from hotloop.dataset.searches import SEARCH, read_search
from hotloop.dataset.table import MACHINE
from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate, Space
from hotloop.support.cache import key
from hotloop.support.errors import HotloopError
from hotloop.tree.nodes import Tree
from hotloop.tree.signature import signature

_ANY_SIZE = 1000
_log = logging.getLogger(__name__)


def replay_examples(measurements: pd.DataFrame, details: bool = True) -> Iterator[Example]:
    """One example for each program and machine on which its untransformed row was measured."""
    verified = measurements[(measurements["status"] == "ok") & (measurements["median_s"] > 0)]
    for (program_id, *_), rows in verified.groupby(["program_id", *MACHINE]):
        rows = rows.drop_duplicates("schedule").sort_values("baseline", ascending=False, kind="stable")
        first = rows.iloc[0]
        if not first["baseline"]:
            _log.warning("%s is left out: its untransformed row failed", first["path"])
            continue
        program, hardware = program_of(first), Hardware.of(first)
        space, featurise = Space(program), Featuriser(program.sizes(), hardware)
        example = Example(str(program_id), hardware, [], [], [], first["cpu"])
        for row in rows.itertuples():
            try:
                tree = space.replay(Schedule.parse(row.schedule)).tree
            except IllegalError as error:  # DaCe's passes have a time limit, which a busy machine can exceed.
                _log.warning("a row of %s is left out: %s", row.path, error)
                continue
            example.schedules.append(row.schedule)
            example.features.append(featurise(tree, details))
            # Speedups are from the same moments as the baseline, where the rows' own times need not be.
            example.seconds.append(first["median_s"] / row.speedup)
            nests = np.array(() if row.nest_s is None or len(row.nest_s) != len(tree.body) else row.nest_s)
            example.nests.append(nests / nests.sum() if len(nests) else nests)
            example.second_speedups.append(row.second_speedup)
        yield example


def searched_examples(
    files: Iterable[Path], details: bool = True, kernels: Mapping[str, str] | None = None
) -> Iterator[Example]:
    """One from each search's `measurements.json`. Its first schedule stands for the untransformed one.

    `kernels` are the names of those that must not train the model, by `sizeless` signature.
    """
    for path in files:
        search = read_search(path)
        program = sizeless(search.tree)
        if kernel := (kernels or {}).get(program):
            raise HotloopError(
                f"{path}: this is a search of the suite's kernel {kernel}, and evaluation kernels must not "
                "train the model. Keep dataset.searches and the suites apart."
            )
        hardware, start = Hardware.of(search.machine), Candidate(Schedule(), None, search.tree)
        featurise = Featuriser(search.sizes, hardware)
        try:
            trees = [start.after(Schedule.parse(text).actions).tree for text in search.seconds]
        except HotloopError as error:
            raise SEARCH.damaged(path, error) from None
        if len(trees) < 2:
            _log.warning("%s is left out: it has fewer than two measured schedules", path)
            continue
        yield Example(
            SEARCHED + key(program, search.seconds),
            hardware,
            list(search.seconds),
            [featurise(tree, details) for tree in trees],
            list(search.seconds.values()),
            search.machine["cpu"],
        )


def sizeless(tree: Tree) -> str:
    """The same for a program at any sizes, and under any names."""
    return signature(tree, tree.body, (), dict.fromkeys(tree.symbols, _ANY_SIZE))
