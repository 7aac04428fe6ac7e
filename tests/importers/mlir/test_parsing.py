"""Bad input gets one message with the cause."""

import os
import signal
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hotloop.forge.config import read_config
from hotloop.forge.generate import generate
from hotloop.importers.mlir.convert import mlir_to_tree
from hotloop.importers.mlir.isolation import ChildDiedError, isolated
from hotloop.support.errors import HotloopError


def function(body, arguments="%x: f32, %n: index"):
    return f"func.func @f({arguments}) {{\n{body}\nreturn\n}}"


def doubling_calls(count):
    calls = (
        f"func.func @f{n}() {{\n" + f"call @f{n + 1}() : () -> ()\n" * 2 + "return }\n" for n in range(count)
    )
    return "".join(calls) + f"func.func @f{count}() {{ return }}"


BAD = {
    "empty": (" \n", "the file is empty"),
    "no function": ("module {}", "no func.func with a body"),
    "bytecode": ("ML\xefR\0", "not MLIR text"),
    "prose": ("\n\nHello there", ":3: invalid MLIR"),
    "wrong type": (function("%y = arith.addi %x, %x : f32"), ":2: invalid MLIR"),
    "unknown dialect": (function("\nfoo.bar"), ":3: .*foo.bar"),
    "other dialect": (
        function("\n%v = vector.broadcast %x : f32 to vector<4xf32>"),
        ":3: unsupported op vector.b",
    ),
    "own location": (
        function('%b = arith.bitcast %x : f32 to i32 loc("a.py":9:1)'),
        ":2: unsupported op arith.bi",
    ),
    "goto": (function("cf.br ^next\n^next:"), ":2: unsupported op cf.br"),
    "half": (function("%h = arith.truncf %x : f32 to f16"), ":2: arith.truncf: unsupported type f16"),
    "vector type": (function("%v = arith.constant dense<1> : vector<2xi8>"), ":2: .*unsupported type vector"),
    "unranked": (function("", "%a: memref<*xf32>"), ":1: func.func: unsupported type memref"),
    "external": (
        function("call @g() : () -> ()") + "\nfunc.func private @g()",
        ":2: func.call: @g has no body",
    ),
    "recursion": (function("call @f(%x, %n) : (f32, index) -> ()"), "@f is recursive"),
    "ambiguous": (function("") + function("").replace("@f", "@g"), r"several functions \(f, g\)"),
    "unbounded": (
        function("affine.for %i = 0 to %n {\n%a = memref.alloc(%i) : memref<?xf32> }"),
        ":3: memref.alloc: .* no known upper bound",
    ),
    "deep loops": (
        function("".join(f"affine.for %i{n} = 0 to 2 {{" for n in range(40)) + "}" * 40),
        "32 deep",
    ),
    "deep brackets": ("module {" * 100_000, "nested more than 100 deep"),
    "long expression": (
        function(f"%i = affine.apply affine_map<(d) -> (d{' floordiv 2 * 3' * 5000})>(%n)"),
        "nested",
    ),
    "stack overflow": (
        function(f"%i = affine.apply affine_map<(d) -> ({'- ' * 10**6}d)>(%n)"),
        "MLIR gave up",
    ),
    "too many calls": (doubling_calls(30), "limit of 50,000 ops"),
    "too large": (" " * (2**26 + 1), "limit of 64 MiB"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input(case, capfd):
    text, message = BAD[case]
    with pytest.raises(HotloopError, match=message) as error:
        mlir_to_tree(text, "my kernel.mlir")
    assert str(error.value).startswith("my kernel.mlir")
    assert "\n" not in str(error.value)
    assert capfd.readouterr() == ("", "")


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.floats(0, 0.99))
def test_a_file_cut_off_anywhere_is_refused(share):
    text = generate(read_config(None), 2)
    with pytest.raises(HotloopError):
        mlir_to_tree(text[: int(share * len(text))], "cut.mlir")


def test_choosing_a_function():
    text = function("") + "\nfunc.func @main(%x: f32) {\nvector.print %x : f32\nreturn }"
    assert mlir_to_tree(text, "test.mlir", "f").arguments == ("arg0", "arg1")
    assert mlir_to_tree(f"module {{ module @inner {{ {function('')} }} }}", "test.mlir").name == "mlir_f"
    with pytest.raises(HotloopError, match=r"vector\.print"):
        mlir_to_tree(text, "test.mlir")
    with pytest.raises(HotloopError, match=r"no function g\. Choose one of: f, main"):
        mlir_to_tree(text, "test.mlir", "g")


def test_a_child_that_hangs_or_is_killed_is_reported():
    with pytest.raises(ChildDiedError, match="more than 1 s"):
        isolated(lambda: time.sleep(60), 1)
    with pytest.raises(ChildDiedError, match="status -9"):
        isolated(lambda: os.kill(os.getpid(), signal.SIGKILL), 60)
