"""Sampled schedules of generated programs and of the bundled kernels build, and change no result.

With HOTLOOP_TEST_SCHEDULES=200, `make release-check` takes that many programs, and every bundled kernel.
"""

import os

import pytest

from hotloop.forge.config import parse_config
from hotloop.forge.generate import generate
from hotloop.measure.server import Server
from hotloop.measure.session import Session
from hotloop.programs.load import load_program
from hotloop.programs.suite import open_suite
from hotloop.schedule.sampling import sample_schedules
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space

FULL_RUN = os.environ.get("HOTLOOP_TEST_SCHEDULES")
CONFIG = parse_config("limit.maxBytes = 300000\nlimit.work = 500000")
KERNELS = open_suite().names[:: 1 if FULL_RUN else 10]
SCHEDULES = 5


@pytest.fixture(scope="module")
def check(build_sdfgs):
    def run(program, seed):
        space = Space(program)
        candidates = sample_schedules(space, SCHEDULES, seed)
        assert candidates
        for candidate in candidates:
            assert space.replay(Schedule.parse(str(candidate.schedule))).fingerprint == candidate.fingerprint
        reference, *binaries = build_sdfgs([program.sdfg, *(candidate.sdfg() for candidate in candidates)])
        with Session(program, reference, 2, server=server) as session:
            for candidate, binary in zip(candidates, binaries, strict=True):
                assert session.verify(binary, seeds=[0]) is None, str(candidate.schedule)

    with Server(2) as server:
        yield run


SEEDS = (
    range(int(FULL_RUN))
    if FULL_RUN
    else [0, *(pytest.param(n, marks=pytest.mark.release) for n in (1, 2, 3))]
)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.slow
def test_generated_program(seed, check, tmp_path):
    (tmp_path / "generated.mlir").write_text(generate(CONFIG, seed))
    check(load_program(tmp_path / "generated.mlir"), seed)


@pytest.mark.release
@pytest.mark.parametrize("name", KERNELS)
def test_bundled_kernel(name, check):
    check(open_suite().load(name, "tiny"), 0)
