import re
import subprocess
import sys
from pathlib import Path

import pytest

import hotloop
from hotloop.support.codehash import code_files, code_hash

PACKAGE = Path(hotloop.__file__).parent


def reached(root):
    return {file.relative_to(PACKAGE).as_posix() for file in code_files(root) if PACKAGE in file.parents}


@pytest.mark.parametrize(
    ("text", "counts"),
    [
        ("def work():\n    from hotloop.forge.config import GROUPS\n", True),
        ("from hotloop.forge import (\n    config,\n)\n", True),
        ("import hotloop.forge.config\n", True),
        ("start('hotloop.forge.config:main')\n", True),
        ("if TYPE_CHECKING:\n    from hotloop.forge.config import GROUPS\n\nx = 1\n", False),
    ],
)
def test_an_import_counts_wherever_it_can_run(tmp_path, text, counts):
    (script := tmp_path / "script.py").write_text(text)
    assert ("forge/config.py" in reached(script)) == counts
    assert ("support/errors.py" in reached(script)) == counts


def test_all_that_python_loads_is_reached():
    code = """import sys, hotloop
for name in [name for name in sys.modules if name.startswith("hotloop.")]:
    del sys.modules[name]
import hotloop.search.tuner, hotloop.schedule.action
hotloop.schedule.action.actions()
print(*(module.__file__ for name, module in sys.modules.items() if name.startswith("hotloop.")), sep="\\n")"""
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert len(loaded) > 50 and set(map(Path, loaded)) <= code_files("hotloop.search.tuner")


def test_a_misspelt_module_is_refused():
    with pytest.raises(ValueError, match=r"hotloop\.mesure"):
        code_hash("hotloop.mesure")


def test_each_rule_hashes_its_own_script(pytestconfig):
    rules = "".join(file.read_text() for file in pytestconfig.rootpath.glob("workflow/rules/*.smk"))
    hashed = re.findall(r'code=code_of\("(.*)"\),\n +script:\n +"../../scripts/\1"', rules)
    assert len(hashed) == rules.count("script:") > 0


@pytest.mark.parametrize(
    ("script", "needs", "spared"),
    [
        ("accelerate_model", ["bench/networks/load.py", "accelerate/backend.py"], "cli/"),
        ("bench_model", ["bench/backends/dace.py", "costmodel/shipped.npz"], "cli/"),
        ("render_report", ["experiment/report/templates/"], "cli/"),
        ("tune_kernel", ["schedule/actions/tile.py", "costmodel/shipped.npz"], "trace/"),
        ("export_kernels", ["programs/kernels/"], "costmodel/"),
        ("build", ["codegen/"], "costmodel/"),
        ("measure", ["measure/"], "costmodel/"),
    ],
)
def test_a_stage_depends_on_its_own_code_only(pytestconfig, script, needs, spared):
    files = reached(pytestconfig.rootpath / "scripts" / f"{script}.py")
    assert [start for start in needs if not any(file.startswith(start) for file in files)] == []
    assert [file for file in files if file.startswith(spared)] == []
