"""From measured rows to training examples. Schedules are replayed, so new features need no new timing."""

import json
import logging
from collections.abc import Iterator

import pandas as pd

from hotloop.model.examples import Example
from hotloop.model.features import featurise
from hotloop.programs.load import load_program
from hotloop.schedule.action import IllegalError
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space

_log = logging.getLogger(__name__)


def replay_examples(measurements: pd.DataFrame) -> Iterator[Example]:
    """One example for each program whose untransformed row was measured."""
    verified = measurements[(measurements["status"] == "ok") & (measurements["median_s"] > 0)]
    for program_id, rows in verified.groupby("program_id"):
        rows = rows.drop_duplicates("schedule").sort_values("baseline", ascending=False, kind="stable")
        first = rows.iloc[0]
        if not first["baseline"]:
            _log.warning("%s is left out: its untransformed row failed", first["path"])
            continue
        program = load_program(first["path"], json.loads(first["symbols"]))
        space, example = Space(program), Example(str(program_id), [], [], [])
        for row in rows.itertuples():
            try:
                tree = space.replay(Schedule.parse(row.schedule)).tree
            except IllegalError as error:  # DaCe's passes have a time limit, which a busy machine can exceed.
                _log.warning("a row of %s is left out: %s", row.path, error)
                continue
            example.schedules.append(row.schedule)
            example.trees.append(featurise(tree, program.symbols, int(row.threads)))
            example.seconds.append(row.median_s)
        yield example
