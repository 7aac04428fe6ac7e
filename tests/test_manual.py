"""The manual's commands and examples, run in the order of each page, with short budgets.

manual_outputs.py says what each has to produce.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hotloop.cli.workflow import init
from tests.manual_outputs import ASSERTIONS, CHECKS, Ran

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    ["README.md", "docs/jit.md", "docs/tuning.md"],
    ["docs/traces.md", "docs/analysis.md"],
    ["docs/compile.md"],
    ["docs/accelerate.md"],
    ["docs/generator.md", "docs/mlir.md", "docs/workflow.md", "docs/cluster.md"],
    ["docs/schedules.md", "docs/measurement.md", "docs/model.md", "docs/programs.md"],
]
# Installing and testing are CI's own steps, and test_dry_runs.py uses the workflow as a module.
NOT_RUN = re.compile(r"(make |cp |source |\.venv/|HOTLOOP_TEST|module |export )")
BEFORE = {
    "tune(spread": "from kernel import spread",
    "np.savez(": "import numpy as np; A, x = np.eye(2), np.ones(2)",
    "train(batch)": "import torch; batches, train = torch.ones(4, 2, 8), torch.nn.Linear(8, 3)",
    "training_step(": """
import hotloop, torch
model, batches = torch.nn.Linear(8, 3), [(torch.randn(4, 8), torch.randint(3, [4])) for _ in range(3)]
images, labels = batches[0]
""",
}
"""The reader's own code, for the examples that go on from it."""
SHORTER = {
    "hotloop tune ": " --budget 4",
    "hotloop accelerate ": " --budget 1 --seconds 0.05 --no-inductor",
    "hotloop bench ": " --backends eager,iree-cpu --no-search-flags --seconds 0.05",
    "hotloop trace capture ": " --steps 1",
    "hotloop trace synth ": " --updates 10",
    "hotloop run ": " -n --quiet rules",
}
MATMUL = """
func.func @matmul(%a: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %c = linalg.matmul ins(%a, %a : tensor<?x?xf32>, tensor<?x?xf32>) outs(%a : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %c : tensor<?x?xf32>
}
"""  # noqa: E501
KERNEL = """
import os
import dace

N = dace.symbol("N")

@dace.program
def kernel(x: dace.float64[N, N], y: dace.float64[N, N]):
    y[:] = 2 * x + y

@dace.program
def f(x: dace.float64[64, 64], y: dace.float64[64, 64]):
    kernel(x, y)

if __name__ == "__main__":
    kernel.to_sdfg().save("kernel.sdfg")
    os.mkdir("out")
    kernel.to_sdfg().save("out/tuned.sdfg")
"""
WORKLOAD = "DATA\n1\nlayer -1 10 NONE 0 10 NONE 0 10 ALLREDUCE 1024 5\n"


def blocks(page):
    """Each block's language and text, and the file that the text before it says to save it as."""
    text = (ROOT / page).read_text()
    for match in re.finditer(r"(?:as `(\S+)`:\n\n)?^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        named = re.match(r"# (\w+\.py)\n", match[3])
        yield match[2], match[3], named[1] if named else match[1]


def examples(language, text):
    if language == "python" and not NOT_RUN.match(text):
        return [text]
    lines = [line.partition("  #")[0] for line in text.splitlines() if language == "sh"]
    return [line for line in lines if not NOT_RUN.match(line)]


def expectations(language, example):
    if language == "python":
        return [code for pattern, code in ASSERTIONS.items() if re.search(pattern, example)]
    return [check for pattern, check in CHECKS.items() if re.match(pattern, example)]


def run_python(example, folder):
    before = [code for words, code in BEFORE.items() if words in example]
    example = re.sub(r'(budget(=|": ))\d+', r"\g<1>3", example)
    start = "import io, sys; sys.stdout = printed = io.StringIO()"
    code = "\n".join([start, *before, example, *expectations("python", example)])
    result = subprocess.run([sys.executable, "-c", code], cwd=folder, text=True, capture_output=True)
    assert result.returncode == 0, f"{code}\n{result.stderr}"


def run_command(line, folder):
    line += "".join(end for start, end in SHORTER.items() if line.startswith(start))
    result = subprocess.run(line, shell=True, cwd=folder, text=True, capture_output=True)
    print(f"$ {line}\n{result.stdout}{result.stderr}")
    assert result.returncode == 0 or (line.startswith("hotloop compare") and not result.stderr)
    for check in expectations("sh", line):
        check(Ran(line, folder, result.stdout + result.stderr, result.returncode))


def test_every_example_has_a_check_of_its_output():
    unchecked = [
        (page, example)
        for page in set(PAGES) - {"docs/install.md"}
        for language, text, name in blocks(page)
        for example in examples(language, text)
        if not name and not (expectations(language, example) and any(page in pages for pages in EXAMPLES))
    ]
    assert unchecked == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "pages",
    [["README.md"], *(pytest.param(pages, marks=pytest.mark.release) for pages in EXAMPLES)],
    ids=lambda pages: pages[-1],
)
def test_examples(pages, tmp_path, monkeypatch):
    (tmp_path / "matmul.mlir").write_text(MATMUL)
    (tmp_path / "workload.txt").write_text(WORKLOAD)
    if "docs/model.md" in pages:
        (tmp_path / "kernel.py").write_text(KERNEL)
        subprocess.run([sys.executable, "kernel.py"], cwd=tmp_path, check=True)
        (model := tmp_path / "results" / "model").mkdir(parents=True)
        shutil.copy(ROOT / "src/hotloop/costmodel/shipped.npz", model / "model.npz")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    count = 0
    for language, text, name in (block for page in pages for block in blocks(page)):
        if name:
            (tmp_path / name).write_text(text)
            continue
        if "hotloop.capture(" in text:  # It would record one rank over the page's run of two.
            (folder := tmp_path / "own").mkdir()
        else:
            folder = tmp_path
        for example in examples(language, text):
            (run_python if language == "python" else run_command)(example, folder)
            count += 1
            for recorded in (tmp_path / "recorded").glob("*.0.json"):
                shutil.copy(recorded, tmp_path)
    assert count > 1


def dead_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE) if anchor and file.exists() else []
        anchors = [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
        if not file.exists() or (anchor and anchor not in anchors):
            yield target, anchor


@pytest.mark.parametrize("page", [*PAGES, "config/README.md", "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    assert list(dead_links(ROOT / page)) == []


def test_a_new_folders_readme_names_the_pages_that_it_cannot_link_to(tmp_path):
    init(tmp_path)
    assert list(dead_links(readme := tmp_path / "config" / "README.md")) == []
    assert "installed (`docs/install.md` in hotloop's repository)" in readme.read_text()
