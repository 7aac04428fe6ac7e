"""The MODEL of `hotloop bench`: a network as the trace lane takes it, or an MLIR file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hotloop.bench.networks.load import check_name, file_of, label_of, load_network, safe_label
from hotloop.support.errors import HotloopError


@dataclass(frozen=True)
class Model:
    name: str
    label: str
    file: Path | None
    is_mlir: bool = False
    function: str | None = None

    @classmethod
    def named(cls, name: str) -> "Model":
        """Checks what can be known without loading it."""
        if not (found := re.fullmatch(r"(.+)\.mlir(\.gz)?(?::([^/]+))?", name, re.IGNORECASE | re.DOTALL)):
            check_name(name, "FILE.mlir, ")
            return cls(name, label_of(name), file_of(name))
        file = Path(name.removesuffix(f":{found[3]}") if found[3] else name).expanduser()
        if not file.is_file():
            raise HotloopError(f"{file}: no such file. Check the path.")
        label = safe_label(".".join(filter(None, (Path(found[1]).name, found[3]))))
        return cls(name, label, file, True, found[3])

    def load(self, inputs: Path | None) -> tuple[Any, Any]:
        from hotloop.bench.frontends.mlirfile import MlirSource
        from hotloop.programs.npzfile import read_npz

        if self.is_mlir and self.file:
            return MlirSource(self.file, self.function), read_npz(inputs) if inputs else {}
        return load_network(self.name)


def distinct(names: list[str]) -> list[Model]:
    models = [Model.named(name) for name in dict.fromkeys(names)]
    labels = [model.label for model in models]
    if twice := [model for model in models if labels.count(model.label) > 1]:
        raise HotloopError(
            f"{twice[0].name} and {twice[-1].name} would both be `{twice[0].label}`. Rename one."
        )
    return models
