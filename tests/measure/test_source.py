import pickle
import subprocess
import sys

import dace
import pytest

from hotloop.measure.source import generate_source
from hotloop.support.errors import HotloopError

SIMD = '#ifdef __GLIBC__\nextern "C" {\n__attribute__((simd("notinbranch"))) double exp(double);\n}\n#endif\n'


def test_the_key_follows_the_code_and_not_the_name(cpp):
    first, renamed, other = cpp("r[0] = 1;"), cpp("r[0] = 1;", name="other"), cpp("r[0] = 2;")
    assert generate_source(first).key == generate_source(renamed, consume=True).key
    assert generate_source(first).key != generate_source(other).key


def test_the_sdfg_is_left_alone():
    @dace.program
    def product(a: dace.float64[4, 4]):
        return a @ a

    sdfg = product.to_sdfg()
    before = sdfg.to_json()
    generate_source(sdfg)
    assert sdfg.to_json() == before


def test_neither_a_source_nor_the_worker_needs_a_heavy_import(cpp):
    script = (
        "import pickle, sys, hotloop.measure.server; pickle.load(sys.stdin.buffer);"
        "assert not {'dace', 'torch', 'pandas', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(generate_source(cpp(""))), check=True)


@pytest.mark.parametrize(
    ("global_code", "shareable"),
    [("", True), (SIMD, True), ("static int calls;", False), ("int next() { return 1; }", False)],
)
def test_only_declarations_are_shared(cpp, global_code, shareable):
    source = generate_source(cpp("", global_code=global_code))
    assert source.shareable == shareable
    assert ("notinbranch" in source.prelude) == (global_code == SIMD)
    assert "notinbranch" not in source.body


def test_an_invalid_sdfg_is_one_message_and_leaves_no_files(cpp, tmp_path, monkeypatch):
    sdfg = cpp("")
    sdfg.start_block.add_access("missing")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(HotloopError, match="sample: DaCe cannot generate code"):
        generate_source(sdfg, validate=True)
    assert not list(tmp_path.iterdir())


def test_an_argument_that_is_no_number_is_refused(cpp):
    sdfg = cpp("")
    sdfg.add_array("records", [3], dace.struct("record", value=dace.float64))
    with pytest.raises(HotloopError, match="argument records is not a number"):
        generate_source(sdfg)
