from dataclasses import replace

import pytest

from hotloop.dataset.store import Store, conditions
from hotloop.measure.limits import Limits
from hotloop.measure.machine import describe_machine
from hotloop.support.errors import KILLED, HotloopError, MachineError
from hotloop.support.results import Measurement

TIMED = Measurement("ok", median_s=0.5, min_s=0.4, noise=0.1, repeats=5)


def test_a_line_cut_off_by_a_kill_loses_only_itself(tmp_path):
    store = Store(tmp_path, {}, "reference", "inputs")
    store.add("first", TIMED)
    store.add("second", TIMED)
    (file,) = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    store.add("third", Measurement("wrong", "a[0] is 1"))
    for reason in (KILLED, "OSError: a.so: file too short"):
        with pytest.raises(MachineError):
            store.add("fourth", Measurement("crash", reason))
    records = Store(tmp_path, {}, "reference", "inputs").records
    assert records == {name: store.records[name] for name in ("first", "third")}


def test_lines_that_are_no_measurements_are_skipped(tmp_path):
    Store(tmp_path, {}, "reference", "inputs").add("code", TIMED)
    (file,) = tmp_path.iterdir()
    junk = b'\0\0\xff\n[1]\n7\n{"version": "x", "code": "code"}\n{"version": 1, "code": "code"}'
    file.write_bytes(junk + file.read_bytes())
    assert Store(tmp_path, {}, "reference", "inputs").records["code"]["median_s"] == 0.5


def test_a_store_that_cannot_be_written_still_gives_the_measurement(tmp_path):
    (tmp_path / "file").touch()
    store = Store(tmp_path / "file" / "store", {}, "reference", "inputs")
    store.add("code", TIMED)
    assert store.records["code"]["median_s"] == 0.5


def test_a_higher_timeout_measures_again_only_what_timed_out(tmp_path):
    def store(timeout_s):
        return Store(tmp_path, {}, "reference", "inputs", timeout_s)

    store(10).add("quick", TIMED)
    store(10).add("slow", Measurement("timeout"), timed_out=True)
    assert (set(store(10).records), set(store(20).records)) == ({"quick", "slow"}, {"quick"})
    store(20).add("slow", TIMED)
    assert store(30).records["slow"]["status"] == "ok"


def test_nothing_is_reused_under_other_conditions(tmp_path, monkeypatch):
    machine, limits = describe_machine(2), Limits()
    usual = conditions(machine, limits)
    Store(tmp_path, usual, "reference", "inputs").add("code", TIMED)
    assert Store(tmp_path, conditions(machine, Limits(timeout_s=99)), "reference", "inputs").records
    changes = [{"threads": 1}, {"cpu": "other"}, {"compiler": "other"}, {"blas": "other"}]
    others = [conditions(replace(machine, **change), limits) for change in changes]
    others.append(conditions(machine, Limits(min_repeats=9)))
    monkeypatch.setenv("OMP_PROC_BIND", "spread")
    for other in [*others, conditions(machine, limits)]:
        assert not Store(tmp_path, other, "reference", "inputs").records
    assert not Store(tmp_path, usual, "reference", "other").records
    assert not Store(tmp_path, usual, "other", "inputs").records


def test_a_newer_version_is_refused(tmp_path):
    Store(tmp_path, {}, "reference", "inputs").add("code", TIMED)
    (file,) = tmp_path.iterdir()
    file.write_text(file.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(HotloopError, match="format version 2"):
        Store(tmp_path, {}, "reference", "inputs")
