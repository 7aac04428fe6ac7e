"""The Parquet files between the stages: their columns and their version."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, fields
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hotloop.measure.calibration import Calibration
from hotloop.measure.source import Source
from hotloop.support.errors import HotloopError
from hotloop.support.files import atomic
from hotloop.support.formats import Format

if TYPE_CHECKING:
    import pandas as pd


def _add_generator(table: pa.Table) -> pa.Table:
    return table.append_column("generator", pa.repeat("dace", table.num_rows))


def _add_details(table: pa.Table) -> pa.Table:
    for name, kind in _DETAILS.items() if "median_s" in table.column_names else ():
        table = table.append_column(name, pa.nulls(table.num_rows, kind))
    return table


FORMAT = Format("a table of a dataset", "Run the stage that writes it again.", (_add_generator, _add_details))
_ROWS_AT_ONCE = 50_000

Row = dict[str, Any]

_TEXT, _INTEGER, _FLOAT = pa.string(), pa.int64(), pa.float64()
_CANDIDATE = {
    "version": _INTEGER,
    **dict.fromkeys(["program", "program_id", "path", "symbols", "schedule", "sampler"], _TEXT),
    "baseline": pa.bool_(),
    **dict.fromkeys(["code", "generator", "status", "reason"], _TEXT),
}
MACHINE = {
    "cpu": _TEXT,
    **dict.fromkeys(["cores", "l1_bytes", "l2_bytes", "l3_bytes"], _INTEGER),
    **dict.fromkeys(["compiler", "flags", "blas", "dace"], _TEXT),
    "threads": _INTEGER,
}
_DETAILS = {
    "nest_s": pa.list_(pa.float32()),
    "second_speedup": _FLOAT,
    **{field.name: _INTEGER if field.type is int else _FLOAT for field in fields(Calibration)},
}
SAMPLES = pa.schema(_CANDIDATE | {"source": _TEXT, "reference": _TEXT})
"""Of the sample and build stages. The baseline's row also carries the code of the program as given."""
MEASUREMENTS = pa.schema(
    _CANDIDATE
    | dict.fromkeys(["median_s", "min_s", "noise"], _FLOAT)
    | {"repeats": _INTEGER, "cut_off": pa.bool_(), "speedup": _FLOAT, "measured_at": _TEXT}
    | MACHINE
    | _DETAILS
)
DATASET = MEASUREMENTS.append(pa.field("mlir", _TEXT))
"""Of the merge stage. The baseline's row of a generated program carries its text."""


def write_rows(rows: Iterable[Mapping[str, Any]], schema: pa.Schema, path: Path) -> None:
    """Writes the schema's columns and ignores any others."""
    remaining = ({**row, "version": FORMAT.version} for row in rows)
    with (
        atomic(path) as scratch,
        scratch.open("wb") as file,
        pq.ParquetWriter(file, schema, compression="zstd", compression_level=9) as writer,
    ):
        while part := list(islice(remaining, _ROWS_AT_ONCE)):
            writer.write_table(pa.Table.from_pylist(part, schema))


def read_rows(path: Path, schema: pa.Schema) -> list[Row]:
    return _read(path, schema).to_pylist()


def read_column(path: Path, schema: pa.Schema, name: str) -> list[Any]:
    return _read(path, schema, [name])[name].to_pylist()


def read_rows_of(path: Path, schema: pa.Schema, programs: Sequence[str]) -> list[Row]:
    """The rows of the programs with these ids."""
    wanted = pa.array(programs, _TEXT)
    parts = _parts(path, schema)
    return [row for part in parts for row in part.filter(pc.is_in(part["program_id"], wanted)).to_pylist()]


def read_table(path: Path) -> "pd.DataFrame":
    """A file of the measure or merge stage."""
    return _read(path, MEASUREMENTS).to_pandas()


def _read(path: Path, schema: pa.Schema, columns: Sequence[str] | None = None) -> pa.Table:
    return pa.concat_tables(_parts(path, schema, columns))


def _parts(path: Path, schema: pa.Schema, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """The row groups, of which there is at least one."""
    remedy = "Run the stage that writes it again."
    try:
        with open(path, "rb") as file:
            parquet = pq.ParquetFile(file)
            present = parquet.schema_arrow.names
            wanted = [name for name in present if columns is None or name in ("version", *columns)]
            for groups in [[group] for group in range(parquet.num_row_groups)] or [[]]:
                part = parquet.read_row_groups(groups, wanted, use_threads=False)
                versions = part["version"].unique().to_pylist() if "version" in present else []
                # There is one, since a file is written at once. An empty file shows it by its columns.
                by_columns = 1 + ("generator" in present) + ("nest_s" in present)
                for version in versions or [by_columns] * ("version" in present):
                    part = FORMAT.upgrade(part, version, path)
                if missing := [name for name in columns or schema.names if name not in part.column_names]:
                    raise HotloopError(
                        f"{path}: has no column {missing[0]}, so it is another kind of table. {remedy}"
                    )
                yield part
    except FileNotFoundError:
        raise HotloopError(f"{path}: no such file. Check the path.") from None
    except (OSError, pa.ArrowException):
        raise HotloopError(f"{path}: cut off, unreadable or not Parquet. {remedy}") from None


def by_program(rows: Iterable[Row]) -> Iterator[list[Row]]:
    return (list(group) for _, group in groupby(rows, lambda row: (row["path"], row["program_id"])))


def dump_source(source: Source) -> str:
    return json.dumps(asdict(source))


def load_source(text: str) -> Source:
    return msgspec.json.decode(text, type=Source)
