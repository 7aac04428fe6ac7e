import os
import signal

from hotloop.support.isolation import run_isolated


def work(item):
    yield item
    if item == "hang":
        signal.pause()
    if item == "crash":
        os._exit(7)
    yield os.getpid()


def test_a_hang_or_a_crash_costs_one_item_and_keeps_what_came_before():
    outcomes = run_isolated(work, ["a", "b", "crash", "hang", "c"], jobs=1, timeout=2)
    assert [outcome.values[0] for outcome in outcomes] == ["a", "b", "crash", "hang", "c"]
    assert [outcome.interruption for outcome in outcomes] == [
        None,
        None,
        "its process died with status 7",
        "it took more than 2 s",
        None,
    ]
    assert outcomes[0].values[1] == outcomes[1].values[1] != outcomes[4].values[1]


def test_results_keep_the_order_of_the_items():
    assert [outcome.values[0] for outcome in run_isolated(work, range(9), 3, 60)] == list(range(9))
