import json
import os
import subprocess
import sys
import time
from dataclasses import replace

import dace
import numpy as np
import pytest

from hotloop.costmodel.replay import replay_examples
from hotloop.dataset.build import build_samples
from hotloop.dataset.measure import measure_builds
from hotloop.dataset.merge import merge_shards, stored_programs, unpack_shard
from hotloop.dataset.origin import open_program
from hotloop.dataset.sample import find_programs, sample_programs
from hotloop.dataset.table import SAMPLES, dump_source, load_source, read_rows, read_table, write_rows
from hotloop.measure.limits import Limits
from hotloop.measure.source import own_source
from hotloop.programs.load import load_program
from hotloop.schedule.schedule import Schedule
from hotloop.schedule.space import Space
from hotloop.support.cache import Cache
from hotloop.support.errors import HotloopError, MachineError

N = dace.symbol("N")
OPTIONS = {"schedules": 3, "seed": 1, "symbols": {"N": 96, "UNUSED": 1}}
QUICK = Limits(seconds=0.001)
MLIR = """
func.func @kernel(%a: memref<64x80xf64>, %b: memref<80x64xf64>) {
  affine.for %i = 0 to 64 {
    affine.for %j = 0 to 80 {
      %x = affine.load %a[%i, %j] : memref<64x80xf64>
      %y = arith.mulf %x, %x : f64
      affine.store %y, %b[%j, %i] : memref<80x64xf64>
    }
  }
  return
}
"""


@dace.program
def row_sums(a: dace.float64[N, N]):
    return np.sum(a * a, axis=1)


@dace.program
def clear(a: dace.float64[N]):
    a[:] = 0


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mes programmes é")
    row_sums.to_sdfg().save(str(folder / "row_sums.sdfgz"), compress=True)
    clear.to_sdfg().save(str(folder / "clear.sdfg"))
    (folder / "square.mlir").write_text(MLIR)
    (folder / "cut.mlir").write_text(MLIR[:120])
    (folder / "notes.txt").touch()
    (folder / ".dacecache").mkdir()
    (folder / ".dacecache" / "program.sdfgz").touch()
    return folder


@pytest.fixture(scope="module")
def shard(folder, tmp_path_factory):
    shard = tmp_path_factory.mktemp("shard")
    sample_programs(find_programs(folder), shard / "samples", jobs=2, **OPTIONS)
    build_samples(shard / "samples", shard / "builds", jobs=2)
    measure_builds(
        shard / "builds", shard / "measured", threads=2, limits=QUICK, store=shard / "store", twice=1
    )
    return shard


def rows_of(path, program):
    return [row for row in read_rows(path, SAMPLES) if row["program"] == program]


def test_every_program_has_its_rows(shard):
    table = read_table(shard / "measured")
    statuses = {name: set(rows["status"]) for name, rows in table.groupby("program")}
    assert statuses == {
        "clear": {"unverifiable"},
        "cut": {"load_error"},
        "row_sums": {"ok"},
        "square": {"ok"},
    }
    assert list(table[table["baseline"]]["program"]) == sorted(statuses)
    assert "cut.mlir" in table[table["program"] == "cut"]["reason"].item()
    assert (table["threads"] == 2).all() and table[["cpu", "compiler", "blas"]].notna().all(axis=None)
    for _, rows in table[table["status"] == "ok"].groupby("program_id"):
        assert 1 < len(rows) <= 4 and rows["code"].is_unique and (rows["repeats"] >= 5).all()
        np.testing.assert_allclose(rows["speedup"] * rows["median_s"], rows["median_s"].iloc[0])
        assert (rows["second_speedup"] > 0).all() and (rows["second_speedup"] != rows["speedup"]).any()
        assert all(nests is not None and min(nests) > 0 for nests in rows["nest_s"][rows["generator"] == "c"])
    assert (table["memory_gbs"] > 0).all()


def test_a_draw_that_is_too_long_or_repeats_some_code_is_replaced(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("hotloop.dataset.sample._STATEMENTS", 2)
    monkeypatch.setattr("hotloop.dataset.sample._GROWTH", 1)
    sample_programs([folder / "square.mlir"], tmp_path / "samples", schedules=5, seed=0)
    assert len({row["code"] for row in rows_of(tmp_path / "samples", "square")}) == 6


def test_a_row_replays_to_the_code_that_was_measured(shard):
    row = rows_of(shard / "samples", "row_sums")[-1]
    assert json.loads(row["symbols"]) == {"N": 96}
    space = Space(load_program(row["path"], json.loads(row["symbols"])))
    assert own_source(space.replay(Schedule.parse(row["schedule"])).tree).key == row["code"]
    assert row["generator"] == "c"


def test_the_inputs_beside_a_program_are_part_of_its_id(tmp_path):
    (path := tmp_path / "square.mlir").write_text(MLIR)
    program, plain, _ = open_program(path, {})
    ids = []
    for save, seed in ((np.savez, 1), (np.savez_compressed, 1), (np.savez, 2)):
        save(tmp_path / "square.npz", **program.inputs(seed))
        ids.append(open_program(path, {})[1])
    assert plain != ids[0] == ids[1] != ids[2]


@pytest.mark.slow
def test_more_programs_in_another_process_measure_nothing_twice(folder, shard, tmp_path):
    (tmp_path / "new.mlir").write_text(MLIR.replace("mulf", "addf"))
    script = f"""
import sys, pathlib, hotloop.dataset.sample as stage
*programs, output = map(pathlib.Path, sys.argv[1:])
stage.sample_programs(programs, output, **{OPTIONS})
"""
    paths = [tmp_path / "new.mlir", folder / "square.mlir", folder / "row_sums.sdfgz", tmp_path / "samples"]
    subprocess.run(
        [sys.executable, "-c", script, *paths], env=os.environ | {"PYTHONHASHSEED": "7"}, check=True
    )
    build_samples(tmp_path / "samples", tmp_path / "builds")
    measure_builds(tmp_path / "builds", tmp_path / "measured", threads=2, limits=QUICK, store=shard / "store")
    before, after = (read_table(path / "measured").query("status == 'ok'") for path in (shard, tmp_path))
    columns = ["schedule", "code", "median_s", "noise", "measured_at"]
    assert "new" in set(after["program"])
    assert sorted(after[after["program"] != "new"][columns].values.tolist()) == sorted(
        before[columns].values.tolist()
    )


@pytest.mark.slow
def test_a_killed_run_loses_nothing(shard, tmp_path):
    write_rows(
        rows_of(shard / "builds", "square") + rows_of(shard / "builds", "row_sums"),
        SAMPLES,
        tmp_path / "builds",
    )
    script = """
import sys, pathlib, hotloop.dataset.measure as stage
folder = pathlib.Path(sys.argv[1])
limits = stage.Limits(seconds=0.4, max_repeats=10**9)
stage.measure_builds(folder / "builds", folder / "measured", threads=1, limits=limits, store=folder / "store")
"""

    def stored():
        return [line for file in tmp_path.glob("store/*") for line in file.read_text().splitlines() if line]

    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as process:
        while not stored() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "measured").exists()
    first = json.loads(stored()[0])
    limits = Limits(seconds=0.4, max_repeats=10**9)
    measure_builds(
        tmp_path / "builds", tmp_path / "measured", threads=1, limits=limits, store=tmp_path / "store"
    )
    table = read_table(tmp_path / "measured")
    assert set(table["status"]) == {"ok"} and len(stored()) == len(table)
    assert (table["median_s"][0], table["repeats"][0]) == (first["median_s"], first["repeats"])


def test_bad_candidates_and_changed_programs_are_rows(shard, tmp_path):
    baseline = rows_of(shard / "samples", "square")[0]
    source = load_source(baseline["source"])
    rows = [baseline]
    for key, text in {
        "0" * 24: "not code",
        "1" * 24: "__attribute__((constructor)) void dies() { __builtin_abort(); }",
    }.items():
        changed = dump_source(replace(source, key=key, body=text + source.body, shareable=False))
        rows.append(baseline | {"baseline": False, "code": key, "source": changed, "reference": None})
    rows.append(baseline | {"program_id": "of an earlier text"})
    write_rows(rows, SAMPLES, tmp_path / "samples")
    build_samples(tmp_path / "samples", tmp_path / "builds")
    measure_builds(tmp_path / "builds", tmp_path / "measured", threads=2, limits=QUICK, store=tmp_path)
    assert list(read_table(tmp_path / "measured")["status"]) == ["ok", "build_error", "crash", "load_error"]


def test_a_damaged_cache_gives_the_same_rows(shard, tmp_path):
    write_rows(rows := rows_of(shard / "builds", "square"), SAMPLES, tmp_path / "builds")
    for row in rows:
        for path in Cache("binaries").folder.glob(f"*{row['code']}*"):
            path.unlink()
            path.touch()
    measure_builds(tmp_path / "builds", tmp_path / "measured", threads=1, limits=QUICK, store=tmp_path)
    assert list(read_table(tmp_path / "measured")["status"]) == ["ok"] * len(rows)


def test_a_killed_worker_leaves_no_row(shard, tmp_path):
    baseline = rows_of(shard / "builds", "square")[0]
    source = load_source(baseline["source"])
    body = (
        f"#include <signal.h>\n__attribute__((constructor)) void dies() {{ raise(SIGKILL); }}\n{source.body}"
    )
    killed = dump_source(replace(source, key="2" * 24, body=body, shareable=False))
    write_rows([baseline, baseline | {"baseline": False, "source": killed}], SAMPLES, tmp_path / "builds")
    with pytest.raises(MachineError, match="killed from outside"):
        measure_builds(tmp_path / "builds", tmp_path / "measured", threads=1, limits=QUICK, store=tmp_path)
    assert not (tmp_path / "measured").exists()


def test_a_program_that_never_loads_is_a_row(folder, tmp_path):
    os.mkfifo(tmp_path / "stuck.sdfg")
    assert sample_programs([tmp_path / "stuck.sdfg"], tmp_path / "samples", schedules=1, seed=0, timeout=0.3)
    (row,) = read_rows(tmp_path / "samples", SAMPLES)
    assert (row["status"], row["reason"]) == ("load_error", "loading did not end: it took more than 0.3 s")
    sample_programs([folder / "clear.sdfg"], tmp_path / "samples", schedules=1, seed=0)
    assert "no value for N" in read_rows(tmp_path / "samples", SAMPLES)[0]["reason"]


def test_a_folder_without_programs_is_refused(tmp_path):
    with pytest.raises(HotloopError, match="holds no"):
        find_programs(tmp_path)
    with pytest.raises(HotloopError, match="no such folder"):
        find_programs(tmp_path / "missing")


def test_a_merged_table_replays_without_its_files(shard, tmp_path):
    (mlir := tmp_path / "measured").mkdir()
    (mlir / "square.mlir").write_text(MLIR)
    merge_shards([shard / "measured"], tmp_path / "all", [mlir])
    rows = read_table(tmp_path / "all").query("program == 'square'")
    assert len(stored_programs(tmp_path / "all")) == 4
    unpack_shard(tmp_path / "all", [rows["program_id"].iloc[0]], tmp_path / "part")
    (example,) = replay_examples(read_table(tmp_path / "part").assign(path="gone"))
    assert example.schedules == list(rows["schedule"])
    assert example.seconds == pytest.approx(list(rows["median_s"]))
