"""Every NPBench program lifts, is emitted again and matches NumPy. HOTLOOP_TEST_NPBENCH names a checkout."""

import os

import pytest

from hotloop.codegen.sdfg import emit
from hotloop.importers.sdfg import lift
from hotloop.measure.server import Server
from hotloop.measure.session import Session
from hotloop.programs.suite import open_suite

CHECKOUT = os.environ.get("HOTLOOP_TEST_NPBENCH")
pytestmark = pytest.mark.skipif(not CHECKOUT, reason="set HOTLOOP_TEST_NPBENCH to a checkout of NPBench")


@pytest.fixture(scope="module")
def server():
    with Server(2) as started:
        yield started


@pytest.mark.parametrize("name", open_suite(CHECKOUT).names if CHECKOUT else ["all"])
def test_round_trip_matches_numpy(name, build_sdfgs, server):
    program = open_suite(CHECKOUT).load(name, "S")
    tree = lift(program.sdfg)
    assert not tree.is_opaque
    (binary,) = build_sdfgs([emit(tree)])
    with Session(program, binary, 2, server=server) as session:
        assert session.verify(program.numpy, seeds=[0]) is None
