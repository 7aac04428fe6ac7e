"""A MODEL: a bundled one, `hub:NAME`, or FILE.py:FUNCTION, which returns a model and its example inputs."""

import atexit
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from hotloop.programs.pyfile import describe, import_file, importing_from
from hotloop.support.errors import HotloopError

BUNDLED = ("mlp", "cnn", "transformer", "transformer_block", "decoder_block")
HUB = "hub:"
_imports = ExitStack()
atexit.register(_imports.close)


def file_of(name: str) -> Path | None:
    return None if name in BUNDLED or name.startswith(HUB) else Path(name.rpartition(":")[0]).expanduser()


def label_of(name: str) -> str:
    """A name for tables and folders."""
    if file := file_of(name):
        return safe_label(f"{file.stem}.{name.rpartition(':')[2]}")
    return safe_label(Path(name.removeprefix(HUB)).name or "hub")


def safe_label(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text)


def check_name(name: str, others: str = "") -> None:
    """What can be known without loading torch. `others` are the further forms that the caller takes."""
    if (file := file_of(name)) is None:
        return
    if not (file.name.lower().endswith((".py", ".py.gz")) and name.rpartition(":")[2].isidentifier()):
        raise HotloopError(
            f"{name}: is no model. Name FILE.py:FUNCTION, {others}hub:NAME, or one of: {', '.join(BUNDLED)}."
        )
    if not file.is_file():
        raise HotloopError(f"{file}: no such file. Check the path.")


def load_network(name: str) -> tuple[Any, tuple[Any, ...] | dict[str, Any]]:
    """The model, and its positional or else its keyword arguments.

    Its file and that file's neighbours stay importable until `forget_network` or the next load, because
    `torch.compile` and `pickle` find classes by their module's name, and a forward pass may import more.
    """
    forget_network()
    search, network = sys.path[:], build_network(name)
    # From here on the user's folders come last, or a profile.py there would replace Python's.
    sys.path.sort(key=lambda each: each not in search)
    return network


def forget_network() -> None:
    _function.cache_clear()
    _imports.close()


@cache
def _function(name: str) -> Callable[[], Any]:
    file, wanted = file_of(name), name.rpartition(":")[2]
    if file:
        folders = file.resolve().parents
        root = next((each for each in folders if not (each / "__init__.py").is_file()), folders[-1])
        _imports.enter_context(importing_from(folders[0], root))
    if not callable(function := getattr(import_file(file) if file else _bundled(), wanted, None)):
        raise HotloopError(f"{file}: there is no function `{wanted}`. Add it, or correct the name.")
    return function


def build_network(name: str) -> tuple[Any, tuple[Any, ...] | dict[str, Any]]:
    """As `load_network`, but a file that is loaded already is not run again."""
    check_name(name)
    if name.startswith(HUB):
        from hotloop.bench.networks.hub import load_published

        return load_published(name.removeprefix(HUB))
    function = _function(name)
    try:
        result = function()
    except Exception as error:
        raise HotloopError(
            f"{name}: raised {describe(error)}. Correct it; it is called with no argument."
        ) from None
    if not (isinstance(result, tuple | list) and len(result) == 2 and not _is_data(result[0])):
        raise HotloopError(f"{name}: returned a {type(result).__name__}. Return (model, example_inputs).")
    return result[0], as_inputs(result[1])


def as_inputs(inputs: Any) -> tuple[Any, ...] | dict[str, Any]:
    if isinstance(inputs, dict):
        return inputs
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def _is_data(model: Any) -> bool:
    """Not every framework's model is callable."""
    plain = isinstance(model, str | int | float | tuple | list | None) or hasattr(model, "shape")
    return plain and not callable(model)


def _bundled() -> Any:
    from hotloop.bench.networks import bundled

    return bundled
