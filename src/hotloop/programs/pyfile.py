"""Importing a user's Python file and finding a function in it."""

import ast
import hashlib
import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

MAX_SOURCE_BYTES = 4 * 2**20


def import_file(path: Path) -> ModuleType:
    """Runs the file as a module that can import its neighbours, and leaves no `__pycache__`."""
    text = read_text(path, MAX_SOURCE_BYTES)
    if not text.strip():
        raise HotloopError(f"{path}: the file is empty. Name a file that defines a function.")
    file = path.resolve()
    try:
        code = compile(text, str(file), "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) and error.lineno else ""
        cause = getattr(error, "msg", None) or describe(error)
        raise HotloopError(f"{path}{line}: not valid Python: {cause}. Correct the file.") from None

    # The name cannot shadow an installed module, whatever the file is called.
    module = ModuleType(f"hotloop_{hashlib.sha256(text.encode()).hexdigest()[:12]}")
    module.__file__ = str(file)
    root, packages = file.parent, list[str]()
    while (root / "__init__.py").is_file() and root != root.parent:
        root, packages = root.parent, [root.name, *packages]
    module.__package__ = ".".join(packages)
    sys.modules[module.__name__] = module
    # DaCe reads a function's source through linecache, which must see the text as we decoded it.
    linecache.cache[str(file)] = (len(text), None, [f"{line}\n" for line in text.split("\n")], str(file))
    try:
        with importing_from(file.parent, root):
            exec(code, module.__dict__)
    except (Exception, SystemExit) as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(file)]
        remedy = (
            "Install the module beside hotloop."
            if isinstance(error, ModuleNotFoundError)
            else 'Correct it, or move code that runs things under `if __name__ == "__main__":`.'
        )
        raise HotloopError(
            f"{path}, line {lines[-1]}: importing raised {describe(error)}. {remedy}"
        ) from None
    return module


@contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Lets the block import from these folders, and forgets what it imported from them."""
    search, quiet, known = sys.path[:], sys.dont_write_bytecode, set(sys.modules)
    added = [folder for folder in folders if str(folder) not in search]
    sys.path[:0] = map(str, added)
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        # Another folder may have a neighbour of the same name, so these are not kept.
        new = {name: sys.modules[name] for name in set(sys.modules) - known}
        tops = {name for name, module in new.items() if "." not in name and _folder(module) in added}
        for name in new:
            if name.partition(".")[0] in tops:
                del sys.modules[name]
        sys.path[:], sys.dont_write_bytecode = search, quiet


def _folder(module: ModuleType) -> Path | None:
    """The entry of `sys.path` through which a top-level module was found."""
    places = [*getattr(module, "__path__", ()), getattr(module, "__file__", None)]
    return Path(places[0]).parent if places[0] else None


def describe(error: BaseException) -> str:
    """The exception in one short line."""
    text = " ".join(str(error).split()).rstrip(".")
    text = text if len(text) <= 400 else f"{text[:400]} [...]"
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def function_source(file: str, function: str) -> str | None:
    """The source of a top-level function of an imported file, and of the functions there that it uses."""
    definitions = {
        node.name: node
        for node in ast.parse("".join(linecache.getlines(file))).body
        if isinstance(node, ast.FunctionDef)
    }
    if function not in definitions:
        return None
    wanted = [function]
    for name in wanted:
        definitions[name].decorator_list = []
        for node in ast.walk(definitions[name]):
            if isinstance(node, ast.Name) and node.id in definitions and node.id not in wanted:
                wanted.append(node.id)
    return "\n\n".join(ast.unparse(definitions[name]) for name in wanted)
