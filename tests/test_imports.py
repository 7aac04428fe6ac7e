"""Imports point one way, and the command line starts without the heavy ones."""

import ast
import subprocess
import sys
from pathlib import Path

import hotloop

LAYERS = """
    support pages runtime tree codegen importers programs schedule measure forge dataset costmodel search
    dispatch trace bench accelerate experiment api __init__ cli
""".split()  # noqa: SIM905
"""A package may import only those before it."""


def imported(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_package_imports_a_later_one():
    root = Path(hotloop.__file__).parent
    layer = {name: n for n, name in enumerate(LAYERS)}
    upward = [
        f"{file.relative_to(root)} imports {name}"
        for file in root.rglob("*.py")
        for name in imported(file)
        if name.startswith("hotloop.")
        and layer[name.split(".")[1]] > layer[file.relative_to(root).parts[0].removesuffix(".py")]
    ]
    assert not upward


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, hotloop.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "torch", "dace", "pandas", "iree", "snakemake", "matplotlib"} & set(loaded.split())


def test_trees_are_read_and_scheduled_without_dace():
    root = Path(hotloop.__file__).parent
    files = [file for package in ("tree", "schedule") for file in (root / package).rglob("[a-z]*.py")]
    modules = [".".join(file.relative_to(root.parent).with_suffix("").parts) for file in files]
    code = f"import sys; sys.modules['dace'] = None; import {', '.join(modules)}"
    subprocess.run([sys.executable, "-c", code], check=True)
