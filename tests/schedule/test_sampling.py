import pytest

from hotloop.programs.suite import open_suite
from hotloop.schedule.sampling import sample_schedules
from hotloop.schedule.space import Space


@pytest.fixture(scope="module")
def program():
    return open_suite().load(open_suite().names[0], "tiny")


def texts(program, seed):
    return [str(candidate.schedule) for candidate in sample_schedules(Space(program), 6, seed)]


def test_the_seed_decides_the_schedules(program):
    assert texts(program, 1) == texts(program, 1) != texts(program, 2)


def test_candidates_differ_and_leave_the_program_alone(program):
    before = program.sdfg.hash_sdfg()
    assert len({candidate.fingerprint for candidate in sample_schedules(Space(program), 6, 3)}) == 6
    assert program.sdfg.hash_sdfg() == before
