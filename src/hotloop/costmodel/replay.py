"""From measured rows to training examples. Schedules are replayed, so new features need no new timing."""

import logging
from collections.abc import Iterator

import pandas as pd

from hotloop.costmodel.examples import Example
from hotloop.costmodel.features import featurise
from hotloop.costmodel.hardware import Hardware
from hotloop.dataset.origin import program_of
from hotloop.dataset.table import MACHINE
from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space

_log = logging.getLogger(__name__)


def replay_examples(measurements: pd.DataFrame) -> Iterator[Example]:
    """One example for each program and machine on which its untransformed row was measured."""
    verified = measurements[(measurements["status"] == "ok") & (measurements["median_s"] > 0)]
    for (program_id, *_), rows in verified.groupby(["program_id", *MACHINE]):
        rows = rows.drop_duplicates("schedule").sort_values("baseline", ascending=False, kind="stable")
        first = rows.iloc[0]
        if not first["baseline"]:
            _log.warning("%s is left out: its untransformed row failed", first["path"])
            continue
        program, hardware = program_of(first), Hardware.of(first)
        space, sizes, example = (
            Space(program),
            program.sizes(),
            Example(str(program_id), hardware, [], [], []),
        )
        for row in rows.itertuples():
            try:
                tree = space.replay(Schedule.parse(row.schedule)).tree
            except IllegalError as error:  # DaCe's passes have a time limit, which a busy machine can exceed.
                _log.warning("a row of %s is left out: %s", row.path, error)
                continue
            example.schedules.append(row.schedule)
            example.features.append(featurise(tree, sizes, hardware))
            # Speedups are from the same moments as the baseline, where the rows' own times need not be.
            example.seconds.append(first["median_s"] / row.speedup)
        yield example
