"""A Python model with its inputs in one file, which loads without the user's source files."""

import importlib
import json
import linecache
import marshal
import pickle
import re
import sys
from collections.abc import Collection
from pathlib import Path
from types import CodeType
from typing import Any

import cloudpickle

from hotloop.bench.frontends.base import Inputs
from hotloop.support.cache import key
from hotloop.support.errors import HotloopError

NAME, UPDATED = "model.pickle", "updated.json"


class _Nameless(dict):
    """Gives functions globals without `__name__`. Dynamo would import the module of that name."""

    def setdefault(self, key: Any, _: Any = None) -> Any:
        return super().setdefault(key, {"__package__": None})


def include_modules_from(folders: Collection[str]) -> None:
    """Has the modules that were found through these entries of `sys.path` saved with the model."""
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec and "." not in name:
            places = spec.submodule_search_locations or [spec.origin or ""]
            if any(str(Path(place).parent) in folders for place in places):
                cloudpickle.register_pickle_by_value(module)


class _SourcePickler(cloudpickle.Pickler):
    """Keeps each function's source, which `hotloop.jit` compiles."""

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, CodeType) and (lines := linecache.getlines(value.co_filename))):
            return super().reducer_override(value)
        file = f"<{Path(value.co_filename).name} {key(lines)}>"
        return _code_with_source, (marshal.dumps(_in_file(value, file)), lines)


def _in_file(code: CodeType, file: str) -> CodeType:
    constants = (_in_file(each, file) if isinstance(each, CodeType) else each for each in code.co_consts)
    return code.replace(co_filename=file, co_consts=tuple(constants))


def _code_with_source(data: bytes, lines: list[str]) -> CodeType:
    """Stored models name this function."""
    code = marshal.loads(data)
    linecache.cache[code.co_filename] = 0, None, lines, code.co_filename
    return code


def save_model(folder: Path, model: Any, inputs: Inputs, with_source: bool = False) -> None:
    for name, module in list(sys.modules.items()):
        if re.fullmatch(r"hotloop_[0-9a-f]{12}", name):  # A user's file, as programs.pyfile names it.
            cloudpickle.register_pickle_by_value(module)
    with (folder / NAME).open("wb") as file:
        pickler = (_SourcePickler if with_source else cloudpickle.Pickler)(file)
        pickler.globals_ref = _Nameless()
        try:
            pickler.dump((model, inputs))
        except (TypeError, pickle.PicklingError) as error:
            raise HotloopError(
                f"the model cannot be pickled ({error}). Keep open files and locks out of it."
            ) from None


class _Unpickler(pickle.Unpickler):
    """Also reads the pickles that name hotloop's modules as they were called before `bench` held them."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("cloudpickle.cloudpickle", "subimport"):  # A module among a function's globals.
            return lambda module: importlib.import_module(_current_name(module))
        return super().find_class(_current_name(module), name)


def _current_name(module: str) -> str:
    module = re.sub(r"^hotloop\.(?=(networks|frontends|backends)\b)", "hotloop.bench.", module)
    return re.sub(r"^hotloop\.errors$", "hotloop.support.errors", module)


def load_model(folder: Path) -> tuple[Any, Inputs]:
    with (folder / NAME).open("rb") as file:
        return _Unpickler(file).load()


def load_updated(folder: Path) -> list[int]:
    """`Frontend.updated`. A model that changes no input has no such file."""
    return json.loads(file.read_bytes()) if (file := folder / UPDATED).exists() else []
