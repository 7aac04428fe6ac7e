from dataclasses import replace

import pytest

from hotloop.measure.machine import describe_machine
from hotloop.schedule.actions.unroll import Unroll
from hotloop.schedule.draft import Target
from hotloop.schedule.plan import Planner
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Candidate
from hotloop.search.database import CHOICES, Database
from hotloop.search.moves import Point
from tests.tree.notation import tree_of

SUM = "for {i} in 0:N\n  {total}[0] = {total}[0] + {x}[{i}]\n"
ONE, OTHER = SUM.format(i="i", total="s", x="x"), SUM.format(i="j", total="t", x="y")


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def start(text, size=5000, threads=1):
    planner = Planner(Candidate(Schedule(), None, tree_of(text)), Target({"N": size}, 1))
    return Point.first(planner), Database.of(planner, replace(describe_machine(1), threads=threads))


def with_lanes(point, width):
    (key,) = (key for key in point.decisions if key.startswith("lanes"))
    return point.after((key, width))


def test_identical_nests_are_one_decision():
    schedule = str(with_lanes(start(ONE + OTHER)[0], 64).candidate.schedule)
    assert "lanes(i, 64)" in schedule and "lanes(j, 64)" in schedule


def test_another_program_reuses_the_choice_for_a_nest_that_it_shares():
    point, memory = start(ONE)
    memory.keep(with_lanes(point, 64))

    def recalled(*args, **options):
        point, memory = start(*args, **options)
        return str(point.after(*memory.recall()).candidate.schedule)

    assert "lanes(j, 64)" in recalled("z[0] = 1\n" + OTHER)
    assert "64)" not in recalled(OTHER, size=6000) + recalled(OTHER, threads=8)


def test_the_same_program_gets_its_whole_schedule_back():
    point, memory = start(ONE)
    winner = point.after(("specialize", False), Unroll("i_1", 2))
    memory.keep(winner)
    assert point.after(*memory.recall()).candidate.schedule == winner.candidate.schedule


def test_a_damaged_file_is_an_empty_cache():
    point, memory = start(ONE)
    (CHOICES.folder / memory.entry).write_text('{"cut')
    assert memory.recall() == ()
    memory.keep(with_lanes(point, 64))
    assert len(memory.recall()) == 1


def test_a_cache_that_cannot_be_written_recalls_nothing(tmp_path, monkeypatch):
    point, memory = start(ONE)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "file"))
    memory.keep(with_lanes(point, 64))
    assert memory.recall() == ()
