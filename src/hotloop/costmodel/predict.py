"""A trained cost model, and its file: NumPy arrays and a JSON header, so that loading runs no code."""

import json
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hotloop.costmodel import additive
from hotloop.costmodel.features import Features, Featuriser, feature_names
from hotloop.costmodel.hardware import Hardware, Ranges
from hotloop.costmodel.plugins import ARCHITECTURES, NETWORKS
from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic
from hotloop.support.formats import Format
from hotloop.tree.nodes import Tree

if TYPE_CHECKING:
    from hotloop.costmodel.network import Network

KIND = "hotloop cost model"
FORMAT = Format(
    "a hotloop cost model",
    "Train the model again.",
    (lambda weights: additive.without_factors(weights) if "factors" in weights else weights,),
)
SHIPPED = Path(__file__).with_name("shipped.npz")
MAX_BYTES = 256 * 2**20
MAX_WIDTH, MAX_MEMBERS = 1024, 16
_TREES_PER_BATCH = 256
_REMEDY = "Train one with `hotloop run model`, or leave out --model."
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
    AttributeError,
)


@dataclass(frozen=True)
class Design:
    architecture: str
    width: int
    members: int
    features: dict[str, list[str]] = field(default_factory=feature_names)
    """The names of those that it takes from each table."""

    @property
    def columns(self) -> dict[str, list[int]]:
        return {
            table: list(map(feature_names()[table].index, names)) for table, names in self.features.items()
        }

    def network(self, weights: Mapping[str, np.ndarray] | None = None, dropout: float = 0.0) -> "Network":
        import torch

        from hotloop.costmodel.network import architecture

        with torch.random.fork_rng(devices=[], enabled=weights is not None):
            network = architecture(self.architecture)(self.columns, self.width, self.members, dropout)
        if weights is not None:
            network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        return network


@dataclass(frozen=True)
class CostModel:
    design: Design
    weights: Mapping[str, np.ndarray]
    trained_on: Ranges

    def predict(self, trees: Sequence[Tree], symbols: Mapping[str, int], hardware: Hardware) -> list[float]:
        """The natural logarithm of each tree's run time in seconds."""
        featurise = Featuriser(symbols, hardware)
        return self.predict_features([featurise(tree, self.needs_details) for tree in trees])

    @property
    def needs_details(self) -> bool:
        return self.design.architecture != "additive" and self._network.needs_details

    def shares(self, tree: Features) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the loops that count, and the share of each in the tree's time."""
        loops = additive.Loops.of([tree])
        if self.design.architecture == "additive":
            times = additive.loop_seconds(self.weights, self._columns, loops).mean(axis=0)
        else:
            times = loops.seconds.sum(axis=1)
        return loops.features, times / times.sum()

    def predict_features(self, trees: Sequence[Features]) -> list[float]:
        batches = (
            trees[start : start + _TREES_PER_BATCH] for start in range(0, len(trees), _TREES_PER_BATCH)
        )
        return [time for batch in batches for time in self._forward(batch)]

    def _forward(self, trees: Sequence[Features]) -> list[float]:
        if self.design.architecture == "additive":
            return additive.log_seconds(self.weights, self._columns, additive.Loops.of(trees)).tolist()
        import torch

        from hotloop.costmodel.network import one_thread

        with torch.inference_mode(), one_thread():
            return self._network(self._network.batch(trees)).trees.mean(0).tolist()

    @cached_property
    def _columns(self) -> list[int]:
        return self.design.columns["loops"]

    @cached_property
    def _network(self) -> "Network":
        return self.design.network(self.weights).eval()

    def save(self, path: Path) -> None:
        header = {
            "format": KIND,
            "version": FORMAT.version,
            **asdict(self.design),
            "trained_on": self.trained_on,
        }
        arrays: dict[str, Any] = {"header": np.array(json.dumps(header)), **self.weights}
        with atomic(path) as scratch, scratch.open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def untrained(cls) -> "CostModel":
        """It gives the plain estimate."""
        design = Design("additive", 1, 1)
        shapes = additive.shapes(len(design.features["loops"]), 1, 1)
        return cls(
            design, {name: np.full(shape, name == "scale", "f4") for name, shape in shapes.items()}, {}
        )

    @classmethod
    def load(cls, path: Path | str = SHIPPED) -> "CostModel":
        path = Path(path)
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                    raise HotloopError(
                        f"{path}: larger than a model's limit of {MAX_BYTES >> 20} MiB. {_REMEDY}"
                    )
            with np.load(path, allow_pickle=False) as arrays:
                header = json.loads(str(arrays["header"]))
                weights = {name: arrays[name].astype("f4") for name in arrays.files if name != "header"}
            weights = FORMAT.upgrade(weights, header.get("version"), path)
            design = _design(header, path)
            ranges = {name: [int(low), int(high)] for name, (low, high) in header["trained_on"].items()}
            if design.architecture != "additive":
                design.network(weights)
            elif {name: value.shape for name, value in weights.items()} != additive.shapes(
                len(design.features["loops"]), design.width, design.members
            ) or (weights["scale"] <= 0).any():
                raise ValueError(header)
        except FileNotFoundError:
            raise HotloopError(f"{path}: no such model file. {_REMEDY}") from None
        except OSError as error:
            raise HotloopError(
                f"{path}: {error.strerror or error}. Name a model file that you can read."
            ) from None
        except _DAMAGE:
            raise HotloopError(f"{path}: not a hotloop cost model, or damaged. {_REMEDY}") from None
        if not all(np.isfinite(weight).all() for weight in weights.values()):
            raise HotloopError(f"{path}: the model's weights are not all finite. {_REMEDY}")
        return cls(design, weights, ranges)


def _design(header: dict[str, Any], path: Path) -> Design:
    if header["format"] != KIND:
        raise ValueError(header)
    known = feature_names()
    unknown = [
        name
        for table, names in header["features"].items()
        for name in names
        if name not in known.get(table, ())
    ]
    lacking = [name.partition(".")[0] for name in unknown if "." in name]
    if header["architecture"] not in (*ARCHITECTURES, *NETWORKS):
        lacking.append(header["architecture"])
    if lacking:
        names = " and ".join(f"`{name[:60]}`" for name in sorted(set(lacking))[:8])
        raise HotloopError(f"{path}: it needs {names} from a plug-in. Give each file with --plugin.")
    if unknown:
        raise HotloopError(f"{path}: written by a newer hotloop. Upgrade hotloop, or train the model again.")
    design = Design(*(header[name] for name in Design.__dataclass_fields__))
    if not (0 < design.width <= MAX_WIDTH and 0 < design.members <= MAX_MEMBERS):
        raise ValueError(header)
    return design
