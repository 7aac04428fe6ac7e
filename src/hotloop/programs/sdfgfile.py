"""Reading and validating `.sdfg` and `.sdfgz` files."""

import contextlib
import json
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dace
from dace.sdfg.dealias import convert_legacy_nested_sdfgs
from dace.sdfg.nodes import UnregisteredLibraryNode
from dace.sdfg.state import ControlFlowRegion

from hotloop.programs.mending import mended
from hotloop.programs.pyfile import describe
from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text

_SAVE_AGAIN = "Save it again with `sdfg.save(path)`."
_MOVED_SINCE_DACE_1 = {
    f"dace.libraries.standard.nodes.{name}": f"dace.libraries.linalg.nodes.{name}"
    for name in ("transpose.Transpose", "ttranspose.TensorTranspose")
}


@contextlib.contextmanager
def elsewhere() -> Iterator[None]:
    """Runs a block in a scratch folder, because DaCe saves invalid SDFGs to `./_dacegraphs`."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), warnings.catch_warnings():
        # These are about the graphs that DaCe's own frontend builds; a user can do nothing about them.
        warnings.filterwarnings("ignore", category=UserWarning, module=r"dace\.")
        yield


def read_sdfg(path: Path) -> dace.SDFG:
    return parse_sdfg(read_text(path), path)


def parse_sdfg(text: str, path: Path | str) -> dace.SDFG:
    """Reads JSON only: `SDFG.from_file` would unpickle anything else."""
    if not text.strip():
        raise HotloopError(f"{path}: the file is empty. {_SAVE_AGAIN}")
    try:
        document = json.loads(text, object_hook=_relocated)
    except json.JSONDecodeError as error:
        raise HotloopError(
            f"{path}, line {error.lineno}: cut off or not JSON ({error.msg}). {_SAVE_AGAIN}"
        ) from None
    except (RecursionError, ValueError) as error:
        raise HotloopError(f"{path}: not readable as JSON ({describe(error)}). {_SAVE_AGAIN}") from None
    if not isinstance(document, dict) or document.get("type") != "SDFG":
        raise HotloopError(f"{path}: this JSON is not an SDFG. {_SAVE_AGAIN}")
    try:
        # By default DaCe only warns about a node that it cannot read, and keeps a placeholder.
        with elsewhere(), dace.config.set_temporary("testing", "deserialize_exception", value=True):
            sdfg = dace.SDFG.from_json(document)
            # DaCe 1 passed windows of arrays to nested SDFGs; DaCe 2 passes whole arrays.
            if not str(document.get("dace_version", "0")).startswith(f"{dace.__version__.split('.')[0]}."):
                convert_legacy_nested_sdfgs(sdfg)
            return mended(sdfg)
    except Exception as error:
        raise HotloopError(
            f"{path}: DaCe {dace.__version__} cannot read this SDFG, saved by DaCe "
            f"{document.get('dace_version', 'of unknown version')} ({describe(error)}). {_SAVE_AGAIN}"
        ) from None


def _relocated(record: dict[str, Any]) -> dict[str, Any]:
    if isinstance(path := record.get("classpath"), str):
        record["classpath"] = _MOVED_SINCE_DACE_1.get(path, path)
    return record


def validate(sdfg: dace.SDFG, origin: str) -> None:
    for node, _ in sdfg.all_nodes_recursive():
        if isinstance(node, UnregisteredLibraryNode):
            raise HotloopError(
                f"{origin}: DaCe does not know the library node `{node.label}`. Install the package that "
                "defines it, or save the SDFG after `sdfg.expand_library_nodes()`."
            )
    try:
        with elsewhere():
            sdfg.validate()
            for region in sdfg.all_control_flow_regions(recursive=True):
                if isinstance(region, ControlFlowRegion) and region.nodes():
                    _ = region.start_block  # Raises where states are unconnected, which `validate` accepts.
    except Exception as error:  # A damaged graph also breaks the validator itself.
        error.__dict__["path"] = None  # Its message would point into the scratch folder.
        raise HotloopError(
            f"{origin}: the SDFG is invalid ({describe(error)}). Correct the program."
        ) from None
