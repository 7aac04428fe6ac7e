"""Made-up inputs, checked by running each program's body in NumPy, which notices an index out of range."""

import dace
import numpy as np
import pytest

from hotloop.forge.config import read_config
from hotloop.forge.generate import generate
from hotloop.programs.load import load_program
from hotloop.support.errors import HotloopError

N, M = 50, 23
Vector, Table, Indices = dace.float64[N], dace.float64[M], dace.int32[N]


def draws(function, **symbols):
    program = load_program(dace.program(function), symbols)
    for seed in range(20):
        with np.errstate(all="raise"):
            function(**program.inputs(seed))
    return {name: np.array([program.inputs(seed)[name] for seed in range(20)]) for name in program.inputs(0)}


def span(values):
    return values.min(), values.max()


def test_gathers_cover_their_table():
    def gather(table: Table, index: Indices, out: Vector):
        for i in range(N):
            out[i] = table[index[i]] + table[index[i] + 2]

    def one_based(table: Table, index: Indices, out: Vector):
        for i in range(N):
            out[i] = table[index[i] - 1]

    def fancy(table: Table, index: Indices):
        return table[index]

    def twice(table: Table, inner: Indices, outer: dace.int64[M], out: Table):
        for i in range(M):
            out[i] = table[inner[outer[i]]]

    assert span(draws(gather)["index"]) == (0, M - 3)
    assert span(draws(one_based)["index"]) == (1, M)
    assert span(draws(fancy)["index"]) == (0, M - 1)
    found = draws(twice)
    assert (span(found["inner"]), span(found["outer"])) == ((0, M - 1), (0, N - 1))


def test_row_pointers_ascend_over_all_entries():
    def looped(starts: dace.int32[8], columns: Indices, values: Vector, x: Table, y: dace.float64[7]):
        for i in range(7):
            for k in range(starts[i], starts[i + 1]):
                y[i] += values[k] * x[columns[k]]

    def sliced(starts: dace.uint32[8], columns: Indices, values: Vector, x: Table, y: dace.float64[7]):
        for i in range(7):
            start = starts[i]
            stop = starts[i + 1]
            y[i] = np.sum(values[start:stop] * x[columns[start:stop]])

    for found in map(draws, (looped, sliced)):
        starts = found["starts"].astype(int)
        assert (np.diff(starts) >= 0).all() and (starts[:, 0] == 0).all() and (starts[:, -1] == N).all()
        assert span(found["columns"]) == (0, M - 1)


def test_scalars_that_bound_loops():
    def prefix(x: Vector, count: dace.int64, steps: dace.int32):
        for _ in range(steps):
            for i in range(count):
                x[i] += x[i + 1]

    def blur(x: Vector, out: Vector, radius: dace.int64):
        for i in range(radius, N - radius):
            for j in range(-radius, radius + 1):
                out[i] += x[i + j]

    def counted(x: Vector, count: dace.int64):
        i = 0
        while i < count:
            x[i] *= 2
            i += 1

    found = draws(prefix)
    assert (span(found["count"]), span(found["steps"])) == ((N - 1, N - 1), (10, 10))
    assert span(draws(prefix, steps=3)["steps"]) == (3, 3)
    assert span(draws(blur)["radius"]) == (3, 3)
    assert span(draws(counted)["count"]) == (N, N)
    assert "count=50" in load_program(dace.program(counted)).notes[0]


def test_bins_computed_from_floats():
    def scaled(x: Vector, counts: Table):
        for i in range(N):
            counts[np.int32(x[i] * M)] += 1

    def clamped(x: Vector, counts: Table):
        for i in range(N):
            slot = np.int32(x[i] * 1000)
            if slot >= M:
                slot = M - 1
            counts[slot] += 1

    assert draws(scaled)["x"].min() > 0
    draws(clamped)


def overshoot(x: Vector, counts: Table):
    for i in range(N):
        counts[np.int32(x[i] * 1000)] += 1


def counting_sort(keys: Indices, offsets: dace.int32[M], out: Indices):
    for i in range(N):
        out[offsets[keys[i]]] = i
        offsets[keys[i]] += 1


def chase(parent: Indices, root: Indices):
    for i in range(N):
        node = i + 0
        while parent[node] != node:
            node = parent[node]
        root[i] = node


def search(x: Vector, found: Indices):
    i = 0
    while x[i] < 2.0:
        i += 1
    found[0] = i


@pytest.mark.parametrize(
    ("function", "name"), [(overshoot, "x"), (counting_sort, "offsets"), (chase, "parent"), (search, "x")]
)
def test_what_cannot_be_proved_asks_for_inputs(function, name):
    with pytest.raises(HotloopError, match=rf"cannot make up values for [\w, ]*{name}.*--inputs"):
        load_program(dace.program(function))


def test_floats_suit_their_operations():
    def mixed(x: Vector, y: Vector):
        return np.log(x) + np.maximum(y, 0)

    def factorise(A: dace.float64[M, M]):
        return np.linalg.cholesky(A)

    found = draws(mixed)
    assert found["y"].min() < 0 < found["x"].min()
    assert not np.array_equal(found["x"][0], found["x"][1])
    matrix = draws(factorise)["A"][0]
    assert not np.allclose(matrix, matrix.T)


def test_generated_programs_never_need_inputs(tmp_path):
    config = tmp_path / "indirect.txt"
    config.write_text("access.indirect = 200\nlimit.maxBytes = 20000\n")
    indexed = 0
    for seed in range(6):
        (tmp_path / "program.mlir").write_text(generate(read_config(config), seed))
        program = load_program(tmp_path / "program.mlir")
        indexed += any(value.dtype.kind == "i" and value.min() == 0 for value in program.inputs(0).values())
    assert indexed
