from dataclasses import astuple

import pytest

from hotloop.trace.et.graph import Type
from hotloop.trace.synth.fidelity import fidelity
from hotloop.trace.synth.run import synthesise
from hotloop.trace.validate import validate
from tests.trace.recording import analyse, collective, compute, run_of


def loop(order="abcd", group=None):
    nodes = []
    for n, name in enumerate(order * 30):
        after = [n - 1] * bool(n)
        transfer = collective(n, 50, *after, **({"pg_name": group} if group else {}))
        nodes.append(
            transfer if name == "d" else compute(n, 10 ** "abc".index(name) * (20 + n % 5), *after, name=name)
        )
    return nodes


def test_the_model_learns_order_and_durations():
    source = run_of(loop(), loop())
    made, report = synthesise(source, 2, updates=40)
    assert max(report["distances"].values()) < 0.15
    assert report["synthetic"]["critical_path_ms"] == pytest.approx(
        report["source"]["critical_path_ms"], rel=0.1
    )
    assert [node.duration for node in made[0].nodes] != [node.duration for node in made[1].nodes]
    assert synthesise(source, 2, updates=1)[1]["distances"]["pairs_of_names"] > 0.3


def test_the_distances_see_another_order():
    distances = fidelity(run_of(loop()), run_of(loop("cbad")))["distances"]
    assert distances["names"] == 0 and distances["pairs_of_names"] == 1


def test_the_seed_decides():
    first, again, other = (
        list(map(astuple, synthesise(run_of(loop()), 1, seed, 5)[0][0].nodes)) for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("ranks", [1, 3, 16])
def test_transfers_match_for_any_number_of_ranks(gloo, ranks):
    made = synthesise(gloo, ranks, updates=3)[0]
    assert len(made) == ranks and [str(problem) for problem in validate(made) if problem.fatal] == []
    assert {node.type for node in made[-1].nodes} >= (
        {Type.SEND, Type.RECV, Type.COLLECTIVE} if ranks > 1 else set()
    )


def test_a_smaller_group_stays_that_size():
    source = run_of(*(loop(group=str(1 + rank // 2)) for rank in range(4)), groups={"1": [0, 1], "2": [2, 3]})
    made = synthesise(source, 6, updates=3)[0]
    assert validate(made) == [] and list(made[5].groups.values()) == [[4, 5]]


def test_figures_per_step_stay_per_step(gloo):
    summary = analyse(synthesise(gloo, 2, updates=1)[0])
    calls = [sum(row["calls"] for row in each["communication"]) for each in (summary, analyse(gloo))]
    assert summary["steps"] == 2 and calls == [6, 6]


def test_a_group_of_one_rank_gets_no_partners_and_unknown_costs_stay_unknown():
    source = run_of(*(loop(group=str(1 + rank)) for rank in range(2)), groups={"1": [0], "2": [1]})
    made = synthesise(source, 4, updates=3)[0]
    assert validate(made) == [] and list(made[3].groups.values()) == [[3]]
    assert {row["flops"] for row in analyse(made)["operators"]} == {None}
