"""Where the workflow's own files are."""

import csv
from pathlib import Path

from hotloop.support.errors import HotloopError
from hotloop.support.files import read_text


def workflow_folder() -> Path:
    """That of the Snakefile: in the wheel, or else the checkout of an editable install."""
    package = Path(__file__).resolve().parents[2]
    return package / "packaged" if (package / "packaged").is_dir() else package.parent.parent


def reference_tables() -> list[str]:
    return sorted(map(str, (workflow_folder() / "results" / "reference").glob("*.csv")))


def tables_for(threads: int) -> list[str]:
    """The published tables, if a run with these threads can be compared with them."""
    rows = (row for path in reference_tables() for row in csv.DictReader(read_text(Path(path)).splitlines()))
    if threads not in (published := {int(row["threads"]) for row in rows if "contender" in row}):
        raise HotloopError(
            f"config: no published comparison has {threads} threads. Add --config threads={max(published)}."
        )
    return reference_tables()


def stored_file(name: str) -> Path:
    """Outside a checkout, a name in results/reference means the packaged file."""
    path = Path(name).expanduser()
    packaged = path.parent == Path("results/reference") and not path.exists()
    return workflow_folder() / path if packaged else path
