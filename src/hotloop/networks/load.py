"""A MODEL: the name of a bundled one, or FILE.py:FUNCTION, which returns a model and its example inputs."""

from pathlib import Path
from typing import Any

from hotloop.errors import HotloopError
from hotloop.programs.pyfile import describe, import_file

BUNDLED = ("mlp", "cnn", "transformer")


def file_of(name: str) -> Path | None:
    return None if name in BUNDLED else Path(name.rpartition(":")[0]).expanduser()


def check_name(name: str) -> None:
    """What can be known without loading torch."""
    if (file := file_of(name)) is None:
        return
    if not (file.name.lower().endswith((".py", ".py.gz")) and name.rpartition(":")[2].isidentifier()):
        raise HotloopError(f"{name}: is no model. Name FILE.py:FUNCTION, or one of: {', '.join(BUNDLED)}.")
    if not file.is_file():
        raise HotloopError(f"{file}: no such file. Check the path.")


def load_network(name: str) -> tuple[Any, tuple[Any, ...] | dict[str, Any]]:
    """The model, and its positional or else its keyword arguments."""
    from hotloop.networks import bundled

    check_name(name)
    file, wanted = file_of(name), name.rpartition(":")[2]
    if not callable(function := getattr(import_file(file) if file else bundled, wanted, None)):
        raise HotloopError(f"{file}: there is no function `{wanted}`. Add it, or correct the name.")
    try:
        result = function()
    except Exception as error:
        raise HotloopError(
            f"{name}: raised {describe(error)}. Correct it; it is called with no argument."
        ) from None
    if not (isinstance(result, tuple | list) and len(result) == 2 and callable(result[0])):
        raise HotloopError(f"{name}: returned a {type(result).__name__}. Return (model, example_inputs).")
    model, inputs = result
    return model, inputs if isinstance(inputs, dict) else tuple(inputs) if isinstance(
        inputs, tuple | list
    ) else (inputs,)
