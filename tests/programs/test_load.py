import gzip
import pickle
import textwrap
from pathlib import Path

import dace
import numpy as np
import pytest

from hotloop.measure.python import PythonKernel
from hotloop.programs.load import load_program
from hotloop.programs.program import NumpyReference
from hotloop.programs.pyfile import import_file
from hotloop.support.errors import HotloopError

DATA = Path(__file__).parent / "data"
HEAD = "import dace\nimport numpy as np\nN, M = dace.symbol('N'), dace.symbol('M')\n"
SCALE = """
@dace.program
def scale(x: dace.float32[N + 1, M], y: dace.float32[M], factor: dace.float32):
    x *= factor * y
"""
X, Y = np.ones((4, 5), np.float32), np.arange(5, dtype=np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """The user's folder, in which loading must leave nothing."""
    path = tmp_path / "mes données: 1"
    path.mkdir()
    monkeypatch.chdir(path)
    yield path
    assert not [item for item in path.rglob("*") if item.name in (".dacecache", "_dacegraphs", "__pycache__")]


def write(body, name="kernels.py", encoding="utf-8", newline="\n"):
    Path(name).write_text(HEAD + textwrap.dedent(body), encoding, newline=newline)
    return name


def refusal(*arguments):
    with pytest.raises(HotloopError) as caught:
        load_program(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_function_with_given_inputs(folder, run_sdfg, encoding, newline):
    file = folder / write(f"# größer\n{SCALE}", "numpy.py", encoding, newline)
    np.savez("in.npz", x=np.asfortranarray(X), y=np.arange(5), factor=0.1)
    program = load_program(f"{file}:scale", inputs=Path("in.npz"))
    assert (program.name, program.symbols) == ("scale", {"M": 5, "N": 3})
    inputs = pickle.loads(pickle.dumps(program.inputs))(0)
    assert inputs["x"].flags.c_contiguous and inputs["y"].dtype == inputs["factor"].dtype == np.float32
    np.testing.assert_allclose(run_sdfg(program.sdfg, inputs, program.symbols)["x"], X * Y * 0.1, rtol=1e-6)


def test_inputs_give_the_types_and_globals_come_along(run_sdfg):
    write(
        "OFFSET = np.arange(5.0)\n@dace.program\ndef shift(x, n: dace.compiletime):\n"
        "    return x + OFFSET * n"
    )
    assert "no type or value is known for x, n" in refusal("kernels.py:shift")
    program = load_program("kernels.py:shift", {"n": 2}, {"x": X.astype(">f8")})
    np.testing.assert_array_equal(run_sdfg(program.sdfg, program.inputs(0))["__return"], X + 2 * Y)


def test_nested_programs_that_return_a_map_result_load(run_sdfg):
    write("""
        @dace.program
        def backwards(x: dace.float64[M]):
            out = np.empty_like(x)
            for i in dace.map[0:M]:
                out[i] = x[M - 1 - i]
            return out

        @dace.program
        def mirror(x: dace.float64[N]):
            for k in range(N, N + 1):
                x[:k] += 2 * backwards(x[:k])
    """)
    program = load_program("kernels.py:mirror", inputs={"x": Y})
    np.testing.assert_array_equal(
        run_sdfg(program.sdfg, program.inputs(0), program.symbols)["x"], Y + 2 * Y[::-1]
    )


def test_neighbours_are_imported_from_each_folder():
    for size, style in ((3, "from sizes"), (4, "from sizes"), (5, "from .sizes")):
        Path(f"v{size}").mkdir()
        Path(f"v{size}/sizes.py").write_text(f"SIZE = {size}")
        if "." in style:
            Path(f"v{size}/__init__.py").touch()
        body = f"{style} import SIZE\n@dace.program\ndef f(x: dace.float64[SIZE]):\n    x += 1"
        assert load_program(write(body, f"v{size}/k.py")).inputs(0)["x"].shape == (size,)


def test_strides_are_those_of_the_descriptor():
    sdfg = dace.SDFG("strided")
    sdfg.add_state()
    sdfg.add_array("columns", (4, 5), dace.float32, strides=(1, 4))
    sdfg.add_array("padded", (4, 5), dace.float32, strides=(8, 1), total_size=32)
    inputs = load_program(sdfg, inputs={"columns": X * Y, "padded": X * Y}).inputs(0)
    assert (inputs["columns"].strides, inputs["padded"].strides) == ((4, 16), (32, 4))
    assert (inputs["columns"] == Y).all() and (inputs["padded"] == Y).all()


@pytest.mark.parametrize(
    ("body", "spec", "message"),
    [
        (SCALE, "other.py:scale", "other.py: no such file"),
        (SCALE, "kernels.py:scal", "no function `scal`. Write kernels.py:NAME with one of: scale"),
        (SCALE + SCALE.replace("scale", "again"), "kernels.py", "one of: scale, again"),
        (SCALE, "kernels.txt", "no such file. Name a program as FILE.py:FUNCTION"),
        (SCALE, ".", "a folder"),
        ("def f(x):\n    pass", "kernels.py:f", "plain Python function, which has no SDFG"),
        (SCALE[:60], "kernels.py:scale", "line 6: not valid Python"),
        ("import no_such_module", "kernels.py:f", "line 4: importing raised ModuleNotFoundError"),
        ("raise SystemExit(2)", "kernels.py:f", "importing raised SystemExit"),
        ("@dace.program\ndef f(x: dace.float64[4]):\n    x += y", "kernels.py:f", "cannot translate"),
        ("@dace.program\ndef f(x: dace.float64[4]):\n    print(x)", "kernels.py:f", "calls back into Python"),
    ],
)
def test_bad_python(body, spec, message):
    write(body)
    assert message in refusal(spec)


@pytest.mark.parametrize(
    ("symbols", "inputs", "message"),
    [
        ({"N": 3}, None, "no value for M. Add --symbols M="),
        ({"N": 3, "M": 4, "K": 1}, None, "no symbol K. --symbols takes: M, N, factor"),
        ({"N": 3, "M": 0}, None, "at least one element"),
        ({"N": 3, "M": 2.5}, None, "`M` = 2.5 does not fit in int32"),
        ({"N": 3, "M": 2**40}, None, "does not fit in int32"),
        ({"N": 10**7, "M": 10**7}, None, "above the limit"),
        ({}, {"x": X, "z": Y, "factor": 1}, "lack y and hold z"),
        (
            {},
            {"x": X, "y": Y[:3], "factor": 1},
            "`y` has shape (3,), but the program takes (M,), which is (5,)",
        ),
        ({"N": 4}, {"x": X, "y": Y, "factor": 1}, "`x` has shape (4, 5)"),
        ({}, {"x": Y, "y": Y, "factor": 1}, "`x` has shape (5,)"),
        ({}, {"x": X, "y": Y, "factor": Y}, "Give a single number"),
        ({}, {"x": X, "y": np.full(5, 0.1), "factor": 1}, "`y` is float64 and does not fit in float32"),
        ({}, {"x": X, "y": Y * 1j, "factor": 1}, "does not fit in float32"),
        ({}, {"x": X, "y": np.array(list("abcde")), "factor": 1}, "`y` is not numeric"),
    ],
)
def test_values_that_do_not_fit(symbols, inputs, message):
    assert message in refusal(write(SCALE), symbols, inputs)


def test_bad_npz():
    write(SCALE)
    np.savez("objects.npz", x=np.array([{}]))
    assert "`x` is not a numeric array" in refusal("kernels.py", None, "objects.npz")
    Path("cut.npz").write_bytes(Path("objects.npz").read_bytes()[:100])
    assert "cut off" in refusal("kernels.py", None, "cut.npz")
    assert "no such file" in refusal("kernels.py", None, "none.npz")


def test_saved_sdfgs_and_their_damaged_copies():
    sdfg = load_program(write(SCALE), {"N": 1, "M": 2}).sdfg
    sdfg.save("a.sdfg")
    sdfg.save("a.sdfgz", compress=True)
    for file in ("a.sdfg", "a.sdfgz"):
        program = load_program(file, {"N": 2, "M": 3, "factor": 4, "K": 5}, in_dataset=True)
        assert (program.symbols, program.inputs(1)["factor"]) == ({"M": 3, "N": 2}, 4)
    text = Path("a.sdfg").read_bytes()
    for data, message in [
        (b"", "empty"),
        (text[:500], "cut off or not JSON"),
        (gzip.compress(text)[:200], "cut off"),
        (b"[]", "not an SDFG"),
        (b"[" * 100_000, "not readable as JSON"),
        (pickle.dumps({}, protocol=0), "not JSON"),
        (text.replace(b'"MapEntry"', b'"Unheard"'), "cannot read this SDFG"),
    ]:
        Path("bad.sdfg").write_bytes(data)
        assert message in refusal("bad.sdfg", {"N": 2, "M": 3})
    Path("bad.sdfg").write_bytes(
        gzip.decompress((DATA / "damped.sdfgz").read_bytes()).replace(b".blas.", b".lost.")
    )
    assert "does not know the library node" in refusal("bad.sdfg", {"N": 2})
    del sdfg.arrays["y"]
    assert "the SDFG is invalid" in refusal(sdfg, {"N": 2, "M": 3})


@pytest.mark.parametrize("file", ["damped.sdfgz", "damped_unsimplified.sdfgz", "clipped_scan.sdfg"])
def test_sdfgs_saved_by_dace_1(run_sdfg, file):
    program = load_program(DATA / file, {"N": 9})
    module, name = import_file(DATA / "saved_by_dace_1.py"), program.name.removesuffix("_unsimplified")
    expected = program.inputs(0)
    arguments = tuple(getattr(module, name).argnames)
    kernel = PythonKernel(
        NumpyReference(module.__file__, name, arguments, {}, symbols=program.symbols), expected
    )
    kernel()
    expected["__return"] = kernel.returned
    for key, array in run_sdfg(program.sdfg, program.inputs(0), program.symbols).items():
        np.testing.assert_allclose(array, expected[key])


def test_mlir_functions(run_sdfg):
    function = """
        func.func @{name}(%x: memref<6xf64>) {{
          affine.for %i = 0 to 6 {{
            %a = affine.load %x[%i] : memref<6xf64>
            %b = arith.{op} %a, %a : f64
            affine.store %b, %x[%i] : memref<6xf64>
          }}
          return
        }}"""
    Path("two.mlir").write_text(
        function.format(name="twice", op="addf") + function.format(name="square", op="mulf")
    )
    program = load_program("two.mlir:square")
    inputs = program.inputs(0)
    np.testing.assert_allclose(run_sdfg(program.sdfg, inputs)["arg0"], inputs["arg0"] ** 2)
    assert "twice" in refusal("two.mlir:thrice")
