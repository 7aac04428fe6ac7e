"""Every arith and math op, on the values where C++ and MLIR are most likely to differ."""

import itertools

import numpy as np
import pytest

from hotloop.importers.mlir.convert import mlir_to_sdfg


def table(kind, cases):
    """A kernel that stores case k of `%a[i]` and `%b[i]` to `%out[k, i]`. A case computes `%r`."""
    body = "".join(
        f"scf.execute_region {{\n{case.replace('T', kind)}\n%k = arith.constant {k} : index\n"
        f"memref.store %r, %out[%k, %i] : memref<?x?x{kind}>\nscf.yield }}\n"
        for k, case in enumerate(cases)
    )
    return f"""func.func @kernel(%x: memref<?x{kind}>, %y: memref<?x{kind}>, %out: memref<?x?x{kind}>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %n = memref.dim %x, %c0 : memref<?x{kind}>
      scf.for %i = %c0 to %n step %c1 {{
        %a = memref.load %x[%i] : memref<?x{kind}>
        %b = memref.load %y[%i] : memref<?x{kind}>
        {body}
      }}
      return
    }}"""


def pairs(values, dtype, cases):
    a, b = np.array(list(itertools.product(values, repeat=2)), dtype).T
    return [a.copy(), b.copy(), np.zeros((len(cases), len(a)), dtype)]


@pytest.mark.parametrize("width", [8, 32, 64])
def test_integers(agree, width):
    low, high = -(2 ** (width - 1)), 2 ** (width - 1) - 1
    # A divisor that is neither 0 nor -1, and a shift that is less than the width.
    divisor = """%one = arith.constant 1 : T\n%two = arith.constant 2 : T\n%seven = arith.constant 7 : T
        %p = arith.addi %b, %one : T\n%bad = arith.cmpi ult, %p, %two : T
        %d = arith.select %bad, %seven, %b : T\n"""
    shift = f"%m = arith.constant {width - 1} : T\n%d = arith.andi %b, %m : T\n"
    plain = "addi subi muli andi ori xori maxsi minsi maxui minui"
    predicates = "eq ne slt sle sgt sge ult ule ugt uge"
    cases = [
        *(f"%r = arith.{name} %a, %b : T" for name in plain.split()),
        *(
            f"{divisor}%r = arith.{name} %a, %d : T"
            for name in ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
        ),
        *(f"{shift}%r = arith.{name} %a, %d : T" for name in ("shli", "shrsi", "shrui")),
        *(
            f"{shift}%c = arith.constant -3 : T\n%r = arith.{name} %c, %d : T"
            for name in ("shli", "shrsi", "shrui")
        ),
        *(f"%c = arith.cmpi {p}, %a, %b : T\n%r = arith.extsi %c : i1 to T" for p in predicates.split()),
        *(f"%r = math.{name} %a : T" for name in ("absi", "ctlz", "cttz", "ctpop")),
        *(
            f"%c = arith.constant {c} : T\n%r = arith.muli %a, %c : T"
            for c in (low, high, low // 2**32 * 3 // 2)
        ),
        "%c = arith.addi %a, %b : T\n%g = arith.cmpi sgt, %c, %a : T\n%r = arith.extui %g : i1 to T",
        "%s, %c = arith.addui_extended %a, %b : T, i1\n%r = arith.select %c, %s, %a : T",
        f"{divisor}%e = arith.remsi %b, %seven : T\n%r = math.ipowi %d, %e : T",
    ]
    if width > 8:
        cases += [f"%t = arith.trunci %a : T to i8\n%r = arith.ext{s}i %t : i8 to T" for s in "su"]
    if width < 64:
        cases += [f"%l, %r = arith.mul{s}i_extended %a, %b : T" for s in "su"]
        cases += [
            f"%u = arith.ext{s}i %a : T to i64\n%v = arith.ext{s}i %b : T to i64\n"
            f"%p = arith.muli %u, %v : i64\n%c = arith.constant {width} : i64\n"
            "%h = arith.shrui %p, %c : i64\n%r = arith.trunci %h : i64 to T"
            for s in "su"
        ]
    values = [low, low + 1, -100, -7, -2, -1, 0, 1, 2, 3, 7, 100, high - 1, high]
    agree(table(f"i{width}", cases), pairs(values, f"int{width}", cases))


def test_booleans(agree):
    cases = [
        *(
            f"%r = arith.{n} %a, %b : T"
            for n in ("addi", "subi", "muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui")
        ),
        *(f"%r = arith.cmpi {p}, %a, %b : T" for p in ("eq", "ne", "slt", "sge", "ult", "uge")),
        "%t = arith.constant true\n%r = arith.xori %a, %t : T",
        "%u = arith.extui %a : i1 to i32\n%v = arith.addi %u, %u : i32\n%r = arith.trunci %v : i32 to i1",
        "%f = arith.sitofp %a : i1 to f32\n%g = arith.uitofp %b : i1 to f32\n"
        "%r = arith.cmpf oeq, %f, %g : f32",
    ]
    # LLVM leaves the upper bits of a stored i1 open, so the result is widened.
    text = table("i1", [f"{case.replace('%r', '%q')}\n%r = arith.extui %q : i1 to i8" for case in cases])
    a, b, out = pairs([False, True], bool, cases)
    agree(text.replace("?x?xi1", "?x?xi8"), [a, b, out.astype(np.int8)])


@pytest.mark.parametrize("width", [32, 64])
def test_floats(agree, width):
    unary = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log
        log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc"""
    predicates = "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true"
    binary = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf"
    small = "%l = arith.constant 0.0 : T\n%h = arith.constant 4.0e9 : T\n%m = arith.maxnumf %a, %l : T\n"
    small += "%s = arith.minnumf %m, %h : T\n"
    cases = [
        *(f"%r = math.{name} %a : T" for name in unary.split()),
        *(f"%r = arith.{name} %a, %b : T" for name in binary.split()),
        *(f"%r = math.{name} %a, %b : T" for name in ("atan2", "powf", "copysign")),
        *(f"%c = arith.cmpf {p}, %a, %b : T\n%r = arith.uitofp %c : i1 to T" for p in predicates.split()),
        *(f"%c = math.{p} %a : T\n%r = arith.uitofp %c : i1 to T" for p in ("isnan", "isfinite")),
        "%r = arith.negf %a : T",
        "%r = math.fma %a, %b, %a : T",
        "%e = arith.constant -3 : i32\n%r = math.fpowi %a, %e : T, i32",
        f"%c = arith.constant {'0xFF800000' if width == 32 else '0xFFF0000000000000'} : T\n"
        "%r = arith.maximumf %a, %c : T",
        f"%r = arith.constant {'0x7FC00000' if width == 32 else '0x7FF8000000000000'} : T",
        f"{small}%u = arith.fptoui %s : T to i32\n%r = arith.uitofp %u : i32 to T",
        f"{small}%u = arith.fptoui %s : T to i32\n%r = arith.sitofp %u : i32 to T",
        f"{small}%g = arith.negf %s : T\n%u = arith.fptosi %g : T to i64\n%r = arith.sitofp %u : i64 to T",
        # In double precision these would be unequal.
        "%c = arith.constant 0.1 : T\n%e = arith.cmpf oeq, %a, %c : T\n%r = arith.uitofp %e : i1 to T",
    ]
    values = [np.nan, np.inf, -np.inf, 0, 0.1, -0.5, 1, 2.5, -3.5, 40]
    agree(table(f"f{width}", cases), pairs(values, f"float{width}", cases))


def test_the_float_classes_that_mlir_runner_lacks(build_sdfgs, run_converted):
    cases = [f"%c = math.{name} %a : T\n%r = arith.uitofp %c : i1 to T" for name in ("isinf", "isnormal")]
    (binary,) = build_sdfgs([mlir_to_sdfg(table("f32", cases), "test.mlir")])
    values = np.float32([np.nan, np.inf, -np.inf, 0, 1e-40, -2.5])
    found = run_converted(binary, [values, values.copy(), np.zeros((2, 6), np.float32)])["arg2"]
    assert found.tolist() == [[0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1]]


@pytest.mark.parametrize(
    "loop", ["scf.for %i = %c0 to %n step %c1", "scf.parallel (%i) = (%c0) to (%n) step (%c1)"]
)
def test_loop_variables_have_64_bits(agree, loop):
    text = f"""func.func @kernel(%out: memref<?xi64>) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %big = arith.constant 1103515245 : index
      %c97 = arith.constant 97 : index
      %n = memref.dim %out, %c0 : memref<?xi64>
      {loop} {{
        %h = arith.muli %i, %big : index
        %r = arith.remui %h, %c97 : index
        %v = arith.index_cast %h : index to i64
        memref.store %v, %out[%r] : memref<?xi64>
      }}
      return
    }}"""
    agree(text, [np.zeros(97, np.int64)])
