"""The manual's commands and examples, run in the order of each page, with short budgets."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    ["README.md", "docs/tuning.md"],
    ["docs/traces.md"],
    ["docs/compile.md"],
    ["docs/accelerate.md"],
    ["docs/generator.md", "docs/mlir.md", "docs/workflow.md", "docs/cluster.md"],
    ["docs/schedules.md", "docs/measurement.md", "docs/model.md"],
]
# Installing and testing are CI's own steps. The other two go on from code that is the reader's.
NOT_RUN = re.compile(
    r"^(make |cp |source |\.venv/|HOTLOOP_TEST|module |export )|\bin batches\b", re.MULTILINE
)
SHORTER = {
    "hotloop tune ": " --budget 4",
    "hotloop accelerate ": " --budget 1 --seconds 0.05 --no-inductor",
    "hotloop bench ": " --backends eager,iree-cpu --no-search-flags --seconds 0.05",
    "hotloop trace capture ": " --steps 1",
    "hotloop trace synth ": " --updates 10",
    "hotloop run ": " -n --quiet",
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


def commands(language, text):
    if language == "python" and not NOT_RUN.search(text):
        text = re.sub(r'(budget(=|": ))\d+', r"\g<1>3", text)
        yield [sys.executable, "-c", "from kernel import spread\n" * ("tune(spread" in text) + text]
    for line in text.splitlines() if language == "sh" else ():
        if not NOT_RUN.search(line := line.partition("  #")[0]):
            yield [
                "sh",
                "-c",
                line + "".join(end for start, end in SHORTER.items() if line.startswith(start)),
            ]


@pytest.mark.slow
@pytest.mark.parametrize("pages", EXAMPLES, ids=lambda pages: pages[0])
def test_examples(pages, tmp_path):
    (tmp_path / "matmul.mlir").write_text(MATMUL)
    (tmp_path / "workload.txt").write_text(WORKLOAD)
    if "docs/model.md" in pages:
        (tmp_path / "kernel.py").write_text(KERNEL)
        subprocess.run([sys.executable, "kernel.py"], cwd=tmp_path, check=True)
        (model := tmp_path / "results" / "model").mkdir(parents=True)
        shutil.copy(ROOT / "src/hotloop/costmodel/shipped.npz", model / "model.npz")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    count = 0
    for language, text, name in (block for page in pages for block in blocks(page)):
        if name:
            (tmp_path / name).write_text(text)
            continue
        for command in commands(language, text):
            result = subprocess.run(command, cwd=tmp_path, env=environment, text=True, capture_output=True)
            finds_regression = command[-1].startswith("hotloop compare") and not result.stderr
            assert result.returncode == 0 or finds_regression, f"{command}\n{result.stdout}{result.stderr}"
            count += 1
            for recorded in (tmp_path / "recorded").glob("*.0.json"):
                shutil.copy(recorded, tmp_path)
    assert count > 1


@pytest.mark.parametrize("page", [*PAGES, "config/README.md"])
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        file = (ROOT / page).parent / target if target else ROOT / page
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
